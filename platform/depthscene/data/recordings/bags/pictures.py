"""The pixels of sensor_msgs/Image and CompressedImage."""

import re
import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.depth import DepthMap, decode_depth, depth_from_array
from depthscene.data.decoding.files import BadFileError, check_size, holds_measurements, opened

DEPTH_TYPES = {"16uc1": "u2", "mono16": "u2", "16sc1": "i2", "32fc1": "f4", "64fc1": "f8"}
COLOUR_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    **dict.fromkeys(("bgr8", "8uc3"), (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("bgra8", "8uc4"), (4, cv2.COLOR_BGRA2RGB)),
    **dict.fromkeys(("mono8", "8uc1"), (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    **{
        f"bayer_{order.lower()}8": (1, getattr(cv2, f"COLOR_Bayer{order}2RGB"))
        for order in ("RGGB", "BGGR", "GBRG", "GRBG")
    },
}
"""Bytes in a pixel, and what makes RGB of them."""
DEPTH_HEADER = struct.Struct("<iff")
"""What compressedDepth puts before its PNG: a kind, and the two terms of its inverse depth."""


def encoding_of(image: Any) -> str:
    """In lower case. For a compressed image, the encoding that it had before."""
    if hasattr(image, "encoding"):
        return str(image.encoding).lower()
    stated = re.split(r"[;\s]", image.format.lower())[0]
    if stated in DEPTH_TYPES or stated in COLOUR_LAYOUTS:
        return str(stated)
    if "compresseddepth" in image.format.lower():
        return "16uc1"
    try:
        with opened(image.data.tobytes()) as file:
            measured = "32fc1" if file.mode == "F" else "16uc1"
            return measured if holds_measurements(file) else "mono8" if file.mode == "L" else "rgb8"
    except BadFileError:
        return str(stated)


def colour_of(image: Any) -> bytes | NDArray[Any]:
    if not hasattr(image, "encoding"):
        return bytes(image.data.tobytes())
    channels, conversion = COLOUR_LAYOUTS[_known(image, COLOUR_LAYOUTS)]
    pixels = _rows(image, channels).reshape(image.height, image.width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(image: Any, units_per_metre: float) -> DepthMap:
    if hasattr(image, "encoding"):
        kind = np.dtype("<>"[bool(image.is_bigendian)] + DEPTH_TYPES[_known(image, DEPTH_TYPES)])
        return depth_from_array(_rows(image, kind.itemsize).view(kind), units_per_metre)
    content, format = image.data.tobytes(), image.format.lower()
    if "compresseddepth" not in format or content.startswith(b"\x89PNG"):
        return decode_depth(content, units_per_metre)
    if "rvl" in format:
        raise BadFileError("is compressed as RVL, which cannot be read. Record it as PNG.")
    stored = decode_depth(content[DEPTH_HEADER.size :], units_per_metre)
    if encoding_of(image) != "32fc1":
        return stored
    _, scale, offset = DEPTH_HEADER.unpack_from(content)
    metres = np.where(stored.values > 0, scale / (stored.values - np.float32(offset) + 1e-30), 0)
    return depth_from_array(metres, units_per_metre)


def _known(image: Any, encodings: dict[str, Any]) -> str:
    if (encoding := encoding_of(image)) not in encodings:
        raise BadFileError(f"has the encoding {image.encoding}, and not {', '.join(encodings)}.")
    return encoding


def _rows(image: Any, pixel_bytes: int) -> NDArray[np.uint8]:
    """Without the padding that may end each row."""
    check_size(image.height, image.width)
    used = image.width * pixel_bytes
    step = image.step or used
    if step < used or len(image.data) < image.height * step:
        raise BadFileError(
            f"is truncated: {len(image.data):,} bytes in rows of {step:,} do not make "
            f"{image.width}x{image.height} pixels of {image.encoding}."
        )
    return np.ascontiguousarray(image.data[: image.height * step].reshape(-1, step)[:, :used])
