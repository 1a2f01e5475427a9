"""What a cluster's nodes have: in all, free now, and once the autoscaler has added all it may."""

from pathlib import Path
from typing import Any, NamedTuple

import ray
import yaml
from ray._private import state

from depthscene.runtime import cluster_address

LIMITS_FILE = "~/ray_bootstrap_config.yaml"
"""Where `ray up` leaves the cluster file on the head. Ray has no call that gives the limits."""


class Node(NamedTuple):
    cpus: float
    gpus: float

    @classmethod
    def of(cls, resources: dict[str, Any]) -> "Node":
        return cls(resources.get("CPU", 0), resources.get("GPU", 0))


def live_nodes() -> list[Node]:
    return [Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def free_nodes() -> list[Node]:
    return [Node.of(free) for free in state.available_resources_per_node().values()]


def possible_nodes() -> list[Node]:
    """The cluster at its largest."""
    file = Path(LIMITS_FILE).expanduser()
    if not cluster_address() or not file.exists():
        return live_nodes()
    limits = yaml.safe_load(file.read_bytes()) or {}
    most = limits.get("max_workers", 0)
    launchable = [
        Node.of(kind.get("resources", {}))
        for name, kind in limits.get("available_node_types", {}).items()
        if name != limits.get("head_node_type")
        for _ in range(kind.get("max_workers", most))
    ]
    nodes = live_nodes()
    room = most + 1 - len(nodes)
    for node in nodes:
        if node in launchable:
            launchable.remove(node)
    return nodes + sorted(launchable, key=lambda node: node.gpus, reverse=True)[: max(0, room)]


def total(nodes: list[Node]) -> Node:
    return Node(sum(node.cpus for node in nodes), sum(node.gpus for node in nodes))


def other_runs_are_working() -> bool:
    """Whether another job has Ray Train, Data or Tune workers, which end when their work does."""
    own_job = ray.get_runtime_context().get_job_id()
    batch_workers = ("RayTrainWorker", "MapWorker", "SearchActor")
    return any(
        actor["JobID"] != own_job and actor["ActorClassName"].startswith(batch_workers)
        for status in ("ALIVE", "PENDING_CREATION")
        for actor in state.actors(actor_state_name=status).values()
    )
