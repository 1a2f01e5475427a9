"""Sorts the files under a folder into colour images, depth maps and the rest."""

import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Literal

from PIL import Image

from depthscene.bucket_path import map_under
from depthscene.data.decoding.files import FORMATS, holds_measurements
from depthscene.data.layout.file_tree import (
    ARRAY_SUFFIXES,
    DEPTH_SUFFIXES,
    IMAGE_SUFFIXES,
)
from depthscene.data.layout.role_words import read_name
from depthscene.data.layout.sensor_roles import (
    with_arrays_as_depth,
    with_cameras_as_colour,
    with_stamped_companions,
)
from depthscene.data.layout.sorted_file import Role, SortedFile, View, scene_folders
from depthscene.data.layout.stamps import has_stamp
from depthscene.s3 import raise_if_outage

NOTE_SUFFIXES = {".txt", ".json", ".yaml", ".yml", ".xml", ".md", ".log", ".ini", ".db", ".py"}
"""Files that describe depth, even where they are named for it."""
ONLY_DEPTH_SUFFIXES = {".npy", ".pfm", ".exr"}


def sort_files(folder: Path, paths: list[Path]) -> list[SortedFile]:
    # A folder that holds every image, such as depth_data, does not say which of them are depth.
    images = [path.parent for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    wrappers = len(PurePath(os.path.commonpath(images or [Path()])).parts)
    files = _with_twins_as_depth(
        map_under(folder, lambda path: _by_itself(folder, path, wrappers), paths)
    )
    files = _with_companion_folders(folder, with_stamped_companions(with_cameras_as_colour(files)))
    colours = {file.view for file in files if file.role == "colour"}
    files = map_under(folder, lambda file: _among_frames(folder, file, colours), files)
    return with_arrays_as_depth(folder, files, colours)


def _by_itself(folder: Path, path: Path, wrappers: int) -> SortedFile:
    """By its name, its folders' names or, failing those, its having one 16-bit channel."""
    stem, suffix = read_name(path.stem), path.suffix.lower()
    names = [stem, *(n for n in map(read_name, path.parts[wrappers:-1]) if n.is_only_a_role)]
    named_depth = any(name.stream == "depth" for name in names)
    role: Role
    if suffix not in IMAGE_SUFFIXES:  # if it is depth, reading it will say what its format is
        role = "depth" if named_depth and suffix not in NOTE_SUFFIXES else "other"
    elif named_depth or _content(folder / path) == "measurements":
        role = "depth"
    else:
        role = "colour"
    rank = sum(name.rank for name in names if name.stream)
    return SortedFile(path, role, (scene_folders(path), stem.words()), rank, named_depth)


def _content(file: Path) -> Literal["measurements", "levels", "photograph"]:
    """`levels` is one channel of 8 bits or a palette, as masks have."""
    if file.suffix.lower() in ONLY_DEPTH_SUFFIXES:
        return "measurements"
    if file.suffix.lower() in DEPTH_SUFFIXES and file.is_file():
        try:
            with file.open("rb") as content, Image.open(content, formats=FORMATS) as image:
                if len(image.getbands()) == 1:
                    return "measurements" if holds_measurements(image) else "levels"
        except Exception as error:  # a damaged file is reported later, when it is decoded
            raise_if_outage(error)
    return "photograph"


def _with_twins_as_depth(files: list[SortedFile]) -> list[SortedFile]:
    """01.png beside 01.jpg is meant as depth even if it is 8-bit or damaged, and is reported."""
    images = [file.path for file in files if file.role != "other"]
    photos = {path.with_suffix("") for path in images if path.suffix.lower() not in DEPTH_SUFFIXES}
    lossless = (path for path in images if path.suffix.lower() in DEPTH_SUFFIXES)
    twins = {path for path in lossless if path.with_suffix("") in photos}
    if 2 * len(twins) <= len(photos):
        return files
    return [replace(file, role="depth") if file.path in twins else file for file in files]


def _with_companion_folders(root: Path, files: list[SortedFile]) -> list[SortedFile]:
    """A folder such as `masks` or `depth_vis` repeats the frames beside it, and is no scene.

    Its name alone would not do, since `normal` may be a class and `nyu_depth` a download.
    """
    colours = [file for file in files if file.role == "colour"]
    views, scenes = {file.view for file in colours}, Counter(file.view[0] for file in colours)
    beside_colour = {
        file.path.parts[:level]
        for file in colours
        for level, part in enumerate(file.path.parts[:-1])
        if read_name(part).is_only_a_role
    }
    suspects: dict[tuple[str, ...], list[tuple[int, View]]] = defaultdict(list)
    for place, file in enumerate(files):
        parts = file.path.parts
        for level, name in enumerate(map(read_name, parts[:-1])):
            telling = name.is_companion or name.stream == "depth" or parts[:level] in beside_colour
            has_streams = any(read_name(part).is_only_a_role for part in parts[level + 1 : -1])
            if telling and file.role != "other" and not (name.is_only_a_role or has_streams):
                scene = scene_folders(PurePath(*parts[:level], *parts[level + 1 :]))
                words = read_name(file.path.stem).words(companions=False)
                suspects[parts[: level + 1]].append((place, (scene, words)))

    files = list(files)
    for parts, members in suspects.items():
        name = read_name(parts[-1])
        repeats = sum(view in views for _, view in members)
        content = _content(root / files[members[0][0]].path)
        if content != "photograph" and name.is_companion:
            repeats = max(repeats, scenes[members[0][1][0]])
        # Each recording counts from 0, so photographs in a folder of another name are a room.
        is_room = content == "photograph" and not (name.is_companion or name.stream == "depth")
        if is_room or 2 * repeats < len(members):
            continue
        measured = content == "measurements"
        perhaps = "annotation" not in name.kinds and (measured or name.stream == "depth")
        is_depth = perhaps and measured and (name.stream == "depth" or name.is_aligned)
        for place, view in members:
            role: Role = "depth" if is_depth else "companion"
            files[place] = SortedFile(files[place].path, role, view, name.rank, perhaps)
    return files


def _among_frames(root: Path, file: SortedFile, colours: set[View]) -> SortedFile:
    """01_mask.png and 01_depth_vis.png belong to 01.jpg, and 01_d.png is its depth."""
    stem, (scene, words), suffix = read_name(file.path.stem), file.view, file.path.suffix.lower()
    if file.role == "other":
        meant = file.perhaps_depth or suffix in ARRAY_SUFFIXES
        return replace(file, perhaps_depth=meant and file.view in colours)
    starts = [stem.words(companions=False), *(words[:end] for end in range(1, len(words)))]
    follows = any(start != words and (scene, start) in colours for start in starts)
    if follows and file.role != "companion":
        grey = (
            words[-1].isalpha() and file.role == "colour" and _content(root / file.path) == "levels"
        )
        if stem.is_companion or grey:
            return replace(file, role="companion", perhaps_depth="annotation" not in stem.kinds)
    if file.role != "depth" or file.view in colours:
        return file
    if words[-1:] == ("d",):
        return replace(file, view=(scene, words[:-1]))
    if suffix in ARRAY_SUFFIXES and has_stamp(file.path):  # it may pair by time
        return file
    # Neither poses.npy nor depth_timestamps.csv has an image, and neither is a depth map.
    stray = suffix not in IMAGE_SUFFIXES or (suffix == ".npy" and not file.perhaps_depth)
    meant = file.perhaps_depth and suffix in ARRAY_SUFFIXES
    return replace(file, role="other", perhaps_depth=meant) if stray else file
