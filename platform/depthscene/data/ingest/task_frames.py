"""Decodes a task's frames for a model, with the steps and checks that ingest applies."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from depthscene.data import schema
from depthscene.data.decoding.camera import TURNS
from depthscene.data.decoding.colour import decode_colour
from depthscene.data.decoding.depth import LIVE_MEDIAN_METRES
from depthscene.data.decoding.images import assembled_frame, rotated
from depthscene.data.ingest.tasks import Part
from depthscene.data.recordings.base import Shot
from depthscene.data.sources.base import Entry
from depthscene.frames import Frame


class TaskFrame(NamedTuple):
    position: int
    """Its part's."""
    time: float | None
    name: str
    frame: Frame
    calibrated: bool
    """Whether its intrinsics are more than assumed."""


def frames_of(task: list[Part], rotate: int, unpaired: list[Shot]) -> Iterator[TaskFrame]:
    first = task[0].entry.stored
    rows = schema.read_table(first.shard).to_pylist() if first else []
    for part in task:
        entry = part.entry
        if entry.stored:
            frame = rotated(schema.decode_frame(rows[entry.stored.place]), rotate)
            yield TaskFrame(part.position, None, entry.name, frame, True)
            continue
        for shot in part.shots(unpaired):
            frame, name = rotated(_decoded(shot, entry), rotate), entry.name + shot.suffix
            yield TaskFrame(part.position, shot.time, name, frame, bool(shot.intrinsics))


def _decoded(shot: Shot, entry: Entry) -> Frame:
    def colour() -> tuple[NDArray[np.uint8], int]:
        if isinstance(rgb := shot.colour(), bytes):
            return decode_colour(rgb)
        return np.array(TURNS[shot.orientation].pixels(rgb)), shot.orientation

    depth = partial(shot.depth, entry.units_per_metre or 1.0) if shot.depth else None
    return assembled_frame(
        colour, depth, shot.intrinsics, shot.names(entry.rgb), LIVE_MEDIAN_METRES
    )
