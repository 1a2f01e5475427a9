"""Runs one function over many items: as a Ray Data stage, or on this process's threads."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from depthscene.errors import RunError, UserError
from depthscene.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

FEW_ITEMS = 6
"""So few are done in this process before Ray's workers could have started."""
WORKERS_A_GPU = 4
"""One worker spends most of its time decoding, and leaves the GPU idle."""


def run_stage(
    make_worker: Callable[[], Callable[[Item], Result]],
    items: Sequence[Item],
    *,
    workers: int | None,
    title: str,
    gpu: bool = False,
    threads: int | None = None,
) -> list[Result]:
    """Results come back in the order of the items.

    `workers` is 0 for this process, where `threads` run at once, and None for the whole cluster.
    With `gpu`, workers share the cluster's GPUs if it has any.
    """
    if not items:
        return []
    few = len(items) <= FEW_ITEMS and not os.environ.get("RAY_ADDRESS")
    if workers == 0 or (workers is None and few):
        finished = _on_threads(make_worker(), items, threads)
    else:
        finished = _on_ray(make_worker, items, workers, gpu)
    results = {}
    with progress(title, len(items)) as show:
        for place, result in finished:
            results[place] = result
            show(len(results))
    return [results[place] for place in range(len(items))]


def _on_threads(
    worker: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> Iterator[tuple[int, Result]]:
    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        yield from enumerate(pool.map(worker, items))


class _StageWorker(Generic[Item, Result]):
    """Errors that the user should read travel as results, clear of Ray's tracebacks."""

    def __init__(self, make_worker: bytes) -> None:
        self.make_worker = make_worker
        self.worker: Callable[[Item], Result] | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        result: Result | Exception
        try:
            self.worker = self.worker or pickle.loads(self.make_worker)()
            result = self.worker(pickle.loads(row["item"]))
        except (UserError, RunError, OSError) as error:
            result = error
        return {"place": row["place"], "result": pickle.dumps(result)}


def _on_ray(
    make_worker: Callable[[], Callable[[Item], Result]],
    items: Sequence[Item],
    workers: int | None,
    gpu: bool,
) -> Iterator[tuple[int, Result]]:
    import ray.data
    from ray import cloudpickle

    from depthscene.runtime.cluster import connect, hush
    from depthscene.runtime.resources import allocate, node_resources

    connect()
    hush()
    cpus, gpus = map(sum, zip(*node_resources(), strict=True))
    gpus = gpus if gpu else 0
    size = workers or min(len(items), max(1, int(min(cpus, gpus * WORKERS_A_GPU or cpus))))
    share = allocate(size, "cpu")
    rows = [{"place": place, "item": cloudpickle.dumps(item)} for place, item in enumerate(items)]
    stage = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
        _StageWorker,
        fn_constructor_args=(cloudpickle.dumps(make_worker),),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=size, initial_size=size, max_tasks_in_flight_per_actor=2
        ),
        num_cpus=share.cpus if workers else 1,
        num_gpus=1 / -(-size // gpus) if gpus else 0,
    )
    for row in stage.iter_rows():
        if isinstance(result := pickle.loads(row["result"]), Exception):
            raise result
        yield row["place"], result
