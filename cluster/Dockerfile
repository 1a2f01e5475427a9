# One image for the head, the workers and MLflow's server. From the checkout's root:
#   docker build --platform linux/amd64 -f cluster/Dockerfile -t REGISTRY/depthscene:0.2.0 .
# torch's wheels bring CUDA with them, so a GPU node needs only NVIDIA's driver.
FROM python:3.11-slim

# A compiler for torch.compile, SSH and rsync for Ray's launcher, and wget for KubeRay's probes.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY platform /src/platform
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[clip,cloud,media,onnx,serve]' \
    && rm -rf /src

# Ray's launcher mounts the token in ~/.ray, where only the uid of the machine's user can read it.
# It takes ~ from this HOME, or else /root. Docker would give a missing ~/.ray to root.
RUN useradd --create-home --uid 1000 ray
USER 1000
ENV HOME=/home/ray
WORKDIR /home/ray
RUN mkdir /home/ray/.ray

# NVIDIA's runtime mounts these parts of the driver, and GKE mounts it at this path. With
# NVIDIA_VISIBLE_DEVICES here, Kubernetes would show a node's GPUs to pods that asked for none.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# Seconds that `ray job stop` gives a run to tell MLflow that it was stopped.
ENV RAY_JOB_STOP_WAIT_TIME_S=15
# With an address for it, Ray would tell its usage server that statistics are off.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL="" MLFLOW_DISABLE_TELEMETRY=true
