"""Train a model."""

import os
from collections.abc import Mapping
from typing import Any

from depthscene.results import Training


def train(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    data: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Training:
    """Train a recipe, a shipped name, a YAML file or a dict, on a data set.

    `settings` override the recipe by dotted path, as in `{"method.epochs": 5}`. With no data,
    `acm-text` makes a model from names alone: `{"classes": ["kitchen", "corridor"]}`.
    `{"repeats": 3}` trains three seeds, and `{"init": run}` starts from an earlier model.
    """
    from depthscene import config
    from depthscene.api.lifecycle import (
        command_line,
        overrides_of,
        supervise,
        training_result,
    )
    from depthscene.api.starting import with_init_found
    from depthscene.config.loading import recipe_name
    from depthscene.data.dataset import Dataset
    from depthscene.runs.folder import Run
    from depthscene.runs.seen_frames import keep_training_frames
    from depthscene.runtime.train import checked, complete_training
    from depthscene.training.from_names import bundle_from_names

    overrides = overrides_of(data, settings)
    experiment = config.load(recipe, overrides)
    command = command_line("train", recipe, overrides)
    if not experiment.data:
        bundle = bundle_from_names(experiment)
        experiment = experiment.model_copy(update={"method": bundle.method})
        run = Run.create(experiment, recipe_name(recipe), "train", "", command)
        supervise(run, lambda: bundle.save(run.bundle))
        return training_result(run)
    dataset = Dataset.open(experiment.data)
    experiment = checked(with_init_found(experiment), dataset)
    run = Run.create(experiment, recipe_name(recipe), "train", dataset.fingerprint, command)
    keep_training_frames(run, dataset)
    supervise(run, lambda: complete_training(run, dataset))
    return training_result(run)
