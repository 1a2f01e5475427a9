"""What may flatter a score on a data set. Ingest, train, evaluate and the report all say it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from depthscene.columns import numbers_of
from depthscene.data.dataset import Dataset


def numbered(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Equal cells get equal numbers, in the order in which they first appear."""
    return numbers_of(column.combine_chunks().dictionary_encode().indices).astype(np.int64)


def copy_sets(dataset: Dataset) -> NDArray[np.int64]:
    """A number that near copies share. Where none were looked for, identical images share it."""
    index = dataset.index
    return numbered(index["copy_of" if "copy_of" in index.column_names else "rgb_digest"])


def crossing_rows(dataset: Dataset, sets: NDArray[np.int64]) -> NDArray[np.int64]:
    """The rows whose set has frames in more than one split."""
    present = (np.bincount(sets[dataset.rows(s)], minlength=len(sets)) > 0 for s in dataset.splits)
    return np.flatnonzero(np.sum(list(present), axis=0)[sets] > 1)


def group_notices(dataset: Dataset) -> list[str]:
    frames, index = len(dataset.index), dataset.index
    if (ungrouped := dataset.origin.get("frames_without_group")) is not None:
        remedy = "Near copies are kept together, but other views"
    else:
        ungrouped = pc.sum(pc.equal(index["group"], index["name"])).as_py()
        remedy = "It was ingested before near copies were looked for, so ingest it again. Views"
    if not ungrouped:
        return []
    which = "" if ungrouped == frames else f" for {ungrouped:,} of {frames:,} frames"
    return [
        f"No groups (rooms or recordings) were given{which}. {remedy} of one room may fall on "
        "both sides of a split, which flatters scores. Give a group column, or a folder for each "
        "room."
    ]


def split_notices(dataset: Dataset, split: str) -> list[str]:
    """How many of a split's frames are tied to the training split."""
    if split == "train" or "train" not in dataset.splits:
        return []
    rows, training = dataset.rows(split), dataset.rows("train")
    groups = numbered(dataset.index["group"])
    ties = {"have a near copy": copy_sets(dataset), "share a group with a frame": groups}
    notices = []
    for tie, sets in ties.items():
        if count := np.isin(sets[rows], sets[training]).sum():
            notices.append(
                f"{count:,} of the {len(rows):,} {split} frames {tie} in train, "
                f"which flatters {split} scores."
            )
    return notices
