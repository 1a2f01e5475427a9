"""Drives an evaluation: picks the frames that count, scores them, and keeps the results."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from depthscene.data.conditions import CONDITIONS, NORMAL
from depthscene.data.dataset import Dataset
from depthscene.data.decoding.doubts import doubts_of_unit
from depthscene.data.leaks import split_notices
from depthscene.errors import UserError
from depthscene.numerics.metrics import accuracies, confusion_matrix
from depthscene.results import Evaluation, UnderCondition
from depthscene.runs.conditions import save_conditions
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions, labels_among
from depthscene.runs.seen_frames import doubts_of_init, seen_in_training
from depthscene.runtime.stages.score import EVERY_SENSOR, SplitScorer


def evaluate_split(
    run: Run, dataset: Dataset, split: str, workers: int | None, conditions: Sequence[str]
) -> Evaluation:
    scorer, everyone = SplitScorer(run.bundle, dataset, split, workers), dataset.rows(split)
    header = scorer.header
    labels_among(header.classes, dataset, everyone)
    rows, notices = _rows_to_score(run, dataset, split)
    places = np.searchsorted(everyone, rows)
    normal = scorer.scores(by_sensor=bool(conditions))
    scores = normal[EVERY_SENSOR][places]
    if header.depth_range:
        medians = dataset.index["median_m"].take(rows).drop_null().to_pylist()
        notices += doubts_of_unit(medians, header.depth_range)
    if blind := np.count_nonzero(~scores.any(1)):
        notices.append(f"In {blind:,} frames no sensor works, so the model can only guess.")
    scored = Predictions.of(dataset, rows, scores, header.classes)
    left_out = len(everyone) - len(rows)
    scored = replace(scored, notices=[*scored.notices, *notices], seen_in_training=left_out)
    own_data = dataset.fingerprint == run.record().data_fingerprint
    name = split if own_data else f"{split}-{dataset.fingerprint[:8]}"
    scored.save(run.evaluations / f"{name}.parquet")

    def figures(kind: str, level: str) -> UnderCondition:
        ways = normal if level == NORMAL else scorer.scores((kind, level), by_sensor=True)
        shares = {way: _mean_class(scored.labels, each[places]) for way, each in ways.items()}
        return UnderCondition(kind, level, shares.pop(EVERY_SENSOR), shares)

    found: list[UnderCondition] = []
    for kind in conditions:
        found += (levels := [figures(kind, level) for level in (NORMAL, *CONDITIONS[kind])])
        save_conditions(run, name, levels)
    return replace(scored.evaluation(), conditions=found)


def _mean_class(labels: NDArray[np.int64], scores: NDArray[np.float32]) -> float:
    confusion = confusion_matrix(labels, scores.argmax(1), scores.shape[1])
    return accuracies(confusion)["mean_class_accuracy"]


def _rows_to_score(run: Run, dataset: Dataset, split: str) -> tuple[NDArray[np.int64], list[str]]:
    """The run's own splits are scored whole, as a published protocol needs."""
    rows = dataset.rows(split)
    own_data = dataset.fingerprint == run.record().data_fingerprint
    if own_data and split == "train":
        return rows, ["The model trained on these frames, so this says nothing of new ones."]
    doubts = (split_notices(dataset, split) if own_data else []) + doubts_of_init(run)
    if (seen := seen_in_training(run, dataset, rows)) is None:
        return rows, [
            f"{run.name} is from a release that kept no record of its training frames, and its "
            "data set has changed. If some of these frames were among them, the score is too high."
        ]
    if seen.all():
        raise UserError(
            f"{run.name} trained on every frame of the {split} split of {dataset.location}, or on "
            "a near copy of it, so there is nothing new to score."
        )
    notice = (
        f"Left out {seen.sum():,} of {len(rows):,} frames, since the model trained on them or on "
        "near copies of them."
    )
    return rows[~seen], [*doubts, notice] if seen.any() else doubts
