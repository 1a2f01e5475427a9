"""Manifest rows that name a recording, and perhaps a stretch of it."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from depthscene.bucket_path import known_path
from depthscene.data.layout.file_tree import IMAGE_SUFFIXES
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.sources.captures import find_captures, is_recording_file
from depthscene.errors import UserError

LEEWAY_S = 10
"""By which an end may be rounded up."""


class Recordings:
    """Opens each recording once, however many rows name it."""

    def __init__(self, choices: Choices, listing: Listing) -> None:
        self._choices, self._listing = replace(choices, every=choices.every or 0), listing
        self._names: dict[str, str] = {}
        self._opened: dict[tuple[str, str | None], list[Entry]] = {}

    @staticmethod
    def named_by(path: Path) -> bool:
        return path.suffix.lower() not in IMAGE_SUFFIXES and (
            is_recording_file(path) or path.is_dir()
        )

    def entries(self, row: Entry, start: str, end: str) -> Iterator[Entry]:
        if (key := (row.rgb, row.depth)) not in self._opened:
            self._opened[key] = self._open(known_path(row.rgb), row.depth)
        # However its rows spell it, a recording is one group.
        name = self._names.setdefault(row.rgb, row.name.rstrip("/"))
        for found in self._opened[key]:
            inner = Path(found.name).parts if known_path(row.rgb).is_dir() else ()
            entry = replace(found, name="/".join([name, *inner]), label=row.label)
            entry.split, entry.group = row.split, row.group or name
            entry.intrinsics = row.intrinsics or found.intrinsics
            if start or end:
                if len(self._opened[key]) > 1 or not found.recording:
                    raise UserError(
                        f"it has a start or an end, and {row.name} is not one recording."
                    )
                entry.span = _span(start, end, found.recording.began, found.recording.seconds)
            yield entry

    def _open(self, path: Path, depth: str | None) -> list[Entry]:
        listing = self._listing
        if not path.exists():
            listing.broken.append(f"{path}: is missing: there is no such file.")
            return []
        found = find_captures(path, self._choices, listing, known_path(depth) if depth else None)
        if not (found.captures or found.unread):
            raise UserError(f"{path} holds no frames.")
        return [capture.entry for capture in found.captures]


def overlaps(entries: list[Entry]) -> Iterator[str]:
    """A frame in two rows would be stored twice, perhaps with two labels."""
    rows: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.recording:
            rows[id(entry.recording)].append(entry)
    for same in rows.values():
        for first, second in pairwise(sorted(same, key=lambda entry: entry.span)):
            if second.span[0] < first.span[1]:
                yield (
                    f"{first.rgb}: its rows for {first.label!r} and {second.label!r} overlap from "
                    f"{second.span[0]:g} s. Give each a start and an end of its own."
                )


def _span(start: str, end: str, began: float, seconds: float) -> tuple[float, float]:
    times = [_seconds(start) if start else 0, _seconds(end) if end else math.inf]
    # Times may be the recording's own stamps, where those cannot be taken for seconds into it.
    if began > 2 * seconds and max(filter(math.isfinite, times)) >= began:
        times = [max(0, round(time - began, 6)) for time in times]
    if times[0] >= min(times[1], seconds):
        raise UserError(
            f"no time lies from {start or 'the start'} to {end or 'the end'} in a recording of "
            f"{seconds:,.1f} s. Give seconds since it began, or minutes:seconds."
        )
    if 1.5 * seconds + LEEWAY_S < times[1] < math.inf:  # a spreadsheet saves 0:20 as 00:20:00
        raise UserError(
            f"its end, {end}, is {times[1]:,.0f} s into a recording of {seconds:,.1f} s. Give "
            "seconds since it began, or leave the end empty."
        )
    return times[0], times[1]


def _seconds(text: str) -> float:
    if not (found := re.fullmatch(r"((?:\d+:){0,2}\d+(?:[.,]\d*)?(?:[eE][+-]?\d\d?)?)\s*s?", text)):
        raise UserError(f"the time {text!r} is neither seconds nor minutes:seconds.")
    parts = found[1].replace(",", ".").split(":")
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(parts)))
