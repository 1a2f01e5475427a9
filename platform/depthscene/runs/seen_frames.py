"""The frames that a run trained on, kept with it so that none of them is ever scored as new."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from depthscene.data.dataset import Dataset
from depthscene.errors import UserError
from depthscene.numerics.near_copies import THUMBNAIL_BYTES, near_copy_sets
from depthscene.runs.folder import INHERITED, Run, place_of_init
from depthscene.runs.predictions import Predictions
from depthscene.runs.repeats import parent_of
from depthscene.storage import Location
from depthscene.tables import read_table, write_table

UNKNOWN_FRAMES = (
    "The model that this run started from (init) has no full record of its training frames. If "
    "some of these frames were among them, the score is too high."
)
SAME_ROOMS = (
    "{:,} of these frames share a group's name with frames that the model, or its init, trained "
    "on. If those are the same rooms, the score is too high."
)
WITHOUT_INIT = (
    "The model that this run started from (init) had trained on too many of these rooms, so "
    "validation is of a model trained without it. To score the saved model, use evaluate."
)


class Seen(NamedTuple):
    tables: list[pa.Table]
    whole: bool
    """False where there were more frames, of which no record was kept."""

    def among(self, dataset: Dataset, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each row is one of the frames, or a near copy of one."""
        found = np.zeros(len(rows), bool)
        for table in filter(len, self.tables):
            found |= _copies(table, _identities(dataset, rows))
        return found

    def doubts_of_rooms(self, dataset: Dataset, rows: NDArray[np.int64]) -> list[str]:
        """Two data sets may give one name to different rooms, so these frames are still scored."""
        columns = (table["group"] for table in self.tables if "group" in table.column_names)
        known = {name for column in columns for name in column.drop_null().to_pylist()}
        count = sum(name in known for name in _given_groups(dataset).take(rows).to_pylist())
        return [SAME_ROOMS.format(count)] if count else []


def keep_training_frames(run: Run, dataset: Dataset) -> None:
    own = _identities(dataset, dataset.rows("train"))
    if init := run.record().settings.get("init"):
        tables, whole = frames_behind(place_of_init(init))
        joined = pa.concat_tables([own[:0], *tables], promote_options="permissive")
        others = joined.filter(pc.invert(pc.is_in(joined["frame_digest"], own["frame_digest"])))
        write_table(others.replace_schema_metadata({"whole": str(whole)}), run.folder / INHERITED)
    write_table(own, run.training_frames)


def frames_behind(init: Location) -> Seen:
    """All that a model has trained on. A bundle that is apart from its run does not say."""
    if not (run := Run.find(str(init))):
        return Seen([], whole=False)
    own, inherited = _trained(run), _inherited(run)
    return Seen(own.tables + inherited.tables, own.whole and inherited.whole)


def seen_in_training(run: Run, dataset: Dataset, rows: NDArray[np.int64]) -> NDArray | None:
    """Whether each row is a training frame or a near copy of one. None if that cannot be told.

    The run's own splits are scored whole, so there only the frames behind its `init` count.
    """
    seen = _inherited(run).among(dataset, rows)
    if dataset.fingerprint == run.record().data_fingerprint:
        return seen
    own = _trained(run)
    return seen | own.among(dataset, rows) if own.whole else None


def doubts_of_frames(run: Run, dataset: Dataset, rows: NDArray[np.int64]) -> list[str]:
    """For rows that `seen_in_training` takes to be new."""
    tables, whole = _inherited(run)
    if dataset.fingerprint != run.record().data_fingerprint:
        tables = tables + _trained(run).tables
    return [UNKNOWN_FRAMES] * (not whole) + Seen(tables, whole).doubts_of_rooms(dataset, rows)


def validates_another_model(run: Run) -> bool:
    has_init = run.record().settings.get("init") and run.validation.exists()
    return bool(has_init) and WITHOUT_INIT in Predictions.load(run.validation).notices


def _trained(run: Run) -> Seen:
    """A run of version 1 kept none, but its data set may still be as it was."""
    run, record = parent_of(run) or run, run.record()
    if not record.settings["data"]:
        return Seen([], whole=True)
    if run.training_frames.exists():
        return Seen([read_table(run.training_frames)], whole=True)
    try:
        dataset = Dataset.open(record.settings["data"])
    except UserError:
        return Seen([], whole=False)
    unchanged = dataset.fingerprint == record.data_fingerprint
    return Seen([_identities(dataset, dataset.rows("train"))] if unchanged else [], unchanged)


def _inherited(run: Run) -> Seen:
    if not (file := (parent_of(run) or run).folder / INHERITED).exists():
        return Seen([], whole=not run.record().settings.get("init"))
    table = read_table(file)
    return Seen([table], table.schema.metadata[b"whole"] == b"True")


def _copies(trained: pa.Table, new: pa.Table) -> NDArray[np.bool_]:
    """Frames of release 0.1 have no thumbnails, so only their identical images are found."""
    if not all("thumbnail" in table.column_names for table in (trained, new)):
        return np.asarray(pc.is_in(new["rgb_digest"], trained["rgb_digest"]))
    plain = trained.filter(trained["thumbnail"].is_null())
    trained = trained.filter(trained["thumbnail"].is_valid())
    thumbnails = b"".join([*trained["thumbnail"].to_pylist(), *new["thumbnail"].to_pylist()])
    sets = near_copy_sets(
        np.frombuffer(thumbnails, np.uint8).reshape(-1, THUMBNAIL_BYTES), wary=True
    )
    same = np.asarray(pc.is_in(new["frame_digest"], trained["frame_digest"]))
    same = same | np.asarray(pc.is_in(new["rgb_digest"], plain["rgb_digest"]))
    return np.asarray(same | (sets[len(trained) :] < len(trained)))


def _given_groups(dataset: Dataset) -> pa.ChunkedArray:
    """A frame that was given no group has its own name for one."""
    groups = dataset.index["group"]
    return pc.if_else(pc.equal(groups, dataset.index["name"]), None, groups)


def _identities(dataset: Dataset, rows: NDArray[np.int64]) -> pa.Table:
    table, thumbnails = dataset.index.select(["frame_digest", "rgb_digest"]), dataset.thumbnails()
    table = table.append_column("group", _given_groups(dataset))
    return (table if thumbnails is None else table.append_column("thumbnail", thumbnails)).take(
        rows
    )
