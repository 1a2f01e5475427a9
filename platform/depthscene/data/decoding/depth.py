"""Decodes depth maps without loss, and checks their unit."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps, JpegImagePlugin

from depthscene.data.decoding.arrays import read_array
from depthscene.data.decoding.camera import TURNS, same_aspect
from depthscene.data.decoding.files import (
    UPRIGHT,
    BadFileError,
    File,
    check_size,
    holds_measurements,
    opened,
    orientation_of,
    read_content,
)
from depthscene.data.decoding.raw_depth import read_raw
from depthscene.errors import UserError
from depthscene.frames import FARTHEST_METRES, FRAME_MEDIAN_METRES, MEDIAN_SAMPLES

DepthUnit = str | float
UNITS_PER_METRE = {"mm": 1000.0, "cm": 100.0, "m": 1.0}
NO_READING = 65535
HALF_FLOAT_LIMIT = 65504
"""What a renderer's infinity becomes in 16-bit floats."""
LIVE_MEDIAN_METRES = (0.01, FARTHEST_METRES)
"""A live camera may face an obstacle or the horizon. Beyond these only the unit can be wrong."""
DATASET_MEDIAN_METRES = (0.3, 20.0)
_PAIRS_ACROSS = 48
_READ_BY_OPENCV = {("PNG", "I;16"), ("PPM", "I")}
_WANTED = "Save the sensor's own values as 16-bit PNG, TIFF, PFM or .npy."
_UNITS = "mm, cm, m or a number of units per metre (5000 for TUM)"


class AbsurdDepthError(BadFileError):
    def __init__(self, message: str, median: float = math.nan) -> None:
        super().__init__(message)
        self.median = median


