"""A decoded RGB-D frame. Free of torch, so that ingest workers start quickly."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

ASSUMED_FIELD_OF_VIEW_DEGREES = 62.0
"""Across the longer side, where no intrinsics are given: a Kinect's colour camera."""
FARTHEST_METRES = 65.535
"""No depth camera reads further than 16 bits of millimetres can say. Values past it are holes."""
FRAME_MEDIAN_METRES = (0.1, 25.0)
MEDIAN_SAMPLES = 4096
BLANK_SPREAD = 3.0
"""An image whose levels vary less than this comes from a dead or covered camera."""


class Intrinsics(NamedTuple):
    """A pinhole camera in pixels. The top left pixel's centre is (1, 1), as in NYUv2 and HHA."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def assumed(cls, height: int, width: int) -> Self:
        focal = max(height, width) / 2 / math.tan(math.radians(ASSUMED_FIELD_OF_VIEW_DEGREES / 2))
        return cls(focal, focal, (width + 1) / 2, (height + 1) / 2)

    def resized(self, old: tuple[int, ...], new: tuple[int, ...]) -> Self:
        """The same camera after its image goes from one (height, width) to another."""
        y_scale, x_scale = new[0] / old[0], new[1] / old[1]
        return type(self)(
            self.fx * x_scale,
            self.fy * y_scale,
            (self.cx - 0.5) * x_scale + 0.5,
            (self.cy - 0.5) * y_scale + 0.5,
        )


@dataclass(frozen=True)
class Frame:
    rgb: NDArray[np.uint8]
    """Height x width x 3."""
    depth: NDArray[np.float32] | None
    """Metres along the optical axis, 0 at holes. The view of `rgb`, at its own resolution."""
    intrinsics: Intrinsics
    """At the size of `rgb`."""

    @property
    def depth_intrinsics(self) -> Intrinsics:
        assert self.depth is not None
        return self.intrinsics.resized(self.rgb.shape, self.depth.shape)
