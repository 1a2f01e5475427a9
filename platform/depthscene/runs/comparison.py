"""Runs side by side: what differs in their settings, and what it did to accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from depthscene.config import flatten
from depthscene.notebook import Tabular
from depthscene.numerics.intervals import FEWEST_GROUPS, Intervals, intervals_of_mean
from depthscene.numerics.seeds import mean_over_seeds
from depthscene.results import Evaluation, Interval, OverSeeds
from depthscene.runs.class_intervals import class_intervals
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.runs.repeats import over_seeds, runs_by_seed

NOT_OF_THE_MODEL = ("name", "search.", "checkpoints.")

Seeds = Sequence[Predictions]
"""Those of each seed of a run, which are all of the same frames."""


@dataclass(frozen=True)
class Accuracy:
    """Of a run of repeats, the figures are means over its seeds."""

    run: str
    count: int
    groups: int
    mean_class_accuracy: float
    mean_class_interval: Interval | None
    overall_accuracy: float
    overall_interval: Interval | None
    per_class: dict[str, float]
    over_seeds: OverSeeds | None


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
    per_class_intervals: dict[str, Interval]


@dataclass(frozen=True)
class Comparison(Tabular):
    split: str
    same_data: bool
    settings: dict[str, list[Any]]
    """Each setting that differs, with its value in each run."""
    runs: list[Accuracy]
    differences: list[Difference]
    notes: list[str]


def compare_runs(runs: Sequence[Run], scored: Sequence[Seeds], split: str) -> Comparison:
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
        elif difference.paired_frames < max(len(scored[0][0].rows), len(predictions[0].rows)):
            notes.append(
                f"{name} and {names[0]} held out different frames: "
                f"{difference.paired_frames} of them can be paired."
            )
    notes += dict.fromkeys(
        notice if all(notice in other[0].notices for other in scored) else f"{name}: {notice}"
        for name, each in zip(names, scored, strict=True)
        for notice in each[0].notices
    )
    if min(len(set(each[0].groups)) for each in scored) < FEWEST_GROUPS:
        notes.append(f"An interval needs {FEWEST_GROUPS} groups or more.")
    if any(len(each) > 1 for each in scored):
        notes += [
            f"{name} has one seed, so the intervals leave out how its seeds would differ."
            for name, each in zip(names, scored, strict=True)
            if len(each) == 1
        ]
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
        list(map(_accuracy, names, runs, scored)),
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


def _accuracy(name: str, run: Run, scored: Seeds) -> Accuracy:
    results, first = _evaluations(scored), scored[0]
    rooms = intervals_of_mean(_hits(scored), first.labels, first.groups)
    return Accuracy(
        name,
        len(first.rows),
        rooms.groups,
        *_figure("mean_class_accuracy", rooms.mean_class, results),
        *_figure("overall_accuracy", rooms.overall, results),
        _per_class(results),
        over_seeds(list(runs_by_seed(run)), results),
    )


def _difference(name: str, first: Seeds, other: Seeds, same_data: bool) -> Difference:
    shared = np.intersect1d(first[0].rows, other[0].rows) if same_data else np.empty(0)
    rooms = Intervals(0)
    if len(shared):
        first, other = ([_only(each, shared) for each in seeds] for seeds in (first, other))
        gain = _hits(other) - _hits(first)
        rooms = intervals_of_mean(gain, first[0].labels, first[0].groups, least=-1)
    before, after = _evaluations(first), _evaluations(other)
    now, by_class = _per_class(after), {}
    for c, ends in class_intervals(gain, first[0]).items() if len(shared) else ():
        shares = ([each.per_class[c] for each in seeds] for seeds in (after, before))
        by_class[c] = mean_over_seeds(ends, *shares)[1] or ends
    return Difference(
        name,
        len(shared),
        *_figure("mean_class_accuracy", rooms.mean_class, after, before),
        *_figure("overall_accuracy", rooms.overall, after, before),
        {c: now[c] - then for c, then in _per_class(before).items() if c in now},
        by_class,
    )


def _figure(
    name: str, rooms: Interval | None, *results: list[Evaluation]
) -> tuple[float, Interval | None]:
    """A figure's mean over one run's seeds, less that over another's if two are given."""
    return mean_over_seeds(rooms, *([getattr(each, name) for each in seeds] for seeds in results))


def _evaluations(scored: Seeds) -> list[Evaluation]:
    return [each.evaluation(intervals=False) for each in scored]


def _hits(scored: Seeds) -> np.ndarray:
    """For each frame, the share of the seeds that got it right."""
    return np.asarray(np.mean([each.predicted == each.labels for each in scored], axis=0))


def _per_class(results: list[Evaluation]) -> dict[str, float]:
    return {c: fmean(each.per_class[c] for each in results) for c in results[0].per_class}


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
