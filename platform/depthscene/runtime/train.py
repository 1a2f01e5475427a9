"""Drives a training run: encodes, fits here or on Ray Train workers, and shows progress."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from depthscene.config import Experiment
from depthscene.contracts import World
from depthscene.data.dataset import Dataset
from depthscene.engine.blocks import Blocks, DamagedBlock
from depthscene.engine.devices import local_device
from depthscene.engine.runs import Run
from depthscene.engine.training import train_run
from depthscene.progress import progress
from depthscene.runtime.encode import encode_experiment

log = logging.getLogger(__name__)


def check_resources(experiment: Experiment) -> None:
    """Refuse, before a run is created, what can never be scheduled."""
    scaling = experiment.scaling
    if scaling.workers == 0:
        local_device(scaling.device)
        return
    from depthscene.runtime.cluster import connect
    from depthscene.runtime.resources import allocate

    connect()
    allocate(scaling.workers or 1, scaling.device, scaling.cpus_per_worker)


def complete_training(run: Run, dataset: Dataset) -> None:
    """Take a new or interrupted run as far as its bundle."""
    experiment = run.experiment()
    for attempts_left in (1, 0):
        with run.timing("encode"):
            blocks = encode_experiment(experiment, dataset)
        try:
            with run.timing("train"), _showing_progress(run, experiment):
                _fit(run, experiment, blocks)
            return
        except DamagedBlock as error:
            if not attempts_left:
                raise
            log.warning("%s Encoding it again.", error)


def _fit(run: Run, experiment: Experiment, blocks: Blocks) -> None:
    scaling = experiment.scaling
    if scaling.workers == 0:
        train_run(run, blocks, World(local_device(scaling.device)))
        return
    from depthscene.runtime.resources import allocate
    from depthscene.runtime.workers import run_on_workers

    allocation = allocate(scaling.workers or 1, scaling.device, scaling.cpus_per_worker)
    run_on_workers(partial(train_run, run, blocks), allocation, run.folder, scaling.max_failures)


@contextmanager
def _showing_progress(run: Run, experiment: Experiment) -> Iterator[None]:
    total = experiment.method.rounds * (1 + experiment.validation.refit)
    finished = threading.Event()

    def follow() -> None:
        with progress("Training", total) as show:
            while True:
                last_look = finished.wait(0.5)
                if history := run.history():
                    figures = (f"{k} {v:.3g}" for k, v in history[-1]["metrics"].items())
                    show(len(history), f"{history[-1]['phase']}: {', '.join(figures)}")
                if last_look:
                    return

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()
