"""Trains several seeds at once. A Ray task drives each one's Train workers."""

from collections.abc import Callable, Sequence

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from depthscene.errors import RunError, UserError
from depthscene.runs.folder import Run
from depthscene.runtime.parcel import Parcel

SECONDS_TO_STOP = 2
"""`ray job stop` allows 3 s."""


def side_by_side(train: Callable[[Run], object], runs: Sequence[Run], most: int) -> None:
    """A run that fails stops the others, which can all be resumed."""
    # The tasks hold no CPU, and stay on the driver's node, which the autoscaler never takes away.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    task = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=here)(_drive)
    waiting = list(runs)
    running: dict[ray.ObjectRef, Run] = {}
    try:
        while waiting or running:
            while waiting and len(running) < most:
                run = waiting.pop(0)
                running[task.remote(Parcel((train, run)))] = run
            for ended in ray.wait(list(running), timeout=1)[0]:
                _raise_any_failure(ended, running.pop(ended))
    finally:
        for reference in running:
            ray.cancel(reference, recursive=False)  # as Ctrl-C, on which Train frees its workers
        if running:
            ray.wait(list(running), num_returns=len(running), timeout=SECONDS_TO_STOP)


def _drive(parcel: Parcel) -> None:
    train, run = parcel.open()
    train(run)


def _raise_any_failure(ended: ray.ObjectRef, run: Run) -> None:
    try:
        ray.get(ended)
    except ray.exceptions.RayError as error:
        if isinstance(cause := getattr(error, "cause", None), UserError | RunError | OSError):
            raise cause from None
        raise RunError(f"The process that drove {run.folder} failed: {error}") from None
