"""A folder for each class, with or without a folder for each split."""

from pathlib import Path

from depthscene.data.pairing import folded, match_files, scene_folders
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.splits import SPLIT_NAMES
from depthscene.errors import UserError


def recognises(path: Path) -> bool:
    return path.is_dir()


def listing(root: Path, choices: Choices) -> Listing:
    pairing = match_files(root)
    places = [scene_folders(rgb.relative_to(root)) for rgb, _ in pairing.pairs]
    if not any(places) and not pairing.problems:
        raise UserError(
            f"{root} has no class folders with images in them. Lay it out as CLASS/image.jpg or "
            "SPLIT/CLASS/image.jpg, or give a manifest."
        )
    split_level = _split_level(places)
    result = Listing([], pairing.problems)
    unknown_splits: dict[Path, None] = {}
    for (rgb, depth), place in zip(pairing.pairs, places, strict=True):
        if len(place) < (1 if split_level is None else 2):
            where = "class" if split_level is None else "split and class"
            result.problems.append(f"{rgb}: lies outside the {where} folders, so has no label.")
            continue
        folders, split = list(place), None
        if split_level is not None:
            split = SPLIT_NAMES.get(folded(folders.pop(split_level)))
            if split is None:
                unknown_splits[root.joinpath(*place[: split_level + 1])] = None
                continue
        # A folder inside a class is taken for one room or recording, which must not be parted.
        group = "/".join(folders[:2]) if len(folders) > 1 else None
        name = rgb.relative_to(root).as_posix()
        files = str(rgb), str(depth) if depth else None
        result.entries.append(Entry(name, folders[0], *files, split, group))
    result.mistakes = [
        f"{folder}: the split {folder.name!r} is unknown. Use train, val or test."
        for folder in unknown_splits
    ]
    return result


def _split_level(places: list[tuple[str, ...]]) -> int | None:
    """0 for SPLIT/CLASS, 1 for CLASS/SPLIT, None where there are no split folders."""
    for level in (0, 1):
        if any(len(place) > 1 and folded(place[level]) in SPLIT_NAMES for place in places):
            return level
    return None
