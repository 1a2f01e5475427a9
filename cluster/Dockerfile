# One image for the head, the workers and MLflow's server. From the checkout's root:
#   docker build -f cluster/Dockerfile -t REGISTRY/depthscene:0.1.0 .
# torch's wheels bring CUDA with them, so a GPU node needs only NVIDIA's driver.
FROM python:3.11-slim

# A compiler for torch.compile, SSH and rsync for Ray's launcher, and wget for KubeRay's probes.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY platform /src/platform
# boto3 is for Ray's AWS autoscaler and for MLflow's artifacts in S3.
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[depth,onnx,serve]' \
    boto3 psycopg2-binary \
    && rm -rf /src

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
# With an address for it, Ray would tell its usage server that statistics are off.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL="" MLFLOW_DISABLE_TELEMETRY=true
