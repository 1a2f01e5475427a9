"""Which of a manifest's columns holds what."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import PurePath

from depthscene.data.decoding.files import BadFileError
from depthscene.data.layout.file_tree import ARRAY_SUFFIXES, folded
from depthscene.data.layout.role_words import read_name
from depthscene.data.splits import SPLIT_NAMES

REQUIRED, CAMERA = ("rgb", "label"), ("fx", "fy", "cx", "cy")
COLUMNS = (*REQUIRED, "depth", "split", "group", *CAMERA)
HEADINGS = (
    (
        *("rgb", "file_name", "rgb_file_name", "color_file_name", "image_file_name"),
        *("recording", "bag", "video", "path", "file", "source"),
    ),
    ("label",),
)
"""What each of REQUIRED may be called, in the order of preference."""
SPAN_WORDS = "(?P<start>start|begin|from|t0)|end|stop|finish|to|until|t1"
BOOLEANS = {"0", "1", "true", "false", "yes", "no"}
SPLIT_WORDS = ("split", "splits", "set", "subset", "partition")
GROUP_WORDS = (
    *("group", "groups", "room", "scene", "scan", "location", "place", "recording", "sequence"),
    *("seq", "video", "clip", "session", "capture", "episode", "trajectory", "bag", "take"),
    *("apartment", "house", "home", "building", "site"),
)
"""In the order in which they are preferred."""

Cells = dict[str, Sequence[str]]
"""Each column's cells, by its heading."""


def choose_columns(
    header: Sequence[str], columns: Sequence[Sequence[str]], labelled: bool = True
) -> dict[str, str]:
    """The heading that stands for each of COLUMNS that the table has."""
    names = list(map(folded, header))
    if first := next((heading for heading in HEADINGS[0] if heading in names), None):
        names[names.index(first)] = "rgb"
    needed = REQUIRED[: 1 + labelled] + (CAMERA if set(CAMERA) & set(names) else ())
    if absent := [name for name in needed if name not in names]:
        raise BadFileError(f"has no column {', '.join(absent)}. It has: {', '.join(header)}.")
    if repeated := [name for name in COLUMNS if names.count(name) > 1]:
        raise BadFileError(f"has more than one column named {', '.join(repeated)}. Keep one.")
    cells: Cells = {h: column for h, column in zip(header, columns, strict=True) if any(column)}
    chosen = {name: header[names.index(name)] for name in COLUMNS if name in names}
    lacking = {name for name in ("split", "group") if chosen.get(name) not in cells}
    others = {heading: cells[heading] for heading in cells if heading not in chosen.values()}
    chosen |= _depth_column(cells)
    if "split" in lacking:
        chosen |= _split_column(others)
    if not labelled:
        return chosen
    if "group" in lacking:
        chosen |= _group_column(others, columns[names.index("label")])
    _refuse_near_misses(chosen, {h: c for h, c in others.items() if h not in chosen.values()})
    return chosen


def span_columns(header: Sequence[str]) -> dict[str, str]:
    """Those that give a recording's start and end, such as `start`, `end_time` or `Start (s)`."""
    found, cores = {}, {heading: " ".join(_words(heading)) for heading in header}
    for heading, core in cores.items():
        if span := re.fullmatch(f"(t |time )?({SPAN_WORDS})( ?(time|s|secs?|seconds))*", core):
            found["start" if span["start"] else "end"] = heading
    # Passing over one of these would give a whole tour the label of one room.
    near = "^(start|begin|end|stop) | (start|begin|end|stop)$|^(from|to|first|last) ?frame"
    near += "|^(duration|length)" * (list(found) == ["start"])
    for heading, core in cores.items():
        if heading not in found.values() and re.search(near, core):
            raise BadFileError(
                f"has a column {heading!r}. Give a recording's times in seconds, as the columns "
                "'start' and 'end'."
            )
    return found


def may_be_depth(heading: str, column: Sequence[str]) -> bool:
    is_array = PurePath(next(filter(None, column), "")).suffix.lower() in ARRAY_SUFFIXES
    name = read_name(heading)
    return is_array and not name.is_companion and name.stream != "colour"


def _depth_column(cells: Cells) -> dict[str, str]:
    ranks = {
        heading: (name.rank, folded(heading) == "depth")
        for heading, column in cells.items()
        if (name := read_name(heading)).stream in ("depth", None)
        if (name.is_only_a_role or name.is_aligned) and may_be_depth(heading, column)
    } | {heading: (0, True) for heading in cells if folded(heading) == "depth"}
    filled = {heading: sum(map(bool, cells[heading])) for heading in ranks}
    best = [heading for heading, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 or (best and filled[best[0]] < max(filled.values())):
        raise BadFileError(f"has the columns {_listed(ranks)}. Keep one, and name it 'depth'.")
    return {"depth": best[0]} if best else {}


def _split_column(cells: Cells) -> dict[str, str]:
    """One that is named as splits are, or whose cells are all names of several."""
    found = []
    for heading, column in cells.items():
        splits = {SPLIT_NAMES.get(folded(cell)) for cell in set(column) if cell}
        if any(splits) if _core(heading) in SPLIT_WORDS else all(splits) and len(splits) > 1:
            found.append(heading)
    if len(found) > 1:
        raise BadFileError(f"has the columns {_listed(found)}. Keep one, and name it 'split'.")
    return {"split": found[0]} if found else {}


def _group_column(cells: Cells, labels: Sequence[str]) -> dict[str, str]:
    """No group counts the frames, is mostly empty, or says no more than `label` does."""
    classes, found = len(set(map(folded, labels))), []
    for word in GROUP_WORDS:
        for heading, column in ((h, c) for h, c in cells.items() if _core(h) == word):
            counter = len(set(column)) == len(column)
            finer = len(set(zip(column, map(folded, labels), strict=True))) > classes
            if finer and 2 * sum(map(bool, column)) > len(column):
                found += [(counter, heading)] * (not counter or word in GROUP_WORDS[:4])
    return {"group": min(found, key=lambda each: each[0])[1]} if found else {}


def _refuse_near_misses(chosen: dict[str, str], unused: Cells) -> None:
    """Passing over `dpeth` or `is_test` would quietly drop the depth, or make a new split."""
    for name in sorted({"depth", "split", "group"} - set(chosen)):
        for heading, column in unused.items():
            words, values = _words(heading), set(map(folded, filter(None, set(column))))
            flag = values <= BOOLEANS and re.search("train|test|holdout|val$|validation", words[-1])
            telling = {
                "depth": may_be_depth(heading, column) and "depth" in read_name(heading).kinds,
                "split": flag or "split" in words or (len(values) < 5 and values & {*SPLIT_NAMES}),
                "group": words[0] == "group",
            }
            if telling[name] or get_close_matches(name, [folded(heading)], cutoff=0.75):
                raise BadFileError(
                    f"has a column {heading!r} but none named {name!r}. Rename it, or remove it."
                )


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()) or [""]


def _core(heading: str) -> str:
    """`scene` for SceneID, scene_name and sceneid."""
    return re.sub(r"^data|(id|name|number|no|nr|index|idx|key)$", "", "".join(_words(heading)))


def _listed(headings: Iterable[str]) -> str:
    return " and ".join(map(repr, headings))
