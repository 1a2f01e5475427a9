"""Frames as a camera would take them in poor conditions."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from depthscene.errors import UserError
from depthscene.frames import Frame

GAMMA = 2.2
ELECTRONS_AT_WHITE, READ_NOISE_ELECTRONS = 4000, 3.0
HOLE_GRID = 12
NORMAL = "normal"
"""The level of every kind at which frames are left as they are."""

Change = Callable[[Frame, Generator], Frame]


def dimmed(light: float, frame: Frame, random: Generator) -> Frame:
    """A share of the light at the same exposure, with shot noise and the sensor's read noise."""
    expected = light * ELECTRONS_AT_WHITE * (np.arange(256) / 255) ** GAMMA
    electrons = random.poisson(expected[frame.rgb]).astype(np.float32)
    electrons += READ_NOISE_ELECTRONS * random.standard_normal(electrons.shape, np.float32)
    levels = 255 * (electrons / ELECTRONS_AT_WHITE).clip(0, 1) ** (1 / GAMMA)
    return replace(frame, rgb=levels.round().astype(np.uint8))


def blurred(share: float, frame: Frame, random: Generator) -> Frame:
    """The Gaussian's deviation is a share of the longer side."""
    return replace(frame, rgb=cv2.GaussianBlur(frame.rgb, (0, 0), share * max(frame.rgb.shape)))


def holed(share: float, frame: Frame, random: Generator) -> Frame:
    """Depth is lost in patches, as on glass, on black surfaces and out of range."""
    if frame.depth is None:
        return frame
    coarse = random.random((HOLE_GRID, HOLE_GRID), np.float32)
    field = cv2.resize(coarse, frame.depth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return replace(frame, depth=frame.depth * (field > np.quantile(field, share)))


CONDITIONS: dict[str, dict[str, Change]] = {
    "light": {
        "1/16": partial(dimmed, 1 / 16),
        "1/128": partial(dimmed, 1 / 128),
        "1/1024": partial(dimmed, 1 / 1024),
        "black": partial(dimmed, 0),
    },
    "blur": {f"{share:.1%}": partial(blurred, share) for share in (0.005, 0.01, 0.02)},
    "holes": {f"{share:.0%}": partial(holed, share) for share in (0.5, 0.8, 1)},
}
"""For each kind, its levels from mild to severe."""


def under(kind: str, level: str, frame: Frame) -> Frame:
    """A frame gets the same noise whenever and wherever it is scored."""
    return CONDITIONS[kind][level](frame, np.random.default_rng(zlib.crc32(frame.rgb.tobytes())))


def parse_conditions(kinds: str | Sequence[str] | None) -> list[str]:
    names = kinds.replace(",", " ").split() if isinstance(kinds, str) else kinds or ()
    if unknown := [name for name in names if name not in CONDITIONS]:
        raise UserError(f"--under: {unknown[0]!r} is none of {', '.join(CONDITIONS)}.")
    return list(dict.fromkeys(names))
