"""The stored form of a data set: Parquet shards of frames, and an index of them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from depthscene import tables
from depthscene.columns import table_of
from depthscene.data.decoding.colour import decode_colour
from depthscene.data.decoding.depth import DepthMap
from depthscene.errors import UserError
from depthscene.frames import Frame, Intrinsics
from depthscene.s3 import raise_if_outage
from depthscene.storage import Location

FORMAT_VERSION = 1
HEADER, INDEX, THUMBNAILS = "dataset.json", "index.parquet", "thumbnails.parquet"
FOLDER_NAME = re.compile("frames-[0-9a-f]{12}")
DepthKind = Literal["metric", "none"]
_VERSION = {"format_version": str(FORMAT_VERSION)}

FRAME_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "label": pa.string(),
        "split": pa.string(),
        "group": pa.string(),
        "rgb": pa.large_binary(),
        "depth": pa.large_binary(),
        "depth_type": pa.string(),
        "depth_width": pa.int32(),
        "depth_units_per_metre": pa.float64(),
        "intrinsics": pa.list_(pa.float64(), 4),
    },
    _VERSION,
)
INDEX_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "label": pa.int64(),
        "split": pa.string(),
        "group": pa.string(),
        "shard": pa.int64(),
        "rgb_digest": pa.binary(16),
        "frame_digest": pa.binary(16),
        "copy_of": pa.int64(),
        "nearest_m": pa.float64(),
        "median_m": pa.float64(),
        "farthest_m": pa.float64(),
        "hole_share": pa.float64(),
    },
    _VERSION,
)


@dataclass(frozen=True)
class Record:
    """One frame, ready to store."""

    position: int
    """Rows are numbered in the order of their positions."""
    name: str
    label: str
    split: str
    group: str
    rgb: bytes
    """The image file as it was given: decoding it again loses nothing, and takes no more room."""
    rgb_digest: bytes
    depth: DepthMap | None
    intrinsics: Intrinsics
    thumbnail: bytes


class StoredFrame(NamedTuple):
    """Where a frame lies in a data set, and what its index says of it."""

    shard: Location
    place: int
    rgb_digest: bytes
    thumbnail: bytes | None


def frame_row(record: Record) -> pa.Table:
    """A shard has a chunk for each frame, so that no buffer of the whole has to be grown."""
    row = dict(vars(record), depth=None)
    if record.depth is not None:
        values = record.depth.values
        row["depth"] = _pack(values)
        row["depth_type"], row["depth_width"] = values.dtype.name, values.shape[1]
        row["depth_units_per_metre"] = record.depth.units_per_metre
    return table_of([row], FRAME_SCHEMA)


def decode_frame(row: dict[str, Any]) -> Frame:
    depth = stored_depth(row)
    return Frame(
        decode_colour(row["rgb"])[0],
        depth.metres if depth else None,
        Intrinsics(*row["intrinsics"]),
    )


def stored_depth(row: dict[str, Any]) -> DepthMap | None:
    if row["depth"] is None:
        return None
    values = _unpack(row["depth"], np.dtype(row["depth_type"])).reshape(-1, row["depth_width"])
    return DepthMap(values, row["depth_units_per_metre"])


def _pack(values: NDArray[Any]) -> bytes:
    """Low bytes first, then high ones: apart they compress well, and unpack faster than a PNG."""
    return np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _unpack(content: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    planes = np.frombuffer(content, np.uint8).reshape(dtype.itemsize, -1)
    return np.stack(list(planes), axis=1).view(dtype)


def write_table(table: pa.Table, location: Location) -> None:
    compression = dict.fromkeys(table.column_names, "zstd")
    if "rgb" in compression and not pc.any(pc.starts_with(table["rgb"], b"\x89PNG")).as_py():
        compression["rgb"] = "none"  # only a PNG may have been left undeflated
    tables.write_table(table, location, compression)


def current_folder(dataset: Location) -> Location | None:
    """The sub-folder that the committed data set uses, if there is one."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        name = (dataset / HEADER).read_json()["folder"]
        if FOLDER_NAME.fullmatch(name):
            return dataset / name
    return None


def read_table(location: Location) -> pa.Table:
    try:
        return tables.read_table(location)
    except tables.UNREADABLE as error:
        raise_if_outage(error)
        if current_folder(location.parent.parent) not in (None, location.parent):
            raise UserError(
                f"The data set at {location.parent.parent} was replaced by another ingest while "
                "this was reading it. It is sound: run this again on it."
            ) from None
        raise UserError(
            f"The data set at {location.parent.parent} is damaged: {location.name}: {error}\n"
            "Copy or ingest it again."
        ) from None
