"""Decodes colour images, whatever their format and mode, into upright 8-bit RGB."""

import hashlib
import io
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin

from depthscene.data.decoding.camera import TURNS
from depthscene.data.decoding.files import (
    UPRIGHT,
    BadFileError,
    holds_measurements,
    opened,
    orientation_of,
)

PREVIEW_SIDE = 56


@dataclass(frozen=True)
class ColourFacts:
    shape: tuple[int, int]
    """Height and width, upright."""
    orientation: int
    digest: bytes
    """Of the file for a JPEG, else of the pixels: lossless copies of one image agree."""
    preview: NDArray[np.uint8]
    """The upright RGB pixels, perhaps at a smaller size."""

    @property
    def stored_shape(self) -> tuple[int, int]:
        return TURNS[self.orientation].shape(self.shape)


def decode_colour(content: bytes) -> tuple[NDArray[np.uint8], int]:
    """The upright pixels, and the EXIF orientation that was applied."""
    with opened(content) as image:
        if holds_measurements(image):
            raise BadFileError(
                "has one channel of 16 bits or more, like a depth map, where a colour image "
                "is expected. Check that colour and depth are not swapped."
            )
        if image.format == "PNG":
            image.load()  # its orientation may follow its pixels
        orientation = orientation_of(image)
        if image.format == "HEIF":  # its decoder turns the pixels, and resets the tag
            orientation = image.info.get("original_orientation") or orientation
        if isinstance(image, JpegImagePlugin.JpegImageFile) and image.mode == "RGB":
            # The same pixels in half the time. Where OpenCV fails, Pillow goes on to say why.
            flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
            if (pixels := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is not None:
                return np.ascontiguousarray(TURNS[orientation].pixels(pixels)), orientation
        ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data:
            image = image.convert("RGBA")
        return np.array(image if image.mode == "RGB" else image.convert("RGB")), orientation


def examine_colour(content: bytes | NDArray[np.uint8], orientation: int = UPRIGHT) -> ColourFacts:
    """Find every fault that decoding would, at less cost. `orientation` is for RGB pixels."""
    if not isinstance(content, bytes):
        return _of_pixels(np.ascontiguousarray(TURNS[orientation].pixels(content)), orientation)
    with opened(content) as image:
        if isinstance(image, JpegImagePlugin.JpegImageFile):
            orientation = orientation_of(image)
            shape = TURNS[orientation].shape((image.height, image.width))
            # At an eighth of the size libjpeg still reads every block, but skips the inverse DCT.
            image.draft("RGB", (PREVIEW_SIDE, PREVIEW_SIDE))
            preview = TURNS[orientation].pixels(np.asarray(image.convert("RGB")))
            return ColourFacts(shape, orientation, hashlib.sha256(content).digest(), preview)
    return _of_pixels(*decode_colour(content))


def _of_pixels(pixels: NDArray[np.uint8], orientation: int) -> ColourFacts:
    return ColourFacts(pixels.shape[:2], orientation, hashlib.sha256(pixels.data).digest(), pixels)


def undeflated_png(pixels: NDArray[np.uint8]) -> bytes:
    """Filtered, and left for a shard to compress: zstd takes a fraction of deflate's time."""
    options = (cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP)
    return bytes(cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1])


def encode_png(pixels: NDArray[np.uint8], text: dict[str, str] | None = None) -> bytes:
    buffer, chunks = io.BytesIO(), PngImagePlugin.PngInfo()
    for key, value in (text or {}).items():
        chunks.add_text(key, value)
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1, pnginfo=chunks)
    return buffer.getvalue()
