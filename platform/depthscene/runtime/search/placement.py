"""How many trials run at once, and what each is given."""

from dataclasses import dataclass, replace

from depthscene.config import Experiment
from depthscene.errors import UserError
from depthscene.runtime.capacity import possible_nodes
from depthscene.runtime.resources import LEAST_CPUS, Allocation, allocate

TRIALS_A_GPU = 3
"""One trial's set-up and validation leave the GPU idle, and another's steps fill the gap."""
MOST_CPUS_A_WORKER = 8
"""Up to here a trial gets the threads that `train` would, and so the same score."""


@dataclass(frozen=True)
class Placement:
    allocation: Allocation
    """Of one trial."""
    concurrency: int

    @property
    def shares_gpu(self) -> bool:
        return 0 < self.allocation.gpus < 1


def place(experiment: Experiment, trials: int, *, share_gpus: bool = True) -> Placement:
    scaling, wanted = experiment.scaling, experiment.search.concurrency
    workers, asked_cpus = scaling.workers or 1, scaling.cpus_per_worker
    alone = allocate(workers, scaling.device, asked_cpus)
    if alone.gpus and workers == 1 and share_gpus:
        return _on_shared_gpus(alone, trials, wanted, asked_cpus)
    if wanted and not alone.gpus:
        concurrency = min(wanted, trials)
        try:
            each = allocate(workers * concurrency, scaling.device, asked_cpus)
        except UserError as error:
            raise UserError(f"search.concurrency is {wanted}. {error}") from None
        return Placement(replace(each, workers=workers), concurrency)
    cpus = asked_cpus or min(alone.cpus, MOST_CPUS_A_WORKER)
    places = sum(min(c // cpus, g) if alone.gpus else c // cpus for c, g in possible_nodes())
    concurrency = min(wanted or max(1, int(places // workers)), trials)
    return Placement(replace(alone, cpus=cpus), concurrency)


def _on_shared_gpus(
    alone: Allocation, trials: int, wanted: int | None, asked_cpus: float | None
) -> Placement:
    nodes = [(cpus, gpus) for cpus, gpus in possible_nodes() if gpus]
    gpus = int(sum(gpus for _, gpus in nodes))
    cpus_a_gpu = min(cpus / gpus for cpus, gpus in nodes)
    concurrency = min(wanted or gpus * TRIALS_A_GPU, trials)
    room = cpus_a_gpu // (asked_cpus or (LEAST_CPUS if wanted else 1))
    sharers = max(1, int(min(-(-concurrency // gpus), room)))
    cpus = asked_cpus or min(alone.cpus, cpus_a_gpu // sharers or LEAST_CPUS)
    # Ray counts resources in ten-thousandths, so a share is rounded down to fit.
    share = 10_000 // sharers / 10_000
    return Placement(replace(alone, cpus=cpus, gpus=share), min(concurrency, gpus * sharers))
