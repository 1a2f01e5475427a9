"""A folder for each class, with or without folders for the splits and around the whole."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from depthscene.data.layout.file_roles import scene_folders
from depthscene.data.layout.file_tree import folded
from depthscene.data.layout.pairing import describe_ignored
from depthscene.data.sources import one_hot
from depthscene.data.sources.base import Choices, Listing
from depthscene.data.sources.captures import Capture, find_captures, is_recording_file
from depthscene.data.splits import splits_of_folders
from depthscene.errors import UserError

LAYOUT = "Lay it out as CLASS/image.jpg or SPLIT/CLASS/image.jpg, or give a manifest."
NO_CLASSES = "has no class folders with images in them"
RECORDING_AS_CLASS = (
    "A folder that is one recording was read as a class. If its class is the folder around it, "
    "give the folder above that as the source."
)


class _Place(NamedTuple):
    split: str | None
    folders: tuple[str, ...]
    """The rest: the class, then any room."""


def recognises(path: Path) -> bool:
    return path.is_dir() or is_recording_file(path)


def listing(path: Path, choices: Choices) -> Listing:
    result, root = Listing([]), path if path.is_dir() else path.parent
    found = find_captures(path, choices, result)
    captures = {root / each.entry.name: each for each in found.captures if not each.entry.recording}
    # One folder may hold several recordings, whose entries then share its name.
    recordings = (each for each in found.captures if each.entry.recording)
    captures |= {root / each.entry.name / str(n): each for n, each in enumerate(recordings)}
    tables = [file for file in found.ignored if file.name == one_hot.FILE]
    marks = {k: v for t in tables for k, v in one_hot.read_labels(t, result.notices.append).items()}
    result.notices += describe_ignored(
        file.relative_to(root) for file in found.ignored if file not in tables
    )
    unread = {file: scene_folders(file.relative_to(root)) for file in found.unread}
    places = _places({key: capture.folders for key, capture in captures.items()} | unread)
    if marks:
        places = {
            rgb: _Place(place.split, tuple(marks[rgb]) if len(marks.get(rgb, ())) == 1 else ())
            for rgb, place in places.items()
        }
    elif not _is_one_class(captures, places):
        places = _without_wrappers(root, places, result)
    if not any(place.folders or place.split for place in places.values()):
        return _in_the_class_around(root, found.captures, result)
    if not any(place.folders for place in places.values()) and not result.problems:
        splits = ", ".join(sorted({place.split for place in places.values() if place.split}))
        raise UserError(f"{root} {NO_CLASSES}, only folders for the splits ({splits}). {LAYOUT}")

    has_splits = any(place.split for place in places.values())
    for key, (_, entry, is_folder, stills) in captures.items():
        split, folders = places[key]
        if not folders:
            cause = f"has not exactly one class in {one_hot.FILE}"
            cause = cause if marks else "lies outside the class folders"
            result.problems.append(f"{entry.rgb}: {cause}, so has no label.")
        elif has_splits and not split:
            result.mistakes.append(
                f"{root / Path(entry.name).parts[0]}: the split {folders[0]!r} is unknown, or this "
                "class lies beside the split folders. Use train, val or test."
            )
        elif stills and len(folders) == 1 and not choices.every:
            # A class's own numbered images may come from many rooms.
            result.entries += [replace(each.entry, label=folders[0], split=split) for each in stills]
        else:
            # A folder inside a class is taken for one room or recording, which must not be parted.
            own = entry.name if entry.recording else None
            entry.group = "/".join(folders[:2]) if len(folders) > 1 else own
            entry.label, entry.split = folders[0], split
            result.entries.append(entry)
            result.notices += [RECORDING_AS_CLASS] * (is_folder and len(folders) == 1)
    result.unlisted_labels = {name for file in unread for name in places[file].folders[:1]}
    return result


def _is_one_class(captures: dict[Path, Capture], places: dict[Path, _Place]) -> bool:
    """kitchen/seq1 and kitchen/seq2 are recordings of one class, and not two classes."""
    inner = {places[key].folders[1:2] for key in captures}
    numbered = len(inner) == 1 or all(re.search(r"\d", "".join(name)) for name in inner)
    return numbered and all(
        capture.entry.recording and len(places[key].folders) <= 1 + capture.is_folder
        for key, capture in captures.items()
    )


def _in_the_class_around(root: Path, captures: list[Capture], result: Listing) -> Listing:
    """Recordings with no folder between them and the source take the class of the nearest above."""
    root = Path(os.path.normpath(root)) if ".." in root.parts else root
    for _, entry, is_folder, _ in captures:
        if not entry.recording:
            raise UserError(f"{root} {NO_CLASSES}. {LAYOUT}")
        around = root.parent if is_folder or entry.name == "." else root
        entry.name = (root / entry.name).relative_to(around.parent).as_posix()
        entry.label = around.name
        entry.group = f"{around.name}/{root.name}" if around != root else entry.name
        result.entries.append(entry)
        result.notices.append(f"Took the class {around.name!r} from the folder {around}.")
    if not (captures or result.problems or result.broken or result.mistakes):
        raise UserError(f"{root} {NO_CLASSES}. {LAYOUT}")
    return result


def _places(folders: dict[Path, tuple[str, ...]]) -> dict[Path, _Place]:
    """Only the outermost level of split folders counts: deeper down, `test1` is a room."""
    distinct = set(folders.values())
    for level in range(max(map(len, distinct), default=0)):
        names = {each[level] for each in distinct if len(each) > level}
        splits = splits_of_folders(names)
        is_class = set(splits.values()) == {"train"} and names > set(splits)  # beside bus and plane
        if splits and not (is_class and all(len(each) <= level + 1 for each in distinct)):
            break
    else:
        return {rgb: _Place(None, each) for rgb, each in folders.items()}

    def place(each: tuple[str, ...]) -> _Place:
        if len(each) <= level or each[level] not in splits:
            return _Place(None, each[level:] + each[:level])
        doubled = each[level + 1 : -1][:1] == each[level : level + 1]  # as archives unpack
        return _Place(splits[each[level]], each[:level] + each[level + 1 + doubled :])

    return {rgb: place(each) for rgb, each in folders.items()}


def _without_wrappers(
    root: Path, places: dict[Path, _Place], result: Listing
) -> dict[Path, _Place]:
    """A folder that holds every class is not itself a class."""
    while True:
        inside: dict[str, set[str]] = defaultdict(set)
        for place in places.values():
            if place.folders:
                inside[folded(place.folders[0])].update(map(folded, place.folders[1:2]))
        if len(inside) != 1:
            _question_classes(root, inside, places, result)
            return places
        [(name, children)] = inside.items()
        if not children or {_unnumbered(child) for child in children} == {
            _unnumbered(name)
        }:  # hall/hall_01
            return places
        wrapper = next(place.folders[0] for place in places.values() if place.folders)
        result.notices.append(f"Read the folders inside {wrapper!r} as the classes.")
        places = {rgb: _Place(place.split, place.folders[1:]) for rgb, place in places.items()}


def _question_classes(
    root: Path, inside: dict[str, set[str]], places: dict[Path, _Place], result: Listing
) -> None:
    """Refuse where the outer folders look like parts of a download, and the inner ones classes."""
    holders = [name for name, children in inside.items() if children]
    loose = sum(len(place.folders) == 1 for place in places.values())
    shared = set.intersection(*inside.values()) if inside else set()
    repeated = len({*map(_unnumbered, shared)}) > 1
    stems = {*map(_unnumbered, inside)} - {"", "c", "class", "cls", "label", "category"}
    parts = repeated and len(stems) == 1
    wrapper = (
        len(holders) == 1 and len(inside[holders[0]]) > 1 and loose <= max(2, len(places) / 50)
    )
    if parts or wrapper:
        raise UserError(
            f"{root}: {holders[0]} holds {', '.join(sorted(inside[holders[0]])[:3])}, so it is "
            f"unclear which are the classes. {LAYOUT}"
        )
    if repeated:
        result.notices.append(
            f"Read {', '.join(sorted(inside)[:3])} as classes, and {', '.join(sorted(shared)[:3])} "
            "as rooms in each. If it is the other way round, give a manifest."
        )


def _unnumbered(name: str) -> str:
    return re.sub(r"[\d\W_]", "", name)
