"""Settles how each listed frame's class and group are spelled, before any image is decoded."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from depthscene.data.layout.file_tree import folded
from depthscene.data.sources.base import Entry, Listing


def plan(listing: Listing) -> None:
    """Give every entry one spelling of its label and group."""
    entries, notices = listing.entries, listing.notices
    labels = _one_spelling((entry.label for entry in entries), "class", notices)
    groups = _one_spelling((entry.group for entry in entries if entry.group), "group", notices)
    for entry in entries:
        entry.name = storable(entry.name)
        entry.label = labels[entry.label]
        entry.group = groups[entry.group] if entry.group else None


def missing_splits(entries: list[Entry]) -> list[str]:
    """A source gives a split to all of its frames, or to none."""
    if not any(entry.split for entry in entries):
        return []
    return [
        f"{entry.rgb}: has no split, though other frames do. Give all of them one, or none."
        for entry in entries
        if entry.split is None
    ]


def storable(name: str) -> str:
    """A file name may hold bytes that are not UTF-8, which Arrow refuses."""
    return name.encode(errors="backslashreplace").decode()


def _one_spelling(names: Iterable[str], what: str, notices: list[str]) -> dict[str, str]:
    """Map names that differ only in case or outer spaces to their commonest spelling."""
    variants: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        variants[folded(name)][name] += 1
    spelling: dict[str, str] = {}
    for counts in variants.values():
        commonest = max(counts, key=lambda name: (counts[name], name.strip()))
        chosen = storable(unicodedata.normalize("NFC", commonest.strip()))
        spelling |= dict.fromkeys(counts, chosen)
        if len(counts) > 1:
            notices.append(f"Read {' and '.join(map(repr, counts))} as one {what}, {chosen!r}.")
    return spelling
