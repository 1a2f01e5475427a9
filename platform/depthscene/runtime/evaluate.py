"""Drives an evaluation: picks the frames that count, scores them, and keeps the results."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from depthscene.data.conditions import CONDITIONS, NORMAL
from depthscene.data.dataset import Dataset
from depthscene.data.decoding.doubts import doubts_of_unit
from depthscene.data.leaks import split_notices
from depthscene.errors import UserError
from depthscene.inference.novelty import NO_THRESHOLD, NOT_CHECKED
from depthscene.numerics.metrics import accuracies, confusion_matrix
from depthscene.results import Evaluation, UnderCondition
from depthscene.runs.conditions import save_conditions
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.runs.rejection import are_known, rejection_of
from depthscene.runs.seen_frames import doubts_of_frames, seen_in_training
from depthscene.runtime.stages.score import EVERY_SENSOR, NOVELTY, SplitScorer
from depthscene.storage import Location

APART_FROM_RUN = (
    "A bundle keeps no record of its training frames. If some of these frames were among them, "
    "the score is too high. Name its run to have them left out."
)


def evaluate_split(
    run: Run, dataset: Dataset, split: str, workers: int | None, conditions: Sequence[str]
) -> Evaluation:
    scorer = SplitScorer(run.bundle, dataset, split, workers)
    scored, by_kind = _score(scorer, *_rows_to_score(run, dataset, split), conditions)
    if len(scored.rows):
        own_data = dataset.fingerprint == run.record().data_fingerprint
        name = split if own_data else f"{split}-{dataset.fingerprint[:8]}"
        scored.save(run.evaluations / f"{name}.parquet")
        for levels in by_kind:
            save_conditions(run, name, levels)
    return replace(scored.evaluation(), conditions=list(chain(*by_kind)))


def evaluate_bundle(
    bundle: Location, dataset: Dataset, split: str, workers: int | None, conditions: Sequence[str]
) -> Evaluation:
    """For a bundle that is apart from its run. Nothing is kept."""
    scorer = SplitScorer(bundle, dataset, split, workers)
    notices = [APART_FROM_RUN] if scorer.header.validated else []
    scored, by_kind = _score(scorer, dataset.rows(split), notices, conditions)
    return replace(scored.evaluation(), conditions=list(chain(*by_kind)))


def _score(
    scorer: SplitScorer, rows: NDArray[np.int64], notices: list[str], conditions: Sequence[str]
) -> tuple[Predictions, list[list[UnderCondition]]]:
    """The predictions on the rows of the model's own classes, and each condition's levels."""
    dataset, header = scorer.dataset, scorer.header
    everyone = dataset.rows(scorer.split)
    names = np.array(dataset.classes)[dataset.index["label"].to_numpy()[rows]]
    known, chosen = are_known(names, header.classes), np.searchsorted(everyone, rows)
    normal = scorer.scores(by_sensor=bool(conditions))
    rejection = rejection_of(normal[NOVELTY][chosen], names, known)
    places = chosen[known]
    scores = normal[EVERY_SENSOR][places]
    if header.depth_range:
        medians = dataset.index["median_m"].take(rows).drop_null().to_pylist()
        notices += doubts_of_unit(medians, header.depth_range)
    if blind := np.count_nonzero(~scores.any(1)):
        notices.append(f"In {blind:,} frames no sensor works, so the model can only guess.")
    if rejection.count:
        notices.append(
            f"The accuracy leaves out {rejection.count:,} frames of classes that the model lacks: "
            f"{', '.join(rejection.per_class)}. The model's are: {', '.join(header.classes)}."
        )
        notices += [] if header.unknown else [NO_THRESHOLD]
    if header.unknown and (unchecked := np.count_nonzero(normal[NOVELTY][chosen] == -np.inf)):
        notices.append(f"{NOT_CHECKED} So {unchecked:,} frames count as known.")
    scored = Predictions.of(dataset, rows[known], scores, header.classes)
    scored = replace(
        scored,
        notices=[*scored.notices, *notices],
        seen_in_training=len(everyone) - len(rows),
        unknown=rejection if header.unknown or rejection.count else None,
    )

    def figures(kind: str, level: str) -> UnderCondition:
        ways = normal if level == NORMAL else scorer.scores((kind, level), by_sensor=True)
        shares = {k: _mean_class(scored.labels, v[places]) for k, v in ways.items() if k != NOVELTY}
        return UnderCondition(kind, level, shares.pop(EVERY_SENSOR), shares)

    kinds = conditions if known.any() else ()
    return scored, [[figures(k, level) for level in (NORMAL, *CONDITIONS[k])] for k in kinds]


def _mean_class(labels: NDArray[np.int64], scores: NDArray[np.float32]) -> float:
    confusion = confusion_matrix(labels, scores.argmax(1), scores.shape[1])
    return accuracies(confusion)["mean_class_accuracy"]


def _rows_to_score(run: Run, dataset: Dataset, split: str) -> tuple[NDArray[np.int64], list[str]]:
    """The run's own splits are scored whole, as a published protocol needs."""
    rows = dataset.rows(split)
    own_data = dataset.fingerprint == run.record().data_fingerprint
    if own_data and split == "train":
        return rows, ["The model trained on these frames, so this says nothing of new ones."]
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
    doubts = split_notices(dataset, split) + _untaught(dataset, rows) if own_data else []
    doubts += doubts_of_frames(run, dataset, rows[~seen])
    notice = (
        f"Left out {seen.sum():,} of {len(rows):,} frames, since the model trained on them or on "
        "near copies of them."
    )
    return rows[~seen], [*doubts, notice] if seen.any() else doubts


def _untaught(dataset: Dataset, rows: NDArray[np.int64]) -> list[str]:
    labels = dataset.index["label"].to_numpy()
    untaught = np.setdiff1d(labels[rows], labels[dataset.rows("train")])
    names = ", ".join(dataset.classes[label] for label in untaught)
    notice = (
        f"The model had no training frames of {names}, yet they count as classes that it knows. "
        "To score them as unknown rooms, train without them and give this data set as --data."
    )
    return [notice] if names else []
