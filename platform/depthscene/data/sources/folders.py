"""A folder for each class, with or without folders for the splits and around the whole."""

import os
from dataclasses import replace
from pathlib import Path

from depthscene.data.layout.containers import BAG_HEADER, is_bag
from depthscene.data.layout.pairing import describe_ignored
from depthscene.data.layout.role_words import read_name
from depthscene.data.layout.sorted_file import scene_folders
from depthscene.data.sources import one_hot
from depthscene.data.sources.base import Choices, Listing
from depthscene.data.sources.captures import Capture, find_captures, is_recording_file
from depthscene.data.sources.class_places import (
    LAYOUT,
    Place,
    is_numbered_take,
    places_of,
    without_wrappers,
)
from depthscene.data.splits import splits_of_folders
from depthscene.errors import UserError

NO_CLASSES = "has no class folders with images in them"
RECORDING_AS_CLASS = (
    "A folder that is one recording was read as a class. If its class is the folder around it, "
    "give the folder above that as the source."
)


def recognises(path: Path) -> bool:
    return path.is_dir() or is_recording_file(path)


def listing(path: Path, choices: Choices) -> Listing:
    path = Path(os.path.normpath(path)) if path.name == ".." or path.parent.name == ".." else path
    if is_bag(path) and path.with_name(BAG_HEADER).is_file() and path.suffix != ".bag":
        path = path.parent  # the file is a part of the bag that this folder is
    result, root = Listing([]), path if path.is_dir() else path.parent
    found = find_captures(path, choices, result)
    found.captures = [_without_its_frames_folder(each, root) for each in found.captures]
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
    places = places_of({key: capture.folders for key, capture in captures.items()} | unread)
    if marks:
        places = {
            rgb: Place(place.split, tuple(marks[rgb]) if len(marks.get(rgb, ())) == 1 else ())
            for rgb, place in places.items()
        }
    elif found.captures and all(_is_a_take(each, choices) for each in found.captures):
        result.notices.append(f"Took the class {root.name!r} from the folder {root}.")
        places = {key: Place(None, (root.name, *place.folders)) for key, place in places.items()}
    elif not _is_one_class(captures, places):
        places = without_wrappers(root, places, result)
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
            result.entries += [
                replace(each.entry, label=folders[0], split=split) for each in stills
            ]
        else:
            # A folder inside a class is taken for one room or recording, which must not be parted.
            own = entry.name if entry.recording else None
            entry.group = "/".join(folders[:2]) if len(folders) > 1 else own
            entry.label, entry.split = folders[0], split
            result.entries.append(entry)
            result.notices += [RECORDING_AS_CLASS] * (is_folder and len(folders) == 1)
    result.unlisted_labels = {name for file in unread for name in places[file].folders[:1]}
    return result


def _without_its_frames_folder(capture: Capture, root: Path) -> Capture:
    """41069021/41069021_frames is one recording, and not a recording in a class."""
    outer, inner = ("", root.name, *capture.folders)[-2:]
    repeats = capture.is_folder and inner != outer and inner.endswith("frames")
    if repeats and capture.folders and read_name(inner).words() == read_name(outer).words():
        return capture._replace(folders=capture.folders[:-1])
    return capture


def _is_a_take(capture: Capture, choices: Choices) -> bool:
    """seq1/ directly in the source, which is then its class."""
    folders = capture.folders
    # In a lone source, lab1/ and lab2/ with numbered frames are its classes.
    recorded = capture.is_folder and (choices.several or not capture.stills)
    recorded = recorded and not splits_of_folders(folders)
    return recorded and len(folders) == 1 and is_numbered_take(folders[0])


def _is_one_class(captures: dict[Path, Capture], places: dict[Path, Place]) -> bool:
    """kitchen/seq1 and kitchen/seq2 are recordings of one class, and not two classes."""
    inner = {places[key].folders[1:2] for key in captures}
    numbered = len(inner) == 1 or all(is_numbered_take("".join(name)) for name in inner)
    return numbered and all(
        capture.entry.recording and len(places[key].folders) <= 1 + capture.is_folder
        for key, capture in captures.items()
    )


def _in_the_class_around(root: Path, captures: list[Capture], result: Listing) -> Listing:
    """Recordings with no folder between them and the source take the class of the nearest above."""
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
