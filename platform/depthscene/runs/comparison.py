"""Runs side by side: what differs in their settings, and what it did to accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from depthscene.config import flatten
from depthscene.notebook import Tabular
from depthscene.numerics.intervals import FEWEST_GROUPS, intervals_of_mean
from depthscene.results import Interval
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions

NOT_OF_THE_MODEL = ("name", "search.", "checkpoints.")


@dataclass(frozen=True)
class Accuracy:
    run: str
    count: int
    groups: int
    mean_class_accuracy: float
    mean_class_interval: Interval | None
    overall_accuracy: float
    overall_interval: Interval | None
    per_class: dict[str, float]


@dataclass(frozen=True)
class Difference:
    """A run minus the first, on the frames that both scored. Without any, there is no interval."""

    run: str
    paired_frames: int
    mean_class_accuracy: float
    mean_class_interval: Interval | None
    overall_accuracy: float
    overall_interval: Interval | None
    per_class: dict[str, float]


@dataclass(frozen=True)
class Comparison(Tabular):
    split: str
    same_data: bool
    settings: dict[str, list[Any]]
    """Each setting that differs, with its value in each run."""
    runs: list[Accuracy]
    differences: list[Difference]
    notes: list[str]


def compare_runs(runs: Sequence[Run], scored: Sequence[Predictions], split: str) -> Comparison:
    records = [run.record() for run in runs]
    fingerprints = [record.data_fingerprint for record in records]
    distinct_names = len({run.name for run in runs}) == len(set(runs))
    names = [run.name if distinct_names else str(run.folder) for run in runs]
    differences, notes = [], []
    for name, predictions, fingerprint in zip(names[1:], scored[1:], fingerprints[1:], strict=True):
        same_data = fingerprint == fingerprints[0]
        difference = _difference(name, scored[0], predictions, same_data)
        differences.append(difference)
        if not same_data:
            notes.append(f"{name} and {names[0]} used different data, so no frame can be paired.")
        elif difference.paired_frames < max(len(scored[0].rows), len(predictions.rows)):
            notes.append(
                f"{name} and {names[0]} held out different frames: "
                f"{difference.paired_frames} of them can be paired."
            )
    notes += dict.fromkeys(notice for each in scored for notice in each.notices)
    if min(len(set(each.groups)) for each in scored) < FEWEST_GROUPS:
        notes.append(f"An interval needs {FEWEST_GROUPS} groups or more.")
    if split == "validation":
        notes += [
            f"{name} is the best of a search on these frames, which flatters it."
            for name, record in zip(names, records, strict=True)
            if record.kind == "search"
        ]
    return Comparison(
        split,
        len(set(fingerprints)) == 1,
        _differing([flatten(record.settings) for record in records]),
        list(map(_accuracy, names, scored)),
        differences,
        notes,
    )


def _differing(settings: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """A run whose method lacks a setting shows None, which does not count as a difference."""
    differing = {}
    for path in dict.fromkeys(path for each in settings for path in each):
        held = [each[path] for each in settings if path in each]
        if held.count(held[0]) < len(held) and not path.startswith(NOT_OF_THE_MODEL):
            differing[path] = [each.get(path) for each in settings]
    return differing


def _accuracy(name: str, predictions: Predictions) -> Accuracy:
    result = predictions.evaluation()
    return Accuracy(
        name,
        result.count,
        result.groups,
        result.mean_class_accuracy,
        result.interval,
        result.overall_accuracy,
        result.overall_interval,
        result.per_class,
    )


def _difference(name: str, first: Predictions, other: Predictions, same_data: bool) -> Difference:
    shared = np.intersect1d(first.rows, other.rows) if same_data else np.empty(0)
    intervals = None
    if len(shared):
        first, other = _only(first, shared), _only(other, shared)
        gain = (other.predicted == other.labels).astype(int) - (first.predicted == first.labels)
        intervals = intervals_of_mean(gain, first.labels, first.groups, least=-1)
    before, after = first.evaluation(intervals=False), other.evaluation(intervals=False)
    return Difference(
        name,
        len(shared),
        after.mean_class_accuracy - before.mean_class_accuracy,
        intervals.mean_class if intervals else None,
        after.overall_accuracy - before.overall_accuracy,
        intervals.overall if intervals else None,
        {c: after.per_class[c] - a for c, a in before.per_class.items() if c in after.per_class},
    )


def _only(predictions: Predictions, rows: np.ndarray) -> Predictions:
    """Predictions are in the order of their rows."""
    keep = np.flatnonzero(np.isin(predictions.rows, rows))
    return replace(
        predictions,
        rows=predictions.rows[keep],
        names=[predictions.names[place] for place in keep],
        groups=[predictions.groups[place] for place in keep],
        labels=predictions.labels[keep],
        scores=predictions.scores[keep],
    )
