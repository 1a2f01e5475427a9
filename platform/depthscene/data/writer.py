"""Writes a data set whole or not at all, also where there is no rename.

Workers put shards into a sub-folder with a unique name. Nothing reads it until dataset.json,
which is written last, names it.
"""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from depthscene.columns import column_of, table_of
from depthscene.data import schema
from depthscene.data.dataset import Dataset
from depthscene.data.decoding.depth import DepthMap
from depthscene.data.layout.file_tree import is_hidden
from depthscene.data.splits import SPLITS
from depthscene.errors import UserError
from depthscene.numerics.near_copies import THUMBNAIL_BYTES
from depthscene.s3 import raise_if_outage
from depthscene.storage import Location


@dataclass(frozen=True)
class WrittenShard:
    file: str
    rows: list[dict[str, Any]]
    """The index's columns, with each label as a name, and each frame's position."""

    def by_split(self) -> list["WrittenShard"]:
        parts = {split: [row for row in self.rows if row["split"] == split] for split in SPLITS}
        return [
            WrittenShard(_file_of_split(self.file, k), rows) for k, rows in parts.items() if rows
        ]


@dataclass(frozen=True)
class ShardSink:
    """The part of a writer that is sent to workers."""

    folder: Location

    def write(self, records: Iterable[schema.Record]) -> WrittenShard:
        """Store frames of one split, in rising position. A retried task rewrites the same file."""
        # One at a time, so that each frame's decoded pixels make room for the next's.
        frames, rows = zip(*((schema.frame_row(r), _index_row(r)) for r in records), strict=True)
        file = f"{rows[0]['position']:07d}.parquet"
        try:
            schema.write_table(pa.concat_tables(frames), self.folder / file)
        except OSError as error:
            raise _unwritable(self.folder.parent, error) from None
        return WrittenShard(file, list(rows))

    def write_by_split(self, shard: dict[str, Any]) -> None:
        """Store a shard's `file` again, with each frame's split and group as `placed`."""
        table = schema.read_table(self.folder / shard["file"])
        for name, cells in zip(("split", "group"), zip(*shard["placed"], strict=True), strict=True):
            place = table.schema.get_field_index(name)
            table = table.set_column(place, name, column_of(cells, pa.string()))
        for split in table["split"].unique():
            part = table.filter(pc.equal(table["split"], split))
            schema.write_table(part, self.folder / _file_of_split(shard["file"], str(split)))


