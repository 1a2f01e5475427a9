"""Settles each listed frame's class, group and split, before any image is decoded."""

import hashlib
import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from depthscene.data.files import BadFileError, read_content
from depthscene.data.pairing import folded
from depthscene.data.sources.base import Entry, Listing
from depthscene.data.splits import TEST_SHARE, choose_test_rows

log = logging.getLogger(__name__)


def plan(listing: Listing, seed: int) -> None:
    """Fill in every entry's label, group and split, or add to the listing's mistakes."""
    entries = listing.entries
    labels = _one_spelling((entry.label for entry in entries), "class")
    groups = _one_spelling((entry.group for entry in entries if entry.group), "group")
    unsplit = [entry for entry in entries if entry.split is None]
    incomplete = bool(unsplit) or any(entry.group is None for entry in entries)
    for entry in entries:
        entry.name = _storable(entry.name)
        entry.label = labels[entry.label]
        entry.group = groups[entry.group] if entry.group else entry.name
    if incomplete:
        _join_groups_of_copies(entries)
    if len(unsplit) < len(entries):
        listing.mistakes += [
            f"{entry.rgb}: has no split, though other frames do. Give all of them one, or none."
            for entry in unsplit
        ]
    elif entries:
        _split(entries, seed)
        listing.recorded["split_seed"] = seed


def _storable(name: str) -> str:
    """A file name may hold bytes that are not UTF-8, which Arrow refuses."""
    return name.encode(errors="backslashreplace").decode()


def _one_spelling(names: Iterable[str], what: str) -> dict[str, str]:
    """Map names that differ only in case or outer spaces to their commonest spelling."""
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        variants[folded(name)][name] += 1
    spelling: dict[str, str] = {}
    for counts in variants.values():
        commonest = max(counts, key=lambda name: (counts[name], name.strip()))
        chosen = _storable(unicodedata.normalize("NFC", commonest.strip()))
        spelling |= dict.fromkeys(counts, chosen)
        if len(counts) > 1:
            log.warning("Read %s as one %s, %r.", " and ".join(map(repr, counts)), what, chosen)
    return spelling


def _join_groups_of_copies(entries: list[Entry]) -> None:
    """Put byte-for-byte copies of a frame into one group, so that no split or fold parts them."""
    by_size: dict[tuple[int, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        with suppress(OSError, ValueError):  # reported when the frame is read
            by_size[tuple(Path(file).stat().st_size for file in _files(entry))].append(entry)

    joined: dict[str | None, str | None] = {}

    def root(group: str | None) -> str | None:
        while group in joined:
            group = joined[group]
        return group

    for candidates in (same for same in by_size.values() if len(same) > 1):
        originals: dict[tuple[bytes, ...], Entry] = {}
        for entry in candidates:
            with suppress(BadFileError):
                key = tuple(hashlib.sha256(read_content(file)).digest() for file in _files(entry))
                original = originals.setdefault(key, entry)
                if root(entry.group) != root(original.group):
                    joined[root(entry.group)] = root(original.group)
    for entry in entries:
        entry.group = root(entry.group)


def _files(entry: Entry) -> list[str]:
    return [entry.rgb, entry.depth] if entry.depth else [entry.rgb]


def _split(entries: list[Entry], seed: int) -> None:
    def numbered(names: list[str]) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(sorted(set(names)))}
        return np.array([numbers[name] for name in names])

    labels = numbered([entry.label for entry in entries])
    groups = numbered([str(entry.group) for entry in entries])
    for entry, held_out in zip(entries, choose_test_rows(labels, groups, seed), strict=True):
        entry.split = "test" if held_out else "train"
    log.info(
        "The source has no split, so about %.0f%% of each class is held out for testing, "
        "in whole groups (seed %d).",
        TEST_SHARE * 100,
        seed,
    )
