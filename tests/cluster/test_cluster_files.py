"""The cluster files, offline. Nothing is launched."""

import re
import shlex

import pytest
import yaml

from cluster import image
from cluster.processes import ROOT
from depthscene import config
from depthscene.cli import VERBS


def test_rays_validator_accepts_the_cloud_cluster_and_it_is_closed_to_the_outside():
    import depthscene.runtime  # noqa: F401  (sets Ray's defaults before it is imported)

    # isort: split
    from ray.autoscaler._private.util import prepare_config, validate_config

    cluster = prepare_config(yaml.safe_load((ROOT / "ray_cluster.yaml").read_text()))
    validate_config(cluster)
    assert cluster["auth_mode"] == "token"
    assert "security_group" not in cluster["provider"]
    assert "--dashboard-host=127.0.0.1" in cluster["head_start_ray_commands"][-1]
    kinds = cluster["available_node_types"]
    assert "GPU" not in kinds[cluster["head_node_type"]]["resources"]
    assert kinds["gpu"]["resources"]["GPU"] * kinds["gpu"]["max_workers"] == 64
    assert sum(kind["max_workers"] for kind in kinds.values()) == cluster["max_workers"]


def test_kuberays_stated_limits_are_those_of_its_groups():
    _, stated, cluster = yaml.safe_load_all((ROOT / "cluster/kuberay/raycluster.yaml").read_text())
    limits, groups = yaml.safe_load(stated["data"]["ray_bootstrap_config.yaml"]), {}
    for group in cluster["spec"]["workerGroupSpecs"]:
        pod = group["template"]["spec"]["containers"][0]["resources"]["limits"]
        resources = {"CPU": pod["cpu"], "GPU": pod.get("nvidia.com/gpu")}
        groups[group["groupName"]] = {
            "max_workers": group["maxReplicas"],
            "resources": {name: int(count) for name, count in resources.items() if count},
        }
    assert limits["available_node_types"] == groups
    assert limits["max_workers"] == sum(group["max_workers"] for group in groups.values())
    assert cluster["spec"]["authOptions"] == {"mode": "token"}
    assert f"ray=={cluster['spec']['rayVersion']}" in (ROOT / "constraints.txt").read_text()


def test_every_kuberay_pod_can_pull_the_image_and_use_the_storage():
    stated, _, cluster = yaml.safe_load_all((ROOT / "cluster/kuberay/raycluster.yaml").read_text())
    groups = [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]
    pods = [group["template"]["spec"] for group in groups]
    for pod in pods:
        [container] = pod["containers"]
        assert pod["imagePullSecrets"] == [{"name": "depthscene-registry"}]
        assert container["envFrom"] == [
            {"configMapRef": {"name": stated["metadata"]["name"]}},
            {"secretRef": {"name": "depthscene-credentials", "optional": True}},
        ]
    [limits] = pods[0]["containers"][0]["volumeMounts"]
    assert limits["mountPath"] == f"{image.environment()['HOME']}/ray_bootstrap_config.yaml"


def test_the_image_finds_a_mounted_driver_and_claims_no_gpu_itself():
    environment = image.environment()
    assert "compute" in environment["NVIDIA_DRIVER_CAPABILITIES"].split(",")
    assert "/usr/local/nvidia/lib64" in environment["LD_LIBRARY_PATH"].split(":")
    assert "NVIDIA_VISIBLE_DEVICES" not in environment


@pytest.mark.parametrize(
    "file",
    ["ray_cluster.yaml", "cluster/Dockerfile", "cluster/kuberay/raycluster.yaml", "docs/cloud.md"],
)
def test_the_images_tag_is_the_packages_version(file):
    tags = re.findall(r"/depthscene:([\w.]+)", (ROOT / file).read_text())
    assert set(tags) == {image.PROJECT["version"]}


def test_the_rayjob_names_a_real_recipe_and_settings():
    job = yaml.safe_load((ROOT / "cluster/kuberay/rayjob.yaml").read_text())
    _, _, recipe, *settings = shlex.split(job["spec"]["entrypoint"])
    assert config.load(recipe, settings).scaling.workers == 8


@pytest.mark.parametrize(
    "verb", ["ingest", "train", "tune", "resume", "evaluate", "predict", "encode", "audit", "embed"]
)
def test_each_long_verb_has_a_job(verb):
    assert verb in VERBS
    assert f'"{verb}"' in (ROOT / f"jobs/{verb}.py").read_text()
