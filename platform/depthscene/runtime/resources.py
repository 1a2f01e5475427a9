"""Works out what each worker gets, waits for it where that can help, and otherwise refuses."""

import logging
import math
import time
from dataclasses import dataclass, replace

from depthscene.errors import UserError
from depthscene.runtime.capacity import (
    Node,
    free_nodes,
    live_nodes,
    other_runs_are_working,
    possible_nodes,
    total,
)

LEAST_CPUS = 0.5
CPUS_FOR_A_GPU = 4
SECONDS_TO_SETTLE = 3
"""The last stage's workers take a moment to hand back what they held."""
SECONDS_OF_PATIENCE = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Allocation:
    workers: int
    cpus: float
    gpus: float
    least_cpus: float = LEAST_CPUS

    def __str__(self) -> str:
        return f"{self.workers} worker(s) of {self.cpus:g} CPUs and {self.gpus:g} GPUs each"

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))

    def fitted_to(self, nodes: list[Node]) -> "Allocation | None":
        """These workers, with as many of their CPUs as the nodes can give."""
        fewer = range(math.ceil(self.cpus) - 1, math.ceil(self.least_cpus) - 1, -1)
        for cpus in (self.cpus, *fewer, self.least_cpus):
            by_gpu = (node.gpus / self.gpus if self.gpus else math.inf for node in nodes)
            places = (min(node.cpus / cpus, most) for node, most in zip(nodes, by_gpu, strict=True))
            if sum(int(count + 1e-6) for count in places) >= self.workers:
                return replace(self, cpus=cpus)
        return None


def allocate(workers: int, device: str, cpus_per_worker: float | None = None) -> Allocation:
    """What workers would get with the cluster to themselves. It refuses what can never fit."""
    nodes = possible_nodes()
    gpus = int(device == "cuda" or (device == "auto" and total(nodes).gpus > 0))
    most = CPUS_FOR_A_GPU if gpus else max(1, *(int(node.cpus) for node in nodes))
    wanted = Allocation(workers, cpus_per_worker or most, gpus, cpus_per_worker or LEAST_CPUS)
    if fitted := wanted.fitted_to(nodes):
        return fitted
    raise _refusal(wanted, "Ask for less, or add nodes.")


def acquire(wanted: Allocation, *, shrink: bool = False) -> Allocation:
    """The allocation, or one with fewer CPUs, as soon as it is free or the autoscaler can add it.

    It queues behind other training runs, and is refused where something else keeps the resources.
    With `shrink` it settles for fewer workers if the cluster can no longer hold them all.
    """
    start = hopeful = time.monotonic()
    told = False
    while True:
        possible, free, now = possible_nodes(), free_nodes(), time.monotonic()
        while shrink and wanted.workers > 1 and not wanted.fitted_to(possible):
            wanted = replace(wanted, workers=wanted.workers - 1)
        best, ready = wanted.fitted_to(possible), wanted.fitted_to(free)
        if ready and (ready == best or now - start > SECONDS_TO_SETTLE):
            return ready
        if not ready and best and can_grow_for(best):
            log.info("Waiting for the autoscaler to make room for %s.", best)
            return best
        if best and not ready and other_runs_are_working():
            hopeful = now
            if not told:
                log.info("Other runs hold the cluster. Waiting for %s.", best)
                told = True
        if now - hopeful > SECONDS_OF_PATIENCE:
            raise _refusal(wanted, "Free some, ask for less, or add nodes.")
        time.sleep(0.1)


def can_grow_for(allocation: Allocation) -> bool:
    """Whether the autoscaler may still add a node that takes one of these workers."""
    unlaunched = possible_nodes()[len(live_nodes()) :]
    return replace(allocation, workers=1).fitted_to(unlaunched) is not None


def _refusal(wanted: Allocation, mend: str) -> UserError:
    live, free, most = total(live_nodes()), total(free_nodes()), total(possible_nodes())
    growth = f", and may grow to {most.cpus:g} CPUs and {most.gpus:g} GPUs" if most != live else ""
    return UserError(
        f"Asked for {replace(wanted, cpus=wanted.least_cpus)}, but the cluster has {live.cpus:g} "
        f"CPUs ({free.cpus:g} free) and {live.gpus:g} GPUs ({free.gpus:g} free){growth}. {mend}"
    )