class DatasetWriter:
    """A context in which to write shards and commit them. Without a commit it leaves nothing."""

    def __init__(self, location: Location, *, overwrite: bool = False) -> None:
        self.location, self._overwrite = location, overwrite
        self.sink = ShardSink(location / f"frames-{uuid.uuid4().hex[:12]}")
        self._new_folders: list[Path] = []
        self._committed = False

    @property
    def replaced(self) -> Dataset | None:
        """The data set that a commit will replace, if it can be read."""
        try:
            dataset = Dataset.open(self.location)
            return dataset if len(dataset.index) else None
        except UserError as error:
            raise_if_outage(error)
            return None

    def __enter__(self) -> Self:
        try:
            self._check_destination()
            if self.location.is_local:
                folder = Path(self.sink.folder.path)
                self._new_folders = list(takewhile(lambda path: not path.exists(), folder.parents))
                folder.mkdir(parents=True)
        except OSError as error:
            raise _unwritable(self.location, error) from None
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            if not self._committed and schema.current_folder(self.location) != self.sink.folder:
                self.sink.folder.remove()
                for folder in self._new_folders:
                    folder.rmdir()

    def commit(
        self,
        shards: Sequence[WrittenShard],
        depth: schema.DepthKind,
        origin: dict[str, Any],
        in_use: Callable[[], bool] = lambda: False,
    ) -> Dataset:
        """While the replaced frames are `in_use` they stay, for a later ingest to delete."""
        rows: list[dict[str, Any]] = [
            row | {"shard": number} for number, shard in enumerate(shards) for row in shard.rows
        ]
        rows.sort(key=lambda row: row["position"])
        classes = sorted({row["label"] for row in rows})
        numbers = {name: number for number, name in enumerate(classes)}
        for row in rows:
            row["label"] = numbers[row["label"]]
        files = {b"shards": " ".join(shard.file for shard in shards)}
        layout = schema.INDEX_SCHEMA.with_metadata(schema.INDEX_SCHEMA.metadata | files)
        schema.write_table(table_of(rows, layout), self.sink.folder / schema.INDEX)
        thumbnails = table_of(rows, pa.schema({"thumbnail": pa.binary(THUMBNAIL_BYTES)}))
        schema.write_table(thumbnails, self.sink.folder / schema.THUMBNAILS)

        counts = Counter(row["split"] for row in rows)
        header = {
            "format_version": schema.FORMAT_VERSION,
            "folder": self.sink.folder.name,
            "fingerprint": _fingerprint(rows, classes, depth),
            "classes": classes,
            "splits": {name: counts[name] for name in SPLITS if counts[name]},
            "depth": depth,
            "origin": origin,
        }
        self._check_destination()
        replaced = schema.current_folder(self.location)
        unused = [*self._retired_folders(), replaced.name] if replaced else []
        header["retired"] = unused if unused and in_use() else []
        (self.location / schema.HEADER).write_json(header)
        self._committed = True
        for name in () if header["retired"] else unused:
            (self.location / name).remove()
        return Dataset.open(self.location)

    def _check_destination(self) -> None:
        entries = [entry.name for entry in self.location.children() if not is_hidden(entry.name)]
        ours = [name for name in entries if schema.FOLDER_NAME.fullmatch(name)]
        if schema.HEADER in entries and ours:
            if not self._overwrite:
                raise UserError(
                    f"A data set already exists at {self.location}. "
                    "Choose another name, or give --overwrite to replace it."
                )
        elif entries != ours:
            raise UserError(
                f"{self.location} already exists and holds files that are not a data set's. "
                "Choose a new or empty folder."
            )

    def _retired_folders(self) -> list[str]:
        names = (self.location / schema.HEADER).read_json().get("retired", [])
        return list(filter(schema.FOLDER_NAME.fullmatch, names))


def _file_of_split(file: str, split: str) -> str:
    return file.replace(".", f"-{split}.")


def _unwritable(location: Location, error: OSError) -> UserError:
    return UserError(f"A data set cannot be written at {location}: {error}")


def _index_row(record: schema.Record) -> dict[str, Any]:
    row = {key: getattr(record, key) for key in ("position", "name", "label", "split", "group")}
    row["thumbnail"] = record.thumbnail
    digest = hashlib.sha256(record.rgb_digest[:16] + np.array(record.intrinsics, float).tobytes())
    if record.depth is not None:
        digest.update(repr(record.depth.values.shape).encode())
        digest.update(record.depth.metres.data)
        row |= _depth_figures(record.depth)
    return row | {"rgb_digest": record.rgb_digest[:16], "frame_digest": digest.digest()[:16]}


def _depth_figures(depth: DepthMap) -> dict[str, float | None]:
    values = depth.metres
    holes = values.size - np.count_nonzero(values)
    figures = {"hole_share": holes / values.size, "median_m": depth.median}
    if holes < values.size:
        nearest = values[values > 0].min() if holes else values.min()
        figures["nearest_m"] = round(float(nearest), 6)
        figures["farthest_m"] = round(float(values.max()), 6)
    return figures


def _fingerprint(rows: list[dict[str, Any]], classes: list[str], depth: str) -> str:
    digest = hashlib.sha256(json.dumps([classes, depth]).encode())
    # Groups count by first appearance, as they do in folds, so their names make no difference.
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(row["group"] for row in rows))}
    for row in rows:
        digest.update(row["frame_digest"])
        digest.update(f"{row['label']} {row['split']} {ranks[row['group']]};".encode())
    return digest.hexdigest()[:32]
