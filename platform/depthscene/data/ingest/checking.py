"""Reads one frame for ingest, and notes every fault in it."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from depthscene.data.decoding.camera import parse_rotation
from depthscene.data.decoding.colour import (
    ColourFacts,
    decode_colour,
    examine_colour,
    undeflated_png,
)
from depthscene.data.decoding.depth import AbsurdDepthError, DepthMap
from depthscene.data.decoding.files import BadFileError, naming
from depthscene.data.decoding.images import paired_depth, upright_camera
from depthscene.data.recordings.base import Shot
from depthscene.data.sources.base import Entry
from depthscene.frames import BLANK_SPREAD, Intrinsics
from depthscene.numerics.near_copies import thumbnail


@dataclass
class Faults:
    faults: list[BadFileError] = field(default_factory=list)
    absurd_medians: list[float] = field(default_factory=list)
    bad_frames: int = 0


@dataclass(frozen=True)
class Checked:
    content: bytes | None
    """The colour image's file, where that is stored as it was given."""
    colour: ColourFacts
    depth: DepthMap | None
    camera: Intrinsics
    thumbnail: bytes

    def file(self) -> bytes:
        return self.content or undeflated_png(self.colour.preview)


def check_shot(shot: Shot, entry: Entry, rotate: int, found: Faults) -> Checked | None:
    """The depth file is checked even after its colour image fails, so one pass finds both."""
    faults_before, (colour_name, depth_name) = len(found.faults), shot.names(entry.rgb)
    colour: ColourFacts | None = None
    depth: DepthMap | None = None
    try:
        with naming(colour_name, ""):
            rgb = shot.colour()
            colour = examine_colour(rgb, shot.orientation)
            camera = upright_camera(shot.intrinsics, colour.shape, colour.orientation)
    except BadFileError as fault:
        found.faults.append(BadFileError(str(fault)))
    try:
        if shot.depth is not None:
            with naming(depth_name, ""):
                depth = shot.depth(entry.units_per_metre or 1.0)
                if colour is not None:
                    depth = paired_depth(depth, colour.shape, colour.orientation)
    except AbsurdDepthError as fault:
        found.faults.append(AbsurdDepthError(str(fault)))
        found.absurd_medians.append(fault.median)
    except BadFileError as fault:
        found.faults.append(BadFileError(str(fault)))
    if colour is None or len(found.faults) > faults_before:
        found.bad_frames += 1
        return None
    content = rgb if isinstance(rgb, bytes) else None
    if rotate % 360:
        turn = parse_rotation(rotate)
        pixels = decode_colour(content)[0] if content else colour.preview
        content, colour = None, examine_colour(turn.pixels(pixels))
        camera = turn.camera(camera, colour.shape)
        depth = depth and DepthMap(turn.pixels(depth.values), depth.units_per_metre)
    return Checked(content, colour, depth, camera, thumbnail_of(colour, depth))


def thumbnail_of(colour: ColourFacts, depth: DepthMap | None) -> bytes:
    """In the dark it is the depth that shows which view a frame has."""
    small = thumbnail(colour.preview)
    if depth and depth.median and np.frombuffer(small[:-3], np.uint8).std() < BLANK_SPREAD / 2:
        nearness = cv2.convertScaleAbs(depth.median / depth.metres.clip(0.01), alpha=100)
        return thumbnail(cv2.cvtColor(nearness, cv2.COLOR_GRAY2RGB))[:-3] + small[-3:]
    return small
