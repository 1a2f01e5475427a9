"""When each frame was taken, from its file's name or from lists such as TUM's."""

import re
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
_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d")
_LISTED = re.compile(r"(?<!\S)(\d+(?:\.\d+)?)[ \t,]+([^\s,]+\.[a-zA-Z]\w*)")


def numbered(file: Path) -> tuple[tuple[str, ...], str]:
    """The words that a sequence's files share, and this one's stamp or number, if it has one."""
    found = list(re.finditer(r"\d+\.\d{3,}", file.stem)) or list(re.finditer(r"\d+", file.stem))
    if not found:
        return read_name(file.stem).words(), ""
    return read_name(file.stem[: found[-1].start()]).words(), found[-1][0]


def has_stamp(file: Path) -> bool:
    """Whether the number in its name may be a time."""
    text = numbered(file)[1]
    return "." in text or (len(text) >= 7 and not _DATE.match(text))


def stamps_in_names(files: Sequence[Path]) -> list[int] | None:
    """In nanoseconds. None where the numbers are counters, dates or ids."""
    if not all(map(has_stamp, files)):
        return None
    texts = [numbered(file)[1] for file in files]
    numbers = list(map(Decimal, texts))
    # Whole seconds cannot tell frames apart, and phones count their photographs from 1000000000.
    for unit in UNITS if "." in texts[0] else UNITS[1:]:
        stamps = [int(number * unit) for number in numbers]
        if EPOCH[0] < min(stamps) and max(stamps) < EPOCH[1]:
            return stamps if (interval_of(stamps) or 0) < INTERVALS[1] else None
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
                lists[file] = {file.parent / name: int(Decimal(at) * SECOND) for at, name in found}
    return lists
