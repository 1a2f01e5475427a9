"""Roles that cameras' own tools give to files, which a file's name alone does not show."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from depthscene.data.decoding.depth import read_depth_file
from depthscene.data.decoding.files import BadFileError
from depthscene.data.layout.role_words import read_name
from depthscene.data.layout.sorted_file import SortedFile, View, telling_folders
from depthscene.data.layout.stamps import has_stamp

LEAST_SIDE = 8
"""Of a depth map. A pose or a list of boxes has fewer columns."""


def with_cameras_as_colour(files: list[SortedFile]) -> list[SortedFile]:
    """A `depth` folder's colour may lie beside it under a camera's name: cam0, or lowres_wide."""
    scenes = {file.view[0] for file in files if file.role == "colour"}
    lone: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for file in files:
        if file.role == "depth" and file.view[0] not in scenes and file.rank >= 0:
            lone[file.view[0]].add("".join(telling_folders(file.path)[-1:]))
    cameras: dict[tuple[str, ...], list[str]] = defaultdict(list)
    with_depth = {file.view[0] for file in files if file.role == "depth"}
    for scene in sorted(scenes - with_depth):
        if scene and scene[:-1] in lone and not read_name(scene[-1]).is_companion:
            cameras[scene[:-1]].append(scene[-1])
    chosen = {}
    for scene, names in cameras.items():
        words = {text for folder in lone[scene] for text, _ in read_name(folder).tokens}
        alike = [name for name in names if words & {text for text, _ in read_name(name).tokens}]
        if len(alike or names) == 1 and all(read_name(name).is_only_a_role for name in lone[scene]):
            chosen[scene] = (alike or names)[0]

    def placed(file: SortedFile) -> SortedFile:
        scene, words = file.view
        if file.role != "colour" or not scene or scene[:-1] not in chosen or scene in with_depth:
            return file
        if scene[-1] == chosen[scene[:-1]]:
            return replace(file, view=(scene[:-1], words))
        return replace(file, role="companion")

    return list(map(placed, files)) if chosen else files


def with_arrays_as_depth(
    root: Path, files: list[SortedFile], colours: set[View]
) -> list[SortedFile]:
    """01.npz beside 01.jpg is depth if it holds a map. 01.png beside 01.raw may be a picture."""
    depths = {file.view for file in files if file.role == "depth"}
    saved = {(f.view[0], f.path.stem, f.path.suffix): f.path for f in files if f.role == "depth"}
    verdicts: dict[tuple[Path, str], bool] = {}

    def is_depth(path: Path) -> bool:
        """Judged by the first such file in its folder."""
        if (kind := (path.parent, path.suffix)) not in verdicts:
            verdicts[kind] = False
            with suppress(BadFileError):
                verdicts[kind] = min(read_depth_file(root / path, 1).values.shape) >= LEAST_SIDE
        return verdicts[kind]

    def settled(file: SortedFile) -> SortedFile:
        path = file.path
        if (
            file.role == "other"
            and file.perhaps_depth
            and file.view in colours
            and file.view not in depths
        ):
            return replace(file, role="depth") if is_depth(path) else file
        raw, png = (saved.get((file.view[0], path.stem, each)) for each in (".raw", ".png"))
        if not raw or file.role != "depth":
            return file
        spare = png and is_depth(png) if path == raw else not is_depth(path)
        return replace(file, role="companion") if spare else file

    return list(map(settled, files))


def with_stamped_companions(files: list[SortedFile]) -> list[SortedFile]:
    """Infrared and previews with timestamps of their own repeat no frame's name."""
    stamped = [file for file in files if file.role != "other" and has_stamp(file.path)]
    named = {file.path for file in stamped if read_name(file.path.stem).is_companion}
    foldered = {file.path for file in stamped if read_name(file.path.parent.name).is_companion}
    either = named | foldered
    scenes = {f.view[0] for f in stamped if f.role == "colour" and f.path not in either}
    spare = {
        file.path
        for file in stamped
        if (file.path in named and file.view[0] in scenes)
        or (file.path in foldered and file.view[0] and file.view[0][:-1] in scenes)
    }
    return [replace(file, role="companion") if file.path in spare else file for file in files]
