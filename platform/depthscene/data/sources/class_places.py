"""Which of the folders above a frame is its split, and which its class."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from depthscene.data.layout.file_tree import folded
from depthscene.data.sources.base import Listing
from depthscene.data.splits import splits_of_folders
from depthscene.errors import UserError

LAYOUT = "Lay it out as CLASS/image.jpg or SPLIT/CLASS/image.jpg, or give a manifest."
CLASS_WORDS = {"", "c", "class", "cls", "label", "category"}


class Place(NamedTuple):
    split: str | None
    folders: tuple[str, ...]
    """The rest: the class, then any room."""


def places_of(folders: dict[Path, tuple[str, ...]]) -> dict[Path, Place]:
    """Only the outermost level of split folders counts: deeper down, `test1` is a room."""
    distinct = set(folders.values())
    for level in range(max(map(len, distinct), default=0)):
        names = {each[level] for each in distinct if len(each) > level}
        splits = splits_of_folders(names)
        is_class = set(splits.values()) == {"train"} and names > set(splits)  # beside bus and plane
        if splits and not (is_class and all(len(each) <= level + 1 for each in distinct)):
            break
    else:
        return {rgb: Place(None, each) for rgb, each in folders.items()}

    def place(each: tuple[str, ...]) -> Place:
        if len(each) <= level or each[level] not in splits:
            return Place(None, each[level:] + each[:level])
        doubled = each[level + 1 : -1][:1] == each[level : level + 1]  # as archives unpack
        return Place(splits[each[level]], each[:level] + each[level + 1 + doubled :])

    return {rgb: place(each) for rgb, each in folders.items()}


def without_wrappers(root: Path, places: dict[Path, Place], result: Listing) -> dict[Path, Place]:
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
        places = {rgb: Place(place.split, place.folders[1:]) for rgb, place in places.items()}


def _question_classes(
    root: Path, inside: dict[str, set[str]], places: dict[Path, Place], result: Listing
) -> None:
    """Refuse where the outer folders look like parts of a download, and the inner ones classes."""
    holders = [name for name, children in inside.items() if children]
    loose = sum(len(place.folders) == 1 for place in places.values())
    shared = set.intersection(*inside.values()) if inside else set()
    repeated = len({*map(_unnumbered, shared)}) > 1
    stems = {*map(_unnumbered, inside)} - CLASS_WORDS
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


def is_numbered_take(name: str) -> bool:
    """As recordings are named, such as seq1, 71de12f9 or 41069021, and classes are not."""
    is_class = _unnumbered(folded(name)) in CLASS_WORDS and not re.search(r"\d{6}", name)
    return bool(re.search(r"\d", name)) and not is_class
