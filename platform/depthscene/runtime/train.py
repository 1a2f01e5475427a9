"""Drives a training run: checks the cluster, encodes, and fits here or on Ray Train workers."""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from depthscene.cache.blocks import Blocks
from depthscene.config import Experiment
from depthscene.contracts import World
from depthscene.data.dataset import Dataset
from depthscene.data.splits import TRAIN
from depthscene.numerics.devices import local_device
from depthscene.progress import progress
from depthscene.runs.folder import Run, place_of_init
from depthscene.runs.repeats import close_repeat, open_repeats
from depthscene.runtime import cluster_address, is_one_machine
from depthscene.runtime.stages.execution import LEAST_BATCHES_FOR_RAY
from depthscene.runtime.stages.fill_cache import encode_experiment
from depthscene.storage import Location, home
from depthscene.training.preflight import preflight
from depthscene.training.recording import train_rounds
from depthscene.training.weights import pin_weights

if TYPE_CHECKING:
    from ray.train import Result

    from depthscene.runtime.resources import Allocation


def runs_here(experiment: Experiment, dataset: Dataset) -> bool:
    """Whether it trains in this process: by request, or because Ray would not repay its start."""
    if (workers := experiment.scaling.workers) is not None:
        return workers == 0
    small = len(dataset.shards(TRAIN)) < LEAST_BATCHES_FOR_RAY
    return small and not experiment.scaling.cpus_per_worker and is_one_machine()


def checked(experiment: Experiment, dataset: Dataset) -> Experiment:
    """The experiment as it will run, once it is known to suit the data and the cluster."""
    if runs_here(experiment, dataset):
        local_device(experiment.scaling.device)
        return preflight(experiment, dataset)
    from depthscene.runtime.cluster import connect

    # Ray starts on this thread, since its processes end with the thread that started them.
    with ThreadPoolExecutor(1) as beside:
        suited = beside.submit(preflight, experiment, dataset)
        beside.submit(import_module, "depthscene.runtime.workers")
        connect()
    check_resources(suited.result())
    return suited.result()


def check_resources(experiment: Experiment) -> None:
    """Refuse, before a run is created, what cannot be scheduled or cannot reach its files."""
    scaling = experiment.scaling
    if scaling.workers == 0:
        local_device(scaling.device)
        return
    from depthscene.runtime.cluster import connect
    from depthscene.runtime.resources import allocate, when_free
    from depthscene.runtime.shared_storage import check_nodes

    connect()
    allocation = allocate(scaling.workers or 1, scaling.device, scaling.cpus_per_worker)
    if not cluster_address():
        when_free(allocation, exact=bool(scaling.cpus_per_worker))
    reads = [Location.of(experiment.data)]
    reads += [place_of_init(experiment.init)] if experiment.init else []
    check_nodes(reads, writes=[home()])


def complete_training(run: Run, dataset: Dataset, *, here: bool = False) -> "Result | None":
    """Take a new or interrupted run as far as each seed's bundle.

    Returns Ray Train's last result, if this process drove it.
    """
    experiment = run.experiment()
    scaling, alone = experiment.scaling, runs_here(experiment, dataset)
    pin_weights(run, experiment)
    with run.timing("encode"):
        blocks = encode_experiment(experiment, dataset, here=alone)
    runs, result = [run, *open_repeats(run)], None
    with run.timing("train"), _showing_rounds(runs, experiment):
        if here or alone:
            train, together = partial(_train_here, blocks, scaling.device), 1
        else:
            from depthscene.runtime.resources import allocate, nodes_for, when_free

            # A seed gets what a run of its own would, since rounding follows the threads.
            each = allocate(scaling.workers or 1, scaling.device, scaling.cpus_per_worker)
            each = when_free(each, exact=bool(scaling.cpus_per_worker))
            train = partial(_train_on_ray, blocks, each)
            together = min(len(runs), each.places(nodes_for(each.gpus)) // each.workers)
        if together > 1:
            from depthscene.runtime.repeats import side_by_side

            side_by_side(train, runs, together)
        else:
            *_, result = map(train, runs)
    return result


def _train_here(blocks: Blocks, device: str, run: Run) -> "Result | None":
    deque(train_rounds(run, blocks, World(local_device(device))), maxlen=0)
    close_repeat(run)
    return None


def _train_on_ray(blocks: Blocks, allocation: "Allocation", run: Run) -> "Result | None":
    from depthscene.runtime.streaming import streamed_data
    from depthscene.runtime.workers import run_on_workers

    experiment = run.experiment()
    result = run_on_workers(
        partial(_train_as_rank, run, blocks),
        allocation,
        run.folder,
        experiment.scaling.max_failures,
        partial(streamed_data, experiment, blocks),
    )
    close_repeat(run)
    return result


def _train_as_rank(run: Run, blocks: Blocks, world: World) -> None:
    import ray.train

    from depthscene.runtime.shared_storage import check_this_node
    from depthscene.runtime.streaming import stream_of_rank

    check_this_node([run.folder, blocks.dataset.location])  # it may have joined since the check
    stream = partial(stream_of_rank, blocks, world.rank)
    for finished, saved in train_rounds(run, blocks, world, stream):
        ray.train.report(
            finished.metrics | {"phase": finished.phase, "round": finished.number},
            saved and ray.train.Checkpoint(saved.path, saved.filesystem),
            checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD,
        )


@contextmanager
def _showing_rounds(runs: list[Run], experiment: Experiment) -> Iterator[None]:
    """Train tells the driver nothing until the end, so the bar follows the runs' histories."""
    rounds, ended = experiment.method.rounds * (1 + experiment.validation.refit), threading.Event()

    def follow() -> None:
        with progress("Training", rounds * len(runs)) as show:
            last_look = False
            while not last_look:
                last_look = ended.wait(0.5 if runs[0].folder.is_local else 2)
                with suppress(OSError):  # the workers report storage that has failed
                    if history := [entry for run in runs for entry in run.history()]:
                        figures = (f"{k} {v:.3g}" for k, v in history[-1]["metrics"].items())
                        show(len(history), f"{history[-1]['phase']}: {', '.join(figures)}")

    (follower := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        follower.join()
