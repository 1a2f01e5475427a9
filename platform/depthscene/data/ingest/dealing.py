"""Settles each stored frame's group and split, once the frames' content is known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from depthscene.data.dataset import Dataset
from depthscene.data.splits import SPLITS, TEST_SHARE, choose_test_rows
from depthscene.numerics.near_copies import THUMBNAIL_BYTES, joined, near_copy_sets

DEALT_ANEW = "The split is dealt anew, and earlier runs have trained on some of its test frames."

Rows = Sequence[dict[str, Any]]
"""Rows of the index, in order. They are changed in place."""


def join_near_copies(rows: Rows, grouped: bool, tell: Callable[[str], None]) -> None:
    """Near copies within a split come to share a group, so that no split or fold parts them."""
    thumbnails = np.frombuffer(b"".join(row["thumbnail"] for row in rows), np.uint8)
    copies = near_copy_sets(thumbnails.reshape(-1, THUMBNAIL_BYTES), wary=grouped)
    groups = _numbered(rows, "group")
    firsts = joined(groups, copies * len(SPLITS) + _numbered(rows, "split"))
    names = [rows[first]["group"] for first in firsts]
    for row, copy_of, name in zip(rows, copies.tolist(), names, strict=True):
        row["copy_of"], row["group"] = copy_of, name
    if moved := np.count_nonzero(groups != groups[firsts]):
        tell(
            f"{moved:,} frames joined the group of a near copy, so that no split or fold that "
            "depthscene makes will part them."
        )


def deal_split(rows: Rows, seed: int, earlier: Dataset | None, tell: Callable[[str], None]) -> None:
    """Hold out whole groups for testing. Frames that `earlier` holds stay in their splits.

    Rows whose split was `given` keep it, and others in their group or like them follow.
    """
    given = np.array([row["given"] for row in rows])
    groups, before = _numbered(rows, "group"), _earlier_splits(rows, earlier)
    if given.any():
        groups = joined(groups, _numbered(rows, "copy_of"))
        before[given] = [SPLITS.index(row["split"]) for row in rows if row["given"]]
    # Where a new frame ties two splits together, training wins: a model may have seen its frames.
    of_group = np.full(len(rows), len(SPLITS))
    np.minimum.at(of_group, groups, before)
    splits, new = of_group[groups], of_group[groups] == len(SPLITS)
    settled = np.where(new, -1, splits == SPLITS.index("test"))
    held_out = choose_test_rows(_numbered(rows, "label"), groups, seed, settled)
    splits[new] = np.where(held_out[new], SPLITS.index("test"), SPLITS.index("train"))
    splits[given] = before[given]
    if earlier and not given.any() and np.mean(splits == SPLITS.index("test")) < TEST_SHARE / 4:
        tell(f"Keeping the earlier splits would leave almost no test frames. {DEALT_ANEW}")
        deal_split(rows, seed, None, tell)
        return
    for row, split in zip(rows, splits.tolist(), strict=True):
        row["split"] = SPLITS[split]

    tell(
        f"{'A' if given.any() else 'The'} source has no split, so about {TEST_SHARE:.0%} of each "
        f"class is held out for testing (seed {seed})."
    )
    if kept := np.count_nonzero((before == splits) & ~given):
        tell(f"{kept:,} frames keep the split that they had in the data set that this replaces.")
    if moved := np.count_nonzero((before < len(SPLITS)) & (before != splits)):
        tell(f"{moved:,} frames changed split, to stay with their group or their near copies.")


def _earlier_splits(rows: Rows, earlier: Dataset | None) -> NDArray[np.int64]:
    """Places in SPLITS, or one past them. A frame is known by its content, or else by its name."""
    known: dict[Any, int] = {}
    keys = ("frame_digest", "rgb_digest", "name")
    for row in earlier.index.select([*keys, "split"]).to_pylist() if earlier else ():
        for key in keys:
            known[key, row[key]] = min(known.get((key, row[key]), 2), SPLITS.index(row["split"]))
    found = ((known[key, row[key]] for key in keys if (key, row[key]) in known) for row in rows)
    return np.array([next(each, len(SPLITS)) for each in found])


def _numbered(rows: Rows, column: str) -> NDArray[np.int64]:
    numbers = {name: number for number, name in enumerate(sorted({row[column] for row in rows}))}
    return np.array([numbers[row[column]] for row in rows])
