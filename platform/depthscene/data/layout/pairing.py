"""Finds which depth file belongs to which colour image, and says what is left over."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from depthscene.data.decoding.files import BadFileError, naming
from depthscene.data.layout.file_roles import sort_files
from depthscene.data.layout.file_tree import ARRAY_SUFFIXES, IMAGE_SUFFIXES, all_files
from depthscene.data.layout.role_words import read_name
from depthscene.data.layout.sequences import Scene, Timed, lack_of_partner, timed_sequences
from depthscene.data.layout.sorted_file import SortedFile, View
from depthscene.data.layout.stamps import has_stamp, listed_stamps
from depthscene.errors import UserError

log = logging.getLogger(__name__)


@dataclass
class Pairing:
    pairs: list[tuple[Path, Path | None]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """One line for each file that has no partner, or more than one."""
    unpaired: list[Path] = field(default_factory=list)
    """The colour images among those."""
    mistakes: list[str] = field(default_factory=list)
    """Signs that the pairs which were found may be wrong too."""
    ignored: list[Path] = field(default_factory=list)
    ignored_depth: list[Path] = field(default_factory=list)
    """Those of `ignored` that the user may have meant as depth."""
    timed: list[Timed] = field(default_factory=list)
    """The recordings among `pairs` whose files carry timestamps."""
    scenes: dict[Path, Scene] = field(default_factory=dict)
    """The folders that name each colour image's class and room."""


def match_files(
    rgb_folder: Path, depth_folder: Path | None = None, among: list[Path] | None = None
) -> Pairing:
    """Pair the files of two folders, or of one that holds both kinds or only colour.

    `among` limits the first folder to some of its files, which are relative to it.
    """
    files = _under(rgb_folder, among)
    if depth_folder is not None and depth_folder.resolve() != rgb_folder.resolve():
        given = [_as_depth(file) for file in _under(depth_folder)]
        if not any(file.role == "depth" for file in given):
            raise UserError(f"{depth_folder} holds no depth files (PNG, TIFF, PFM or .npy).")
        files = [file for file in files if file.role != "depth"] + given
    depths = _best_ranked([file for file in files if file.role == "depth"], aligned=True)
    # Colour that is aligned to depth goes with depth that is not aligned to colour.
    to_colour = any(file.rank > 0 for file in depths)
    colours = [file for file in files if file.role == "colour"]
    colours = _best_ranked(colours, aligned=not to_colour) if depths else colours

    lists = listed_stamps(file.path for file in files if file.role == "other")
    listed = {file: stamp for stamps in lists.values() for file, stamp in stamps.items()}
    timed = list(timed_sequences(colours, depths, listed))
    by_time = {file for each in timed for file in (*each.colours, *each.depths)}
    with_lists = {file.view[0] for file in colours if file.path in by_time and file.path in listed}
    named = [
        [file for file in side if file.path not in by_time and file.view[0] not in with_lists]
        for side in (colours, depths)
    ]
    pairing = _paired(*named) if depths else Pairing([(file.path, None) for file in named[0]])
    pairing.scenes = {file.path: file.view[0] for file in colours}
    for each in timed:
        try:
            with naming(next(iter(each.colours)).parent, ""):
                each.pair()
        except BadFileError as fault:
            pairing.mistakes.append(str(fault))
        else:
            pairing.timed.append(each)
            pairing.pairs += each.pairs
    present = {file.path for file in files}
    pairing.problems += [
        f"{f}: is listed, but missing." for f in listed if f not in present and by_time
    ]
    used = {
        *by_time,
        *(file.path for side in named for file in side),
        *(lists if with_lists else ()),
    }
    pairing.ignored = [file.path for file in files if file.path not in used]
    pairing.ignored_depth = [f.path for f in files if f.perhaps_depth and f.path not in used]
    return pairing


