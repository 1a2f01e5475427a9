"""Continue an interrupted run."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from depthscene.errors import UserError
from depthscene.results import Training

if TYPE_CHECKING:
    from depthscene.config import Experiment
    from depthscene.runs.folder import Run


def resume(run: str | os.PathLike[str], settings: Mapping[str, Any] | None = None) -> Training:
    """Continue a training run from its last checkpoint, or a search from its last trial.

    `settings` may change where it runs and nothing else: `scaling.*`, `checkpoints.*`, and `data`
    if the same data set has moved. A finished run is only sent to MLflow, where it was not yet.
    """
    from depthscene.api.lifecycle import open_run, supervise, training_result
    from depthscene.api.searching import continue_search, tuning_result
    from depthscene.data.dataset import Dataset
    from depthscene.runs.lock import sole_driver
    from depthscene.runs.record import PLACEMENT
    from depthscene.runs.repeats import is_whole, parent_of
    from depthscene.runs.seen_frames import keep_training_frames
    from depthscene.runtime.train import checked, complete_training
    from depthscene.tracking import catch_up
    from depthscene.training.from_names import bundle_from_names
    from depthscene.training.weights import check_weights

    opened = open_run(run)
    opened = parent_of(opened) or opened
    record = opened.record()
    experiment = _placed_anew(opened, settings or {})
    is_search = record.kind == "search"
    if record.status == "finished" and is_whole(opened):
        catch_up(opened)
        return tuning_result(opened) if is_search else training_result(opened)

    if experiment.classes:
        supervise(opened, lambda: bundle_from_names(experiment).save(opened.bundle))
        return training_result(opened)
    dataset = Dataset.open(experiment.data)
    if dataset.fingerprint != record.data_fingerprint:
        raise UserError(
            f"{dataset.location} is not the data that {opened.name} began on: its frames, labels "
            "or splits have changed. Name the first with data=DATASET, or train anew."
        )
    with sole_driver(opened.drivers):
        check_weights(opened, experiment)
        placement = checked(experiment, dataset).model_dump(mode="json", include={*PLACEMENT})
        opened.update(settings=record.settings | placement)
        if not opened.training_frames.exists():  # it was killed as it began
            keep_training_frames(opened, dataset)
    if is_search:
        return continue_search(opened, dataset)
    supervise(opened, lambda: complete_training(opened, dataset))
    return training_result(opened)


def _placed_anew(run: "Run", settings: Mapping[str, Any]) -> "Experiment":
    from depthscene import config
    from depthscene.runs.record import PLACEMENT, settings_digest

    record, before = run.record(), run.experiment()
    unfinished_training = record.kind == "train" and record.status != "finished"
    if unfinished_training and settings_digest(record.settings) != record.settings_digest:
        raise UserError(
            f"The settings in {run.folder}/run.json have changed since the run began. "
            "Put them back, or train anew."
        )
    after = config.with_settings(before, settings)
    old, new = (config.flatten(each.model_dump(mode="json")) for each in (before, after))
    changed = [path for path in new if new[path] != old.get(path)]
    if fixed := [path for path in changed if path.partition(".")[0] not in PLACEMENT]:
        raise UserError(
            f"{run.name} began with {', '.join(f'{path}={old.get(path)}' for path in fixed)}, and "
            "must go on so. Only scaling.*, checkpoints.* and the place of the data may change."
        )
    return after
