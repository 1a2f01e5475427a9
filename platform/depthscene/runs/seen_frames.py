"""The frames that a run trained on, kept with it so that none of them is ever scored as new."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from depthscene.data.dataset import Dataset
from depthscene.errors import UserError
from depthscene.numerics.near_copies import THUMBNAIL_BYTES, near_copy_sets
from depthscene.runs.folder import Run
from depthscene.runs.repeats import parent_of
from depthscene.tables import read_table, write_table


def keep_training_frames(run: Run, dataset: Dataset) -> None:
    write_table(_identities(dataset, dataset.rows("train")), run.training_frames)


def seen_in_training(run: Run, dataset: Dataset, rows: NDArray[np.int64]) -> NDArray | None:
    """Whether each row is a training frame or a near copy of one. None if that cannot be told."""
    if not run.record().settings["data"]:
        return np.zeros(len(rows), bool)
    if (trained := _training_frames(run)) is None:
        return None
    new = _identities(dataset, rows)
    if not all("thumbnail" in table.column_names for table in (trained, new)):
        return np.asarray(pc.is_in(new["rgb_digest"], trained["rgb_digest"]))
    thumbnails = b"".join([*trained["thumbnail"].to_pylist(), *new["thumbnail"].to_pylist()])
    sets = near_copy_sets(
        np.frombuffer(thumbnails, np.uint8).reshape(-1, THUMBNAIL_BYTES), wary=True
    )
    same = np.asarray(pc.is_in(new["frame_digest"], trained["frame_digest"]))
    return same | (sets[len(trained) :] < len(trained))


def _training_frames(run: Run) -> pa.Table | None:
    """A run of version 1 kept none, but its data set may still be as it was."""
    run = parent_of(run) or run
    if run.training_frames.exists():
        return read_table(run.training_frames)
    record = run.record()
    try:
        dataset = Dataset.open(record.settings["data"])
    except UserError:
        return None
    unchanged = dataset.fingerprint == record.data_fingerprint
    return _identities(dataset, dataset.rows("train")) if unchanged else None


def _identities(dataset: Dataset, rows: NDArray[np.int64]) -> pa.Table:
    table, thumbnails = dataset.index.select(["frame_digest", "rgb_digest"]), dataset.thumbnails()
    return (table if thumbnails is None else table.append_column("thumbnail", thumbnails)).take(
        rows
    )
