"""Score a trained model on labelled frames."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from depthscene.errors import UserError
from depthscene.results import Evaluation

if TYPE_CHECKING:
    from depthscene.runs.folder import Run

log = logging.getLogger(__name__)


def evaluate(
    run: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    split: str = "test",
    under: str | Sequence[str] | None = None,
    workers: int | None = None,
) -> Evaluation:
    """Score a trained model on labelled frames.

    The predictions are kept with the run. In other data, frames that it trained on are left out.
    Every seed of a run of repeats is scored.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id, or a bundle folder.
    data
        Another data set than the one that the run was trained on. Classes that the model lacks
        are scored by how often it calls them unknown.
    split
        The split to score.
    under
        Poor conditions to simulate and score too: any of light, blur and holes, with commas.
    workers
        Ray Data workers, or 0 for this process.
    """
    from depthscene.api.lifecycle import open_run
    from depthscene.data.conditions import parse_conditions
    from depthscene.runs.folder import Run, bundle_at

    conditions = parse_conditions(under)
    bundle = bundle_at(run)
    if opened := Run.holding(bundle) if bundle else open_run(run):
        evaluation = _of_run(opened, data, split, workers, conditions)
    else:
        from depthscene.data.dataset import Dataset
        from depthscene.runtime.evaluate import evaluate_bundle

        if not (bundle and data):
            raise UserError(f"{run} is a bundle, which has no data. Name a data set with --data.")
        dataset = Dataset.open(data)
        evaluation = evaluate_bundle(
            bundle, dataset, dataset.split_named(split), workers, conditions
        )
    for notice in evaluation.notices:
        log.warning(notice)
    return evaluation


def _of_run(
    run: "Run",
    data: str | os.PathLike[str] | None,
    split: str,
    workers: int | None,
    conditions: Sequence[str],
) -> Evaluation:
    from depthscene.data.dataset import Dataset
    from depthscene.runs.repeats import finished_by_seed, over_seeds
    from depthscene.tracking import mirrored_from_aside

    record, runs = run.record(), finished_by_seed(run)
    if not (data or record.settings["data"]):
        raise UserError(f"{run.name} was made with no data. Name a data set with --data.")
    dataset = Dataset.open(data or record.settings["data"])
    if not data and dataset.fingerprint != record.data_fingerprint:
        raise UserError(
            f"{dataset.location} has changed since {run.name} was trained, so scores on it "
            "would not be those of the same frames. To score it anyway, name it with --data."
        )
    split = dataset.split_named(split)
    with mirrored_from_aside(run):
        from depthscene.report.page import write_report
        from depthscene.runtime.evaluate import evaluate_split

        results = [
            evaluate_split(each, dataset, split, workers, conditions if each == run else ())
            for each in runs.values()
        ]
        write_report(run)
    return replace(results[0], over_seeds=over_seeds(list(runs), results))
