"""What a data set holds and what may be wrong with it, read from its index alone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from depthscene.data.dataset import Dataset


@dataclass(frozen=True)
class Summary:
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
    """Each is the names of frames that have the same colour image."""
    groups_across_splits: dict[str, list[str]]
    fingerprint: str
    origin: dict[str, Any]
    skipped: int
    """Bad frames that ingest was asked to leave out."""
    contact_sheet: str | None = None

    def warnings(self) -> Iterator[str]:
        if self.origin.get("incomplete_copy_of"):
            yield (
                f"This is an incomplete copy of {self.origin['incomplete_copy_of']}: "
                "figures on it are not comparable with published ones."
            )
        if self.duplicates_across_splits:
            names = [" = ".join(copies) for copies in self.duplicates_across_splits]
            yield f"Duplicate images cross splits, which flatters test figures: {_some(names)}."
        if self.groups_across_splits:
            names = list(self.groups_across_splits)
            yield f"Groups cross splits, which flatters test figures: {_some(names)}."
        for split in ("train", "test"):
            absent = [name for name, counts in self.counts.items() if counts.get(split) == 0]
            if absent:
                yield f"Some classes have no frame in {split}: {_some(absent)}."
        frames = sum(self.splits.values())
        if 0 < self.frames_with_depth < frames:
            yield f"{frames - self.frames_with_depth:,} of {frames:,} frames have no depth."


def summarise(dataset: Dataset) -> Summary:
    index = dataset.index
    labels = np.asarray(index["label"])
    by_split = {
        split: np.bincount(labels[dataset.rows(split)], minlength=len(dataset.classes))
        for split in dataset.splits
    }
    names, splits = index["name"].to_pylist(), index["split"].to_pylist()
    medians = np.asarray(index["median_m"].drop_null())
    depth_range = pc.min(index["nearest_m"]).as_py(), pc.max(index["farthest_m"]).as_py()
    copies = _across_splits(index["rgb_digest"].to_pylist(), splits)
    groups = _across_splits(index["group"].to_pylist(), splits)
    return Summary(
        dataset=str(dataset.location),
        classes=list(dataset.classes),
        splits=dataset.splits,
        counts={
            name: {split: int(counts[label]) for split, counts in by_split.items()}
            for label, name in enumerate(dataset.classes)
        },
        groups=pc.count_distinct(index["group"]).as_py(),
        frames_with_depth=len(index) - index["hole_share"].null_count,
        median_depth_m=float(np.median(medians)) if len(medians) else None,
        depth_range_m=None if None in depth_range else depth_range,
        hole_share=pc.mean(index["hole_share"]).as_py(),
        duplicates_across_splits=[[names[row] for row in rows] for rows in copies.values()],
        groups_across_splits={
            group: sorted({splits[row] for row in rows}) for group, rows in groups.items()
        },
        fingerprint=dataset.fingerprint,
        origin=dataset.origin,
        skipped=dataset.origin.get("skipped", 0),
    )


def _across_splits(keys: list[Any], splits: list[str]) -> dict[Any, list[int]]:
    """The rows of each key that occurs in more than one split."""
    rows_of = defaultdict(list)
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    return {key: rows for key, rows in rows_of.items() if len({splits[row] for row in rows}) > 1}


def _some(names: list[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
