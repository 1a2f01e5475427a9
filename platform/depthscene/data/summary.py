"""What a data set holds and what may be wrong with it, read from its index alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from depthscene.columns import numbers_of
from depthscene.data.dataset import Dataset
from depthscene.data.leaks import copy_sets, crossing_rows, group_notices, numbered, split_notices
from depthscene.notebook import Tabular


@dataclass(frozen=True)
class Summary(Tabular):
    dataset: str
    classes: list[str]
    splits: dict[str, int]
    counts: dict[str, dict[str, int]]
    """Class to split to frames."""
    groups: int
    frames_with_depth: int
    median_depth_m: float | None
    """The median of the frames' medians."""
    depth_range_m: tuple[float, float] | None
    hole_share: float | None
    duplicates_across_splits: list[list[str]]
    """Each is the names of frames that are copies or near copies of each other."""
    groups_across_splits: dict[str, list[str]]
    fingerprint: str
    origin: dict[str, Any]
    skipped: int
    """Bad frames that ingest was asked to leave out."""
    notices: list[str]
    """What was ignored or assumed, and what may flatter a score."""
    contact_sheet: str | None = None


def summarise(dataset: Dataset) -> Summary:
    index = dataset.index
    labels = numbers_of(index["label"])
    by_split = {
        split: np.bincount(labels[dataset.rows(split)], minlength=len(dataset.classes))
        for split in dataset.splits
    }
    names, splits = index["name"].to_pylist(), index["split"].to_pylist()
    medians = [each for each in index["median_m"].to_pylist() if each is not None]
    depth_range = pc.min(index["nearest_m"]).as_py(), pc.max(index["farthest_m"]).as_py()
    copies, groups = (
        _across_splits(dataset, sets) for sets in (copy_sets(dataset), numbered(index["group"]))
    )
    summary = Summary(
        dataset=str(dataset.location),
        classes=list(dataset.classes),
        splits=dataset.splits,
        counts={
            name: {split: int(counts[label]) for split, counts in by_split.items()}
            for label, name in enumerate(dataset.classes)
        },
        groups=pc.count_distinct(index["group"]).as_py(),
        frames_with_depth=len(index) - index["hole_share"].null_count,
        median_depth_m=float(np.median(medians)) if medians else None,
        depth_range_m=None if None in depth_range else depth_range,
        hole_share=pc.mean(index["hole_share"]).as_py(),
        duplicates_across_splits=[[names[row] for row in rows] for rows in copies],
        groups_across_splits={
            index["group"][rows[0]].as_py(): sorted({splits[row] for row in rows})
            for rows in groups
        },
        fingerprint=dataset.fingerprint,
        origin={k: v for k, v in dataset.origin.items() if k not in ("notices", "recordings")},
        skipped=dataset.origin.get("skipped", 0),
        notices=[],
    )
    return replace(summary, notices=list(_notices(dataset, summary)))


def _notices(dataset: Dataset, summary: Summary) -> Iterator[str]:
    yield from dataset.origin.get("notices", ())
    if official := dataset.origin.get("incomplete_copy_of"):
        yield (
            f"This is an incomplete copy of {official}: "
            "figures on it are not comparable with published ones."
        )
    yield from group_notices(dataset)
    for split in dataset.splits:
        yield from split_notices(dataset, split)
    if summary.duplicates_across_splits:
        names = [_some(copies, 3, " = ") for copies in summary.duplicates_across_splits]
        yield f"These near copies cross splits: {_some(names)}."
    if summary.groups_across_splits:
        yield f"These groups cross splits: {_some(list(summary.groups_across_splits))}."
    for split in ("train", "test"):
        if absent := [name for name, counts in summary.counts.items() if counts.get(split) == 0]:
            yield f"Some classes have no frame in {split}: {_some(absent)}."
    if "split_seed" in dataset.origin and "test" not in dataset.splits:
        yield "No frame is held out for testing, since no class has a second group to spare."
    frames = sum(dataset.splits.values())
    if 0 < summary.frames_with_depth < frames:
        yield f"{frames - summary.frames_with_depth:,} of {frames:,} frames have no depth."


def _across_splits(dataset: Dataset, sets: np.ndarray) -> list[list[int]]:
    """The rows of each set that has frames in more than one split."""
    rows_of = defaultdict(list)
    for row in crossing_rows(dataset, sets).tolist():
        rows_of[sets[row]].append(row)
    return list(rows_of.values())


def _some(names: list[str], most: int = 5, between: str = ", ") -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return between.join(names[:most]) + more
