"""An ingested data set, on a local disk or in S3."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from depthscene.columns import numbers_of
from depthscene.data import schema
from depthscene.data.splits import SPLIT_NAMES
from depthscene.errors import UserError
from depthscene.frames import Frame
from depthscene.storage import Location, read_versioned


@dataclass(frozen=True)
class Dataset:
    location: Location
    classes: tuple[str, ...]
    splits: dict[str, int] = field(hash=False)
    fingerprint: str
    """A hash of the frames, labels, splits and groups, whatever their names and wherever stored."""
    depth: schema.DepthKind
    """Some frames of a metric data set may still have none."""
    origin: dict[str, Any] = field(hash=False)
    """Where the frames came from, and the choices made in reading them."""
    folder: str
    """The sub-folder that holds the index and the shards."""

    @classmethod
    def open(cls, reference: "str | os.PathLike[str] | Location") -> Self:
        location = Location.of(reference)
        try:
            if not (location / schema.HEADER).exists():
                state = "is not an ingested data set" if location.exists() else "does not exist"
                raise UserError(
                    f"{location} {state}. Make a data set with: depthscene ingest SOURCE DATASET"
                )
            header = read_versioned(location / schema.HEADER, "data set", schema.FORMAT_VERSION)
            return cls(
                location,
                tuple(header["classes"]),
                dict(header["splits"]),
                *(header[key] for key in ("fingerprint", "depth", "origin", "folder")),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"The data set at {location} is damaged: {schema.HEADER}: {error!r}"
            ) from None
        except OSError as error:
            raise UserError(f"The data set at {location} cannot be read: {error}") from None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the index, so that a worker is sent only a few hundred bytes."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def index(self) -> pa.Table:
        """One row for each frame, in the source's order. A frame's row id is its position here."""
        return schema.read_table(self.location / self.folder / schema.INDEX).combine_chunks()

    def thumbnails(self) -> pa.ChunkedArray | None:
        """What near copies are found by, for each row. Release 0.1 stored none."""
        if "frames_without_group" not in self.origin:
            return None
        return schema.read_table(self.location / self.folder / schema.THUMBNAILS)["thumbnail"]

    def split_named(self, split: str) -> str:
        """`val` for `validation`, and so on."""
        name = SPLIT_NAMES.get(split.lower(), split)
        if name not in self.splits:
            raise UserError(
                f"The data set at {self.location} has no split {split!r}. "
                f"It has: {', '.join(self.splits)}."
            )
        return name

    def rows(self, split: str) -> NDArray[np.int64]:
        return self._rows_of_split[self.split_named(split)].copy()

    def shards(self, split: str | None = None) -> list[int]:
        """The shards of one split, or of all. Together and in order they hold `rows(split)`."""
        rows = slice(None) if split is None else self.rows(split)
        return list(np.unique(self._shard_of_row[rows]).tolist())

    def shard_rows(self, shard: int) -> NDArray[np.int64]:
        return self._rows_of_shard[shard].copy()

    def shard_file(self, shard: int) -> Location:
        return self.location / self.folder / self._shard_files[shard]

    def read_stored(self, shard: int) -> pa.Table:
        """A shard as it is stored, in the order of `shard_rows`."""
        return schema.read_table(self.shard_file(shard))

    def read_shard(
        self, shard: int, split: str | None = None
    ) -> tuple[NDArray[np.int64], list[Frame]]:
        """Row ids and decoded frames. A shard holds one split, and is empty for any other."""
        rows = self.shard_rows(shard)
        if split is not None and rows[0] not in self.rows(split):
            return rows[:0], []
        return rows, list(map(schema.decode_frame, self.read_stored(shard).to_pylist()))

    def read_rows(self, rows: Iterable[int]) -> list[Frame]:
        """Decode these frames alone, in the order given."""
        wanted = np.fromiter(rows, np.int64)
        shards = self._shard_of_row[wanted]
        frames: dict[int, Frame] = {}
        for shard in np.unique(shards).tolist():
            here = np.unique(wanted[shards == shard])
            stored = self.read_stored(shard).take(np.searchsorted(self.shard_rows(shard), here))
            frames.update(zip(here, map(schema.decode_frame, stored.to_pylist()), strict=True))
        return [frames[row] for row in wanted]

    @cached_property
    def _shard_of_row(self) -> NDArray[np.int64]:
        return numbers_of(self.index["shard"])

    @cached_property
    def _shard_files(self) -> list[str]:
        return list(self.index.schema.metadata[b"shards"].decode().split())

    @cached_property
    def _rows_of_shard(self) -> list[NDArray[np.int64]]:
        ends = np.bincount(self._shard_of_row).cumsum()
        return np.split(np.argsort(self._shard_of_row, kind="stable"), ends[:-1])

    @cached_property
    def _rows_of_split(self) -> dict[str, NDArray[np.int64]]:
        splits = np.array(self.index["split"].to_pylist())
        return {name: np.flatnonzero(splits == name) for name in self.splits}
