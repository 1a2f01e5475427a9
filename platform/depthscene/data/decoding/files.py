"""Opens one image file of any kind, with the checks that colour and depth share."""

import io
import os
import re
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, UnidentifiedImageError

from depthscene.errors import UserError, missing_extra, without_secrets
from depthscene.s3 import raise_if_outage

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 1 << 30
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "PPM", "AVIF")
UPRIGHT = 1
HEIC = rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)"
UNREAD_FORMATS = {
    rb"PK\x03\x04": "a ZIP archive, such as NumPy's .npz",
    rb"\x89HDF": "an HDF5 file",
    rb"MATLAB": "a MATLAB file",
    rb"v/1\x01": "an OpenEXR image",
    rb"....ftyp|RIFF....AVI |\x1aE\xdf\xa3": "a video",
    rb"#ROSBAG|\x89MCAP|SQLite format": "a recording or database",
    rb"PF\s": "a three-channel PFM image",
    rb"II[*+]\0|MM\0[*+]": "a TIFF of 64-bit or three-channel floats, or one that was cut short",
    rb"ply\s|# \.PCD": "a point cloud",
    rb"\x80[\x02-\x05]\x95": "a Python pickle",
    rb"(\xef\xbb\xbf)?[\t-\r -~]+\Z": "text, such as CSV",
}
"""By how a file begins. These are sound, and must not be called damaged."""
READ_FORMATS = rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|P[1-6f]\s|" + HEIC

File = str | os.PathLike[str] | bytes
"""A path, or a file's content."""

# MAX_PIXELS is the limit here, and it is checked before any pixel is decoded.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class BadFileError(UserError):
    """A fault in one file. Its cause is worded to follow the file's name."""


@contextmanager
def naming(file: File | None, stand_in: str) -> Iterator[None]:
    """Put the file's path, or `stand_in` where it has none, before any fault found inside."""
    try:
        yield
    except BadFileError as error:
        name = os.fspath(file) if isinstance(file, str | os.PathLike) else stand_in
        error.args = (without_secrets(f"{name}: {error}"),)
        raise


def read_content(file: File, limit: int = MAX_FILE_BYTES) -> bytes:
    if not isinstance(file, bytes):
        try:
            path = file if isinstance(file, Path) else Path(file)
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise BadFileError("is not a file.")
            if status.st_size > limit:
                raise BadFileError(f"is larger than the limit of {limit >> 20:,} MiB.")
            file = path.read_bytes()
        except FileNotFoundError:
            raise BadFileError("is missing: there is no such file.") from None
        except (OSError, ValueError) as error:
            raise_if_outage(error)
            raise BadFileError(f"cannot be read: {error}.") from None
    if not file:
        raise BadFileError("is empty (0 bytes). Copy it again.")
    return file


def media_library(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise missing_extra(purpose, "media") from None


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise BadFileError(
            f"is {width}x{height}, past the limit of {MAX_PIXELS:,} pixels. Scale it down."
        )
    if height * width == 0:
        raise BadFileError("has no pixels.")


@contextmanager
def opened(content: bytes) -> Iterator[Image.Image]:
    """The image, known by its content and not yet decoded. Decode it inside the block."""
    formats: tuple[str, ...] = FORMATS
    if re.match(HEIC, content, re.DOTALL):
        media_library("pillow_heif", "A HEIC image").register_heif_opener()
        formats += ("HEIF",)
    try:
        image = Image.open(io.BytesIO(content), formats=formats)
        check_size(image.height, image.width)
        yield image
    except Image.DecompressionBombError:
        raise BadFileError(f"is past the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise BadFileError(_what_it_is(content[:256])) from None
    except (UserError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise BadFileError(f"is truncated or damaged ({error}). Copy it again.") from None


def _what_it_is(start: bytes) -> str:
    if re.match(READ_FORMATS, start, re.DOTALL):
        return "is truncated or damaged in its header. Copy it again."
    kinds = (kind for mark, kind in UNREAD_FORMATS.items() if re.match(mark, start, re.DOTALL))
    return (
        f"is {next(kinds, 'raw values with no header, or an unknown format')}, and not an image "
        "that can be read. Save colour as PNG or JPEG, and depth as 16-bit PNG, NumPy, HDF5, "
        "EXR, or one channel of float32 in a TIFF or PFM."
    )


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8."""
    # The PNG plugin's own method would decode every pixel, to look for a tag after them.
    tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, UPRIGHT)
    return int(tag) if tag in range(1, 9) else UPRIGHT


def holds_measurements(image: Image.Image) -> bool:
    """Whether it has one channel of 16 bits or more, as depth does and photographs do not."""
    return image.mode.startswith(("I", "F"))
