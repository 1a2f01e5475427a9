"""Depth with no header, as RealSense Viewer and rs-convert save it beside a metadata file."""

import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.camera_files import fields_of
from depthscene.data.decoding.files import BadFileError, opened, read_content

ASPECTS = ((3, 4), (9, 16), (30, 53))
"""Of RealSense's depth modes. No number of pixels fits two of them."""


def read_raw(file: Path) -> NDArray[np.uint16]:
    content, shape = read_content(file), None
    stems = (f"{file.stem}_metadata", re.sub(r"_[\d.]+$", r"_metadata\g<0>", file.stem), file.stem)
    notes = (file.with_name(stem + kind) for stem in stems for kind in (".csv", ".txt", ".json"))
    if note := next((note for note in notes if note.is_file()), None):
        shape = fields_of(read_content(note)).shape
        if shape is None and note.stem != file.stem:  # rs-convert's metadata has no size
            shape = _shape_of_preview(file) or _usual_shape(len(content) // 2)
    if shape is None:
        raise BadFileError(
            f"is raw values with no header, and no {file.stem}_metadata.csv beside it gives its "
            "size. Keep that file with it, or save the depth as 16-bit PNG."
        )
    if len(content) != 2 * math.prod(shape):
        raise BadFileError(
            f"has {len(content):,} bytes, and not the {2 * math.prod(shape):,} of 16-bit depth at "
            f"{shape[1]}x{shape[0]}. Copy it again."
        )
    return np.frombuffer(content, "<u2").reshape(shape)


def _shape_of_preview(file: Path) -> tuple[int, int] | None:
    if not (preview := file.with_suffix(".png")).is_file():
        return None
    with opened(read_content(preview)) as image:
        return image.height, image.width


def _usual_shape(pixels: int) -> tuple[int, int] | None:
    for height, width in ASPECTS:
        scale = math.isqrt(pixels // (height * width))
        if scale * scale * height * width == pixels:
            return scale * height, scale * width
    return None
