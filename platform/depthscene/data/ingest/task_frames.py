"""Decodes a task's frames for a model, with the steps and checks that ingest applies."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from depthscene.data import schema
from depthscene.data.decoding.camera import TURNS
from depthscene.data.decoding.colour import decode_colour
from depthscene.data.decoding.depth import LIVE_MEDIAN_METRES
from depthscene.data.decoding.files import naming
from depthscene.data.decoding.images import paired_depth, rotated, upright_camera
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
    colour_name, depth_name = shot.names(entry.rgb)
    with naming(colour_name, ""):
        if isinstance(rgb := shot.colour(), bytes):
            pixels, orientation = decode_colour(rgb)
        else:
            orientation = shot.orientation
            pixels = np.array(TURNS[orientation].pixels(rgb))
        camera = upright_camera(shot.intrinsics, pixels.shape[:2], orientation)
    if shot.depth is None:
        return Frame(pixels, None, camera)
    with naming(depth_name, ""):
        depth = shot.depth(entry.units_per_metre or 1.0)
        depth = paired_depth(depth, pixels.shape[:2], orientation, LIVE_MEDIAN_METRES)
    return Frame(pixels, depth.metres, camera)