def pair_files(
    rgb_folder: Path, depth_folder: Path | None = None
) -> list[tuple[Path, Path | None]]:
    """As `match_files`, but any file without its one partner is an error."""
    pairing = match_files(rgb_folder, depth_folder)
    if pairing.problems or pairing.mistakes:
        heading = "Colour and depth files pair by name, as 01.jpg and 01_depth.png. These do not:"
        raise UserError("\n  ".join([heading, *pairing.problems, *pairing.mistakes]))
    for notice in describe_ignored(pairing.ignored):
        log.warning(notice)
    if not pairing.pairs:
        raise UserError(f"{rgb_folder} holds no images.")
    return pairing.pairs


def describe_ignored(files: Iterable[Path]) -> list[str]:
    """A sentence for each kind of file: by suffix and, for images, by the words for their role."""
    kinds: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for file in files:
        suffix, names = file.suffix.lower(), map(read_name, (*file.parts[:-1], file.stem))
        roles = [text for name in names for text, known in name.tokens if known]
        kinds[suffix, *(roles if suffix in IMAGE_SUFFIXES else ())].append(file)
    return [
        f"Ignored {len(alike):,} {f'{suffix} ' if suffix else ''}file(s), such as {alike[0]}."
        for (suffix, *_), alike in kinds.items()
    ]


def _under(folder: Path, among: list[Path] | None = None) -> list[SortedFile]:
    files = sort_files(folder, all_files(folder) if among is None else among)
    return [replace(file, path=folder / file.path) for file in files]


def _as_depth(file: SortedFile) -> SortedFile:
    """In a folder that is given as depth, an 8-bit picture has to be reported."""
    if file.role == "companion" or (
        file.role == "other" and file.path.suffix.lower() not in ARRAY_SUFFIXES
    ):
        return file
    return replace(file, role="depth")


def _best_ranked(files: list[SortedFile], *, aligned: bool) -> list[SortedFile]:
    """Where a scene has a stream twice, as `depth` and `aligned_depth`, one is used throughout."""
    ranks_of_view: dict[View, set[int]] = defaultdict(set)
    for file in files:
        # Two streams of one scene need not share a single timestamp.
        ranks_of_view[(file.view[0], ()) if has_stamp(file.path) else file.view].add(file.rank)
    best: dict[tuple[str, ...], int] = {}
    for (scene, _), ranks in ranks_of_view.items():
        if len(ranks) > 1:
            best[scene] = max(ranks, key=lambda rank: rank if aligned or rank < 1 else -rank)
    return [file for file in files if best.get(file.view[0], file.rank) == file.rank]


def _paired(colours: list[SortedFile], depths: list[SortedFile]) -> Pairing:
    views: dict[View, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((colours, depths)):
        for file in files:
            views[file.view][side].append(file.path)

    pairing = Pairing()
    leftovers: dict[tuple[str, ...], dict[bool, Path]] = defaultdict(dict)
    for (scene, _), (colour, depth) in views.items():
        if len(depth) > 1:  # the same map may be saved in a format that cannot be read, too
            depth = [file for file in depth if file.suffix.lower() in IMAGE_SUFFIXES] or depth
        if len(colour) == len(depth) == 1:
            pairing.pairs.append((colour[0], depth[0]))
            continue
        pairing.unpaired += colour
        if colour and depth:
            names = ", ".join(map(str, colour + depth))
            pairing.problems.append(f"{names}: these share a name, so the pair is ambiguous.")
        else:
            pairing.problems += [lack_of_partner(file, bool(colour)) for file in colour + depth]
            leftovers[scene].setdefault(bool(colour), (colour + depth)[0])
    pairing.mistakes = [
        f"{' and '.join(map(str, sides.values()))}: both colour and depth have files left over, so "
        "their numbers may be out of step and the other pairs wrong. Rename the files, remove the "
        "leftovers if the rest are right, or list the pairs in a manifest."
        for sides in leftovers.values()
        if len(sides) == 2
    ]
    return pairing
