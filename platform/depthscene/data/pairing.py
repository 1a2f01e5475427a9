"""Finds the images under a folder, and which depth file belongs to which."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from PIL import Image

from depthscene.data.files import FORMATS, holds_measurements
from depthscene.errors import UserError

MAX_FRAMES = 1_000_000
DEPTH_SUFFIXES = {".png", ".tif", ".tiff", ".pgm", ".npy"}
# HEIC and EXR cannot be read. They are listed so that they are reported, not passed over.
IMAGE_SUFFIXES = DEPTH_SUFFIXES | {".jpg", ".jpeg", ".jpe", ".jfif", ".gif", ".webp", ".bmp"}
IMAGE_SUFFIXES |= {".ppm", ".avif", ".heic", ".heif", ".exr"}

_DEPTH = r"depths?(?:[ _-]?(?:maps?|images?))?"
_COLOUR = r"(?:rgbs?|colou?rs?)(?:[ _-]?images?)?|images?|imgs?"
_DEPTH_FOLDER = re.compile(_DEPTH, re.IGNORECASE)
_ROLE_FOLDER = re.compile(f"{_DEPTH}|{_COLOUR}", re.IGNORECASE)
_DEPTH_WORD = re.compile(f"(?<![a-z])(?:{_DEPTH})(?![a-z])")
_ROLE_WORD = re.compile(f"(?<![a-z])(?:{_DEPTH}|{_COLOUR})(?![a-z])")


@dataclass(frozen=True)
class Pairing:
    pairs: list[tuple[Path, Path | None]]
    problems: list[str]
    """One line for each file that has no partner, or more than one."""


def folded(name: str) -> str:
    """What is left of a name once case, outer spaces and the encoding of accents are set aside."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def image_files(folder: Path) -> list[Path]:
    """Every image and depth file at any level, in order, relative to the folder."""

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
            elif PurePath(name).suffix.lower() in IMAGE_SUFFIXES:
                yield relative / name

    files = []
    try:
        for file in walk(Path(), frozenset()):
            files.append(file)
            if len(files) > 2 * MAX_FRAMES:
                raise UserError(f"{folder} holds more than the limit of {MAX_FRAMES:,} frames.")
    except OSError as error:
        raise UserError(f"{error.filename} cannot be listed: {error.strerror}.") from None
    return files


def scene_folders(file: PurePath) -> tuple[str, ...]:
    """A file's folders, less those such as `rgb` and `depth` that only say what kind it is."""
    return tuple(part for part in file.parts[:-1] if not _ROLE_FOLDER.fullmatch(part))


def _is_named_depth(file: Path) -> bool:
    in_depth_folder = any(map(_DEPTH_FOLDER.fullmatch, file.parts[:-1]))
    return in_depth_folder or bool(_DEPTH_WORD.search(file.stem.lower()))


def is_depth_file(folder: Path, file: Path) -> bool:
    """By its name, its folders' names or, failing those, its having one 16-bit channel."""
    suffix = file.suffix.lower()
    if suffix == ".npy" or _is_named_depth(file):
        return True
    if suffix in DEPTH_SUFFIXES and (folder / file).is_file():
        # A damaged file is reported later, when it is decoded.
        with suppress(Exception), Image.open(folder / file, formats=FORMATS) as image:
            return holds_measurements(image)
    return False


def _depth_files(folder: Path, files: list[Path]) -> set[Path]:
    depths = {file for file in files if is_depth_file(folder, file)}
    # 01.png beside 01.jpg is meant as depth even if it is 8-bit or damaged, and must be reported.
    photos = {file.with_suffix("") for file in files if file.suffix.lower() not in DEPTH_SUFFIXES}
    lossless = (file for file in files if file.suffix.lower() in DEPTH_SUFFIXES)
    twins = {file for file in lossless if file.with_suffix("") in photos}
    return depths | twins if 2 * len(twins) > len(photos) else depths


def _view(file: Path) -> tuple[str, ...]:
    """What a colour file's name and its depth file's have in common."""
    words = re.findall(r"[^\s._-]+", _ROLE_WORD.sub(" ", folded(file.stem)))
    return ("/".join(scene_folders(file)), *words)


def match_files(rgb_folder: Path, depth_folder: Path | None = None) -> Pairing:
    """Pair the files of two folders, or of one that holds both kinds or only colour."""
    files = image_files(rgb_folder)
    beside = _depth_files(rgb_folder, files)
    colours = [file for file in files if file not in beside]
    if depth_folder is None or depth_folder.resolve() == rgb_folder.resolve():
        depth_folder, depths = rgb_folder, sorted(beside)
    elif not (depths := image_files(depth_folder)):
        raise UserError(f"{depth_folder} holds no depth files (PNG, TIFF or .npy).")

    views: dict[tuple[str, ...], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for file in colours:
        views[_view(file)][0].append(rgb_folder / file)
    for file in depths:
        view = _view(file)
        if view not in views and view[1:][-1:] == ("d",):
            view = view[:-1]
        # An array such as poses.npy, which neither says it is depth nor has an image, is a stray.
        if view in views or file.suffix.lower() != ".npy" or _is_named_depth(file):
            views[view][1].append(depth_folder / file)
    if depth_folder == rgb_folder and not any(depth for _, depth in views.values()):
        return Pairing([(rgb_folder / file, None) for file in colours], [])

    pairing = Pairing([], [])
    for colour, depth in views.values():
        if len(colour) == len(depth) == 1:
            pairing.pairs.append((colour[0], depth[0]))
        elif not depth:
            pairing.problems.extend(f"{file}: its depth file is missing." for file in colour)
        elif not colour:
            pairing.problems.extend(f"{file}: its colour image is missing." for file in depth)
        else:
            names = ", ".join(map(str, colour + depth))
            pairing.problems.append(f"{names}: these share a name, so the pair is ambiguous.")
    return pairing


def pair_files(
    rgb_folder: Path, depth_folder: Path | None = None
) -> list[tuple[Path, Path | None]]:
    """As `match_files`, but any file without its one partner is an error."""
    pairing = match_files(rgb_folder, depth_folder)
    if pairing.problems:
        heading = "Colour and depth files pair by name, as 01.jpg and 01_depth.png. These do not:"
        raise UserError("\n  ".join([heading, *pairing.problems]))
    if not pairing.pairs:
        raise UserError(f"{rgb_folder} holds no images.")
    return pairing.pairs
