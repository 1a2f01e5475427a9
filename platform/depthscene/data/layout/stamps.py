"""When each frame was taken, from its file's name or from lists such as TUM's."""

import re
from calendar import timegm
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from depthscene.data.decoding.files import naming, read_content
from depthscene.data.layout.clocks import SECOND, interval_of
from depthscene.data.layout.role_words import read_name

UNITS = (SECOND, 10**6, 10**3, 1)
EPOCH = (10**9 * SECOND, 4 * 10**9 * SECOND)
"""From 2001 to 2096."""
INTERVALS = (SECOND // 250, 4 * SECOND)
"""Between a recording's frames. The two are a thousandfold apart, so only one unit fits."""
COUNTING = SECOND // 1000
"""Names that step by no more than this hold one time, and then a frame's number."""
ASSUMED_RATE = 30
"""Frames a second, where they have numbers and no times."""
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d")
_SECONDS = re.compile(r"\d+\.\d{3,}|\d{9,}\.\d+")
_NANOSECONDS = re.compile(r"(?<!\d)(1\d{9})_(\d{7,9})(?!\d)")
_CLOCK_TIME = re.compile(
    r"(20\d\d)\D?(0[1-9]|1[012])\D?([0-3]\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)[-_.](\d{3,9})(?!\d)"
)
_LISTED = re.compile(r"(?<!\S)(\d+(?:\.\d+)?)[ \t,]+([^\s,]+\.[a-zA-Z]\w*)")


def numbered(stem: str) -> tuple[tuple[str, ...], str]:
    """The words that a sequence's files share, and this one's number, if it has one."""
    found = list(_SECONDS.finditer(stem)) or list(re.finditer(r"\d+", stem))
    if not found:
        return read_name(stem).words(), ""
    return read_name(stem[: found[-1].start()]).words(), found[-1][0]


def stamped(file: Path) -> tuple[tuple[str, ...], str]:
    """As `numbered`, where a time may be in parts: 1714564810_200000000 or 20240501_120010_200."""

    def seconds(time: re.Match[str]) -> str:
        return f"{timegm(tuple(map(int, time.groups()[:6])))}.{time[7]}"

    return numbered(_CLOCK_TIME.sub(seconds, _NANOSECONDS.sub(r"\1.\2", file.stem)))


def has_stamp(file: Path) -> bool:
    """Whether the number in its name may be a time."""
    text = stamped(file)[1]
    return "." in text or (len(text) >= 7 and not _DATE.match(text))


def stamps_in_names(files: Sequence[Path]) -> list[int] | None:
    """In nanoseconds. None where the numbers are counters, dates or ids."""
    if not all(map(has_stamp, files)):
        return None
    texts = [stamped(file)[1] for file in files]
    if any(re.fullmatch(r"1\d{9}\.\d{9}", text) for text in texts):
        # f"{secs}.{nsecs}" leaves out the zeros that ROS's nanoseconds begin with.
        texts = [re.sub(r"(?<=\.)\d+", lambda part: part[0].zfill(9), text) for text in texts]
    numbers = list(map(Decimal, texts))
    # Whole seconds cannot tell frames apart, and phones count their photographs from 1000000000.
    for unit in UNITS if "." in texts[0] else UNITS[1:]:
        stamps = [int(number * unit) for number in numbers]
        if EPOCH[0] < min(stamps) and max(stamps) < EPOCH[1]:
            interval = interval_of(stamps) or INTERVALS[0]
            return stamps if COUNTING < interval < INTERVALS[1] else None
    # A device's own clock starts anywhere, so only its steady beat shows what it is.
    for unit in UNITS if "." in texts[0] else UNITS[2:]:
        stamps = [int(number * unit) for number in numbers]
        interval = interval_of(stamps) or 0
        steady = sum(abs(b - a - interval) < interval / 4 for a, b in pairwise(sorted(stamps)))
        if INTERVALS[0] <= interval < INTERVALS[1] and steady >= max(2, len(stamps) / 2):
            return stamps
    return None


def listed_stamps(files: Iterable[Path]) -> dict[Path, dict[Path, int]]:
    """For each of these files that lists frames as `SECONDS PATH`, those frames' stamps."""
    lists = {}
    for file in files:
        if file.suffix.lower() == ".txt" and (
            read_name(file.stem).is_only_a_role or "assoc" in file.stem.lower()
        ):
            with naming(file, ""):
                text = read_content(file).decode(errors="replace") if file.stat().st_size else ""
            if found := _LISTED.findall(re.sub("#.*", "", text)):
                counted = all(at.isdigit() and len(at) < 7 for at, _ in found)  # as in ICL-NUIM
                unit = SECOND // ASSUMED_RATE if counted else SECOND
                lists[file] = {file.parent / name: int(Decimal(at) * unit) for at, name in found}
    return lists
