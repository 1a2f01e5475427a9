"""Predicts each training frame with a model that never saw its group, here or on Ray Train."""

from functools import partial

from depthscene.cache.blocks import Blocks
from depthscene.config import Experiment
from depthscene.contracts import World
from depthscene.data.dataset import Dataset
from depthscene.numerics.devices import local_device
from depthscene.progress import progress
from depthscene.runs.predictions import Predictions
from depthscene.runtime.stages.fill_cache import encode_experiment
from depthscene.runtime.train import runs_here
from depthscene.storage import Location
from depthscene.training.feeds import open_shard
from depthscene.training.fit import Fit


def cross_validate(experiment: Experiment, dataset: Dataset, file: Location) -> Predictions:
    """Fits the experiment's folds, and keeps their predictions in `file` and no model."""
    scaling, alone = experiment.scaling, runs_here(experiment, dataset)
    work = partial(_fit_folds, experiment, encode_experiment(experiment, dataset, here=alone), file)
    if alone:
        work(World(local_device(scaling.device)))
    else:
        from depthscene.runtime.resources import allocate, when_free
        from depthscene.runtime.workers import run_on_workers

        allocation = when_free(allocate(scaling.workers or 1, scaling.device))
        run_on_workers(work, allocation, file.parent, scaling.max_failures)
    return Predictions.load(file)


def _fit_folds(experiment: Experiment, blocks: Blocks, file: Location, world: World) -> None:
    fit = Fit(experiment, blocks.dataset, world, lambda rows: open_shard(blocks, rows, world))
    with progress("Training the folds", experiment.method.rounds) as show:
        for finished in fit.rounds("validation"):
            if world.rank == 0:
                show(finished.number)
                if finished.predictions:
                    finished.predictions.save(file)
