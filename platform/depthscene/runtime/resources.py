"""Works out what each worker gets, and refuses a request that the cluster can never meet."""

import math
from dataclasses import dataclass

import ray

from depthscene.errors import UserError

LEAST_CPUS = 0.5
CPUS_FOR_A_GPU = 4


@dataclass(frozen=True)
class Allocation:
    workers: int
    cpus: float
    gpus: float

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))


def node_resources() -> list[tuple[float, float]]:
    """The CPUs and GPUs of each live node."""
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [(each.get("CPU", 0), each.get("GPU", 0)) for each in resources]


def allocate(workers: int, device: str, cpus_per_worker: float | None = None) -> Allocation:
    nodes = node_resources()
    gpus = int(device == "cuda" or (device == "auto" and any(gpus for _, gpus in nodes)))
    most = CPUS_FOR_A_GPU if gpus else int(max(cpus for cpus, _ in nodes))
    choices = [cpus_per_worker] if cpus_per_worker else [*range(most, 0, -1), LEAST_CPUS]
    for cpus in choices:
        places = sum(min(c // cpus, g if gpus else math.inf) for c, g in nodes)
        if places >= workers:
            return Allocation(workers, cpus, gpus)
    total, free = ray.cluster_resources(), ray.available_resources()
    raise UserError(
        f"Asked for {workers} workers of {choices[-1]:g} CPUs and {gpus} GPUs each, but the cluster "
        f"has {total.get('CPU', 0):g} CPUs ({free.get('CPU', 0):g} free) and "
        f"{total.get('GPU', 0):g} GPUs ({free.get('GPU', 0):g} free). Ask for fewer workers."
    )