@dataclass(frozen=True)
class DepthMap:
    values: NDArray[Any]
    """uint16 or float32, in the sensor's unit, with 0 at holes."""
    units_per_metre: float
    upright: bool = False
    """Whether its own orientation tag has turned it, so that the colour image's must not."""

    @cached_property
    def metres(self) -> NDArray[np.float32]:
        metres = np.divide(self.values, self.units_per_metre, dtype=np.float32, order="C")
        if self.values.itemsize > 2 or FARTHEST_METRES * self.units_per_metre < NO_READING - 1:
            metres[metres > FARTHEST_METRES] = 0
        return np.asarray(metres)

    @cached_property
    def median(self) -> float | None:
        """In metres, over an even grid of pixels. None where under 1% of them hold a reading."""
        step = max(1, math.isqrt(self.values.size // MEDIAN_SAMPLES))
        sample = np.sort(self.values[::step, ::step], None)
        first, last = sample.searchsorted([0, FARTHEST_METRES * self.units_per_metre], "right")
        readings, near = sample[first:], sample[first:last]
        # A background leaves a room in front of it. A wrong unit leaves nothing near.
        if near.size and _middle(near) <= FRAME_MEDIAN_METRES[1] * self.units_per_metre:
            readings = near
        if readings.size * 100 < sample.size:
            return None
        if not near.size and readings[0] == readings[-1] > NO_READING:
            return None
        return _middle(readings) / self.units_per_metre

    def check_byte_order(self) -> None:
        """Surfaces are smooth, so values that are far smoother once swapped were stored swapped."""

        def roughness(pairs: NDArray[np.uint16]) -> float:
            first, second = pairs.astype(np.float32)
            return float((abs(first - second) / (first + second + 1))[first * second > 0].sum())

        values, step = self.values, max(1, max(self.values.shape) // _PAIRS_ACROSS)
        pairs = np.stack([values[:-1:step, :-1:step], values[1::step, 1::step]])
        whole = pairs if pairs.itemsize == 2 else pairs.clip(0, NO_READING).astype(np.uint16)
        swapped = whole.byteswap()
        if not whole.size or cv2.norm(*whole, cv2.NORM_L1) < cv2.norm(*swapped, cv2.NORM_L1):
            return  # the usual case, which this settles at a fifth of the cost
        if (whole == pairs).all() and roughness(whole) > 2 * roughness(swapped) + 0.5:
            raise BadFileError(
                "is noise that turns into smooth surfaces once its bytes are swapped, so its byte "
                "order is wrong. Save it again from array.byteswap()."
            )


def _middle(rising: NDArray[Any]) -> float:
    return (float(rising[(len(rising) - 1) // 2]) + float(rising[len(rising) // 2])) / 2


def parse_depth_unit(unit: DepthUnit | None) -> float:
    """Units per metre."""
    if unit is None:
        raise UserError(
            f"The depth unit is not declared, and depth files do not record it. "
            f"Give --depth-unit: {_UNITS}."
        )
    text = str(unit).strip().lower()
    try:
        units = UNITS_PER_METRE.get(text) or float(text)
    except ValueError:
        units = math.nan
    if not 1e-9 < units < 1e12:
        raise UserError(f"The depth unit {unit!r} is not known. --depth-unit is {_UNITS}.")
    return units


def read_depth_file(file: File, units_per_metre: float) -> DepthMap:
    if not isinstance(file, bytes) and str(file).lower().endswith(".raw"):
        path = file if isinstance(file, Path) else Path(file)
        return depth_from_array(read_raw(path), units_per_metre)
    return decode_depth(read_content(file), units_per_metre)


def decode_depth(content: bytes, units_per_metre: float) -> DepthMap:
    if (array := read_array(content)) is not None:
        return depth_from_array(array, units_per_metre)
    with opened(content) as image:
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            raise BadFileError(f"is a JPEG, which is 8-bit and lossy, so not depth. {_WANTED}")
        upright = orientation_of(image) != UPRIGHT
        if image.mode in ("RGB", "RGBA") or (image.format, image.mode) in _READ_BY_OPENCV:
            # Pillow cuts three channels to 8 bits, and stretches a PGM to its header's maximum.
            # OpenCV also checks a PNG's CRCs, and lets other threads run throughout.
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
            values = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
            if values is not None and values.itemsize > 1:
                return depth_from_array(values, units_per_metre, upright)
            if holds_measurements(image):
                raise BadFileError("is truncated or damaged. Copy it again.")
        if not holds_measurements(image):
            kind = "8-bit" if image.mode in ("1", "L", "LA") else "colourised (it has colours)"
            raise BadFileError(f"is {kind}, so it is a picture of depth, not depth. {_WANTED}")
        ImageOps.exif_transpose(image, in_place=True)
        return depth_from_array(np.asarray(image), units_per_metre, upright)


def depth_from_array(
    array: NDArray[Any], units_per_metre: float, upright: bool = False
) -> DepthMap:
    """Zero, NaN, infinity, negatives and 65535 all become 0."""
    if array.ndim == 3 and 1 in (array.shape[0], array.shape[2]):
        array = array[..., 0] if array.shape[2] == 1 else array[0]
    if array.ndim == 3 and array.shape[2] in (3, 4) and _is_grey(array):
        array = array[..., 0]
    if array.ndim != 2:
        raise BadFileError(
            f"has the shape {array.shape}: it is colourised or a stack, not one map. {_WANTED}"
        )
    if array.dtype.kind not in "uif" or array.dtype.itemsize == 1:
        raise BadFileError(f"is 8-bit or not numbers ({array.dtype}), so not depth. {_WANTED}")
    check_size(*array.shape)
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        native = array.astype(np.uint16, copy=False)
        values: NDArray[Any] = cv2.threshold(native, NO_READING - 1, 0, cv2.THRESH_TOZERO_INV)[1]
    else:
        with np.errstate(over="ignore"):
            values = array.astype(np.float32)
        no_reading = (values == NO_READING) | (values == HALF_FLOAT_LIMIT)
        values[no_reading | ~(np.isfinite(values) & (values > 0))] = 0
    return DepthMap(values, units_per_metre, upright)


def _is_grey(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "uif" and all(
        np.array_equal(array[..., 0], array[..., other], equal_nan=True) for other in (1, 2)
    )


def registered(depth: DepthMap, colour_shape: tuple[int, int], orientation: int) -> DepthMap:
    """The depth map, turned with its colour image, once it is seen to show the same view."""
    fits = partial(same_aspect, colour_shape)
    turn, stored = TURNS[orientation], depth.values.shape
    if orientation != UPRIGHT and not depth.upright and fits(turn.shape(stored)):
        return DepthMap(turn.pixels(depth.values), depth.units_per_metre, upright=True)
    if fits(stored):
        return depth
    sizes = f"is {stored[1]}x{stored[0]}, and its colour image {colour_shape[1]}x{colour_shape[0]}"
    if fits(stored[::-1]):
        raise BadFileError(f"{sizes}: the depth is transposed or rotated. Save it the same way up.")
    raise BadFileError(f"{sizes}: the aspect ratios differ. Register the depth to the colour.")


def check_scale(median: float | None, units_per_metre: float, limits: tuple[float, float]) -> None:
    if median is not None and not limits[0] <= median <= limits[1]:
        raise AbsurdDepthError(
            f"has a median depth of {median:.4g} m at {units_per_metre:g} units per metre, which "
            f"is absurd for a room ({limits[0]:g} to {limits[1]:g} m). Check the depth unit: "
            f"--depth-unit is {_UNITS}.",
            median,
        )
