"""Search for the best settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from depthscene.errors import UserError
from depthscene.results import Training

if TYPE_CHECKING:
    from depthscene.config import Experiment
    from depthscene.config.loading import Recipe
    from depthscene.data.dataset import Dataset
    from depthscene.runs.folder import Run


@dataclass(frozen=True)
class TrialResult:
    number: int
    settings: dict[str, Any]
    """The searched settings, by dotted path."""
    status: str
    """`finished`, `pruned` or `failed`."""
    score: float | None
    """Validation mean-class accuracy when the trial ended. None if it failed."""
    rounds: int
    error: str | None


@dataclass(frozen=True)
class Tuning(Training):
    """The fields of `Training` describe the best model."""

    trials: list[TrialResult]
    best_trial: int
    recipe: str
    """A YAML file that trains the best settings again."""


def tune(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    data: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Tuning:
    """Search a recipe's settings on validation data, then fit the best on all of train.

    `settings` are as for `train`, with the search's own, as in `{"search.trials": 40}`.
    """
    from depthscene import config
    from depthscene.api.lifecycle import command_line, overrides_of
    from depthscene.api.starting import with_init_found
    from depthscene.config.loading import recipe_name
    from depthscene.data.dataset import Dataset
    from depthscene.runs.folder import Run
    from depthscene.runs.seen_frames import keep_training_frames
    from depthscene.runtime.train import check_resources
    from depthscene.search.space import with_checked_space

    overrides = overrides_of(data, settings)
    experiment = _with_data(recipe, overrides)
    refit = {} if "refit" in experiment.validation.model_fields_set else {"validation.refit": True}
    experiment = config.with_settings(with_init_found(experiment), refit)
    dataset = Dataset.open(experiment.data)
    experiment = with_checked_space(experiment, dataset, fixed=overrides)
    check_resources(experiment)
    command = command_line("search", recipe, overrides)
    run = Run.create(experiment, recipe_name(recipe), "search", dataset.fingerprint, command)
    keep_training_frames(run, dataset)
    return continue_search(run, dataset)


def continue_search(run: "Run", dataset: "Dataset") -> Tuning:
    """Run the trials that a search has left, and whatever follows them."""
    from depthscene.api.lifecycle import supervise
    from depthscene.runtime.search.completion import complete_search

    supervise(run, lambda: complete_search(run, dataset))
    return tuning_result(run)


def tuning_result(run: "Run") -> Tuning:
    from depthscene.api.lifecycle import training_result
    from depthscene.runs.trials import read_trials

    trials = [
        TrialResult(t.number, t.settings, t.status, t.score, len(t.history), t.error)
        for t in read_trials(run)
    ]
    return Tuning(
        **vars(training_result(run)),
        trials=trials,
        best_trial=run.record().best_trial or 0,
        recipe=str(run.folder / "best.yaml"),
    )


def trainable(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    data: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> type:
    """A trainable for your own `ray.tune.Tuner`, whose config holds settings by dotted path.

    It reports `mean_class_accuracy` on validation data, and the other figures, after each round.
    It saves and loads checkpoints, as PBT needs. The data is encoded before this returns.
    """
    from depthscene.api.lifecycle import overrides_of
    from depthscene.api.starting import with_init_found
    from depthscene.cache.encoders import cache_root
    from depthscene.data.dataset import Dataset
    from depthscene.runtime.cluster import connect
    from depthscene.runtime.search.trainable import trainable_for
    from depthscene.runtime.stages.fill_cache import encode_experiment
    from depthscene.search.space import refuse_unfair_trials
    from depthscene.search.trial_fit import SearchPlan
    from depthscene.training.preflight import preflight

    experiment = _with_data(recipe, overrides_of(data, settings))
    dataset = Dataset.open(experiment.data)
    base = preflight(with_init_found(experiment), dataset)
    refuse_unfair_trials(base, dataset)
    connect()
    encode_experiment(base, dataset)
    return trainable_for(SearchPlan(base, dataset, cache_root()))


def _with_data(recipe: "Recipe", overrides: Mapping[str, Any]) -> "Experiment":
    from depthscene.config.loading import NO_DATA, load

    if not (experiment := load(recipe, overrides)).data:
        raise UserError(NO_DATA)
    return experiment
