"""Lists the files under a folder."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from depthscene.bucket_path import BucketPath
from depthscene.errors import UserError

MAX_FRAMES = 1_000_000
MAX_FILES = 4 * MAX_FRAMES
DEPTH_SUFFIXES = {".png", ".tif", ".tiff", ".pgm", ".pfm", ".npy"}
ARRAY_SUFFIXES = DEPTH_SUFFIXES | {".exr", ".raw", ".bin", ".npz", ".h5", ".hdf5", ".mat"}
IMAGE_SUFFIXES = DEPTH_SUFFIXES | {".jpg", ".jpeg", ".jpe", ".jfif", ".gif", ".webp", ".bmp"}
IMAGE_SUFFIXES |= {".ppm", ".avif", ".heic", ".heif", ".exr"}


def folded(name: str) -> str:
    """What is left of a name once case, outer spaces and the encoding of accents are set aside."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def all_files(folder: Path) -> list[Path]:
    """Every file that is not hidden, at any level, in order, relative to the folder."""

    def walk(relative: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        real = (folder / relative).resolve()
        if real in ancestors:  # a link back up the tree
            return
        with os.scandir(real) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing)
        for name, is_folder in entries:
            if is_hidden(name):
                continue
            if is_folder:
                yield from walk(relative / name, ancestors | {real})
            else:
                yield relative / name

    def keys(bucket: BucketPath) -> Iterator[Path]:
        return (
            file for file in sorted(bucket.files_within()) if not any(map(is_hidden, file.parts))
        )

    found = keys(folder) if isinstance(folder, BucketPath) else walk(Path(), frozenset())
    files = []
    try:
        for file in found:
            files.append(file)
            if len(files) > MAX_FILES:
                raise UserError(f"{folder} holds more than the limit of {MAX_FILES:,} files.")
    except OSError as error:
        raise UserError(f"{error.filename} cannot be listed: {error.strerror}.") from None
    return files


def image_files(folder: Path) -> list[Path]:
    return [file for file in all_files(folder) if file.suffix.lower() in IMAGE_SUFFIXES]
