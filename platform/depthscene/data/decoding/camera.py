"""Intrinsics as users give them, and what an EXIF orientation does to a camera and its pixels."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from depthscene.data.decoding.files import BadFileError
from depthscene.errors import UserError
from depthscene.frames import Intrinsics

IntrinsicsLike = str | Sequence[float]
FIELD_OF_VIEW_DEGREES = (2, 170)
ASPECT_TOLERANCE = 0.05


class Calibration(Intrinsics):
    """Intrinsics from a camera file or a bag, which may say what size of image they are for."""

    shape: tuple[int, int] | None = None

    @classmethod
    def sized(cls, camera: Sequence[float], shape: tuple[int, int] | None) -> Self:
        calibration = cls(*camera)
        calibration.shape = shape
        return calibration

    @classmethod
    def of_opencv(cls, camera: Sequence[float], shape: tuple[int, int] | None) -> Self:
        """OpenCV, ROS and Open3D count pixels from 0."""
        fx, fy, cx, cy = camera
        return cls.sized((fx, fy, cx + 1, cy + 1), shape)

    def at(self, shape: tuple[int, int]) -> Intrinsics:
        if self.shape is None or self.shape == shape:
            return Intrinsics(*self)
        if not same_aspect(self.shape, shape):
            raise BadFileError(
                f"is {shape[1]}x{shape[0]}, and its camera was calibrated at "
                f"{self.shape[1]}x{self.shape[0]}, another shape. Calibrate it at this one."
            )
        return Intrinsics(*self).resized(self.shape, shape)


def same_aspect(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return abs(math.log(first[1] * second[0] / (first[0] * second[1]))) <= ASPECT_TOLERANCE


class Turn(NamedTuple):
    """The steps, in order, that stand an image upright."""

    transpose: bool
    flip_rows: bool
    flip_columns: bool

    def shape(self, stored: tuple[int, ...]) -> tuple[int, int]:
        return (stored[1], stored[0]) if self.transpose else (stored[0], stored[1])

    def pixels(self, stored: NDArray[Any]) -> NDArray[Any]:
        turned = stored.swapaxes(0, 1) if self.transpose else stored
        return turned[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def camera(self, stored: Intrinsics, upright_shape: tuple[int, int]) -> Intrinsics:
        fx, fy, cx, cy = stored
        if self.transpose:
            fx, fy, cx, cy = fy, fx, cy, cx
        height, width = upright_shape
        cx = width + 1 - cx if self.flip_columns else cx
        cy = height + 1 - cy if self.flip_rows else cy
        return Intrinsics(fx, fy, cx, cy)


TURNS = {
    1: Turn(False, False, False),
    2: Turn(False, False, True),
    3: Turn(False, True, True),
    4: Turn(False, True, False),
    5: Turn(True, False, False),
    6: Turn(True, False, True),
    7: Turn(True, True, True),
    8: Turn(True, True, False),
}
"""By EXIF orientation."""
CLOCKWISE = {0: TURNS[1], 90: TURNS[6], 180: TURNS[3], 270: TURNS[8]}


def parse_rotation(degrees: int) -> Turn:
    if not isinstance(degrees, int | float) or degrees % 360 not in CLOCKWISE:
        raise UserError(f"--rotate is {degrees!r}. Give 90, 180 or 270 degrees clockwise.")
    return CLOCKWISE[degrees % 360]


def parse_intrinsics(given: IntrinsicsLike | None) -> Intrinsics | None:
    """Read `fx,fy,cx,cy`, as text or as four numbers."""
    if given is None or isinstance(given, Calibration):
        return given
    try:
        parts = re.split(r"[,;\s]+", given.strip("[]() ")) if isinstance(given, str) else given
        camera = Intrinsics(*map(float, parts))
        if all(map(math.isfinite, camera)) and min(camera.fx, camera.fy) > 0:
            return camera
    except (TypeError, ValueError):
        pass
    raise UserError(
        f"The intrinsics {given!r} are not four numbers fx,fy,cx,cy in pixels with fx and fy "
        "above 0, such as 525,525,320,240."
    )


def check_camera(camera: Intrinsics, height: int, width: int) -> None:
    """Refuse intrinsics that cannot belong to an image of this size."""
    angle = 2 * math.degrees(math.atan(max(width / camera.fx, height / camera.fy) / 2))
    if not (0 <= camera.cx <= width + 1 and 0 <= camera.cy <= height + 1):
        fault = "put the principal point outside it"
    elif not FIELD_OF_VIEW_DEGREES[0] <= angle <= FIELD_OF_VIEW_DEGREES[1]:
        fault = f"give it a field of view of {angle:.0f} degrees"
    else:
        return
    raise BadFileError(
        f"is {width}x{height}, and the intrinsics {','.join(f'{n:g}' for n in camera)} {fault}. "
        "Give fx,fy,cx,cy in pixels, at this image's size."
    )
