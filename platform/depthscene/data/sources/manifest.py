"""A table with a row for each frame or recording, as CSV, TSV or Parquet."""

import os
import re
from functools import cache
from pathlib import Path

from depthscene.bucket_path import BucketPath, known_path, readable_path
from depthscene.data.decoding.camera import parse_intrinsics
from depthscene.data.decoding.files import naming
from depthscene.data.layout.file_tree import IMAGE_SUFFIXES, folded
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.sources.captures import is_recording_file
from depthscene.data.sources.columns import (
    CAMERA,
    COLUMNS,
    HEADINGS,
    REQUIRED,
    choose_columns,
    may_be_depth,
    span_columns,
)
from depthscene.data.sources.spans import Recordings, overlaps
from depthscene.data.sources.tables import NOT_TEXT, Rows, read_rows
from depthscene.data.splits import SPLIT_NAMES
from depthscene.errors import UserError
from depthscene.s3 import raise_if_outage


def recognises(path: Path) -> bool:
    return not is_recording_file(path) if path.is_file() else _inside(path) is not None


def _inside(folder: Path) -> Path | None:
    locate = _Locator(folder)
    files = (locate(f"manifest.{suffix}") for suffix in ("csv", "tsv", "parquet"))
    return next((file for file in files if file.is_file()), None)


def listing(path: Path, choices: Choices) -> Listing:
    path, result = _inside(path) or path, Listing([])
    with naming(path, ""):
        lines = read_rows(path, HEADINGS[: 1 + choices.labelled], result.notices.append)
    return listing_of(lines, str(path), path.parent, choices, result)


def listing_of(lines: Rows, path: str, root: Path, choices: Choices, result: Listing) -> Listing:
    """`path` names the table in messages, and its own paths are relative to `root`."""
    locate, recordings = _Locator(root), Recordings(choices, result)
    with naming(path, ""):
        header = [cell.strip() for cell in next(lines)[1]]
        rows: dict[str, list[str]] = {}
        for place, cells in lines:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                cause = "it has more cells than the header. Quote any with a comma."
                result.mistakes.append(f"{path}, {place}: {cause}")
            elif any(cells) and list(map(folded, cells)) != list(map(folded, header)):
                rows[place] = cells[: len(header)] + [""] * (len(header) - len(cells))
        columns = list(zip(*rows.values(), strict=True)) or [()] * len(header)
        chosen = choose_columns(header, columns, choices.labelled)
        files = columns[header.index(chosen["rgb"])]
        others = (
            file for file in files if file and Path(file).suffix.lower() not in IMAGE_SUFFIXES
        )
        if any(recordings.named_by(locate(file.replace("\\", "/"))) for file in others):
            chosen |= span_columns(header)

    places = {name: header.index(heading) for name, heading in chosen.items()}
    for place, cells in rows.items():
        row = {name: cells[at] for name, at in places.items()}
        try:
            if not choices.labelled:
                row |= {"label": "-", "split": SPLIT_NAMES.get(folded(row.get("split", "")), "")}
            entry = _entry(row, locate)
            if recordings.named_by(known_path(entry.rgb)):
                result.unlisted_labels.add(entry.label)
                result.entries += recordings.entries(
                    entry, row.get("start", ""), row.get("end", "")
                )
            else:
                result.entries.append(entry)
        except UserError as error:
            result.mistakes.append(f"{path}, {place}: {error}")
    result.mistakes += overlaps(result.entries)
    result.notices += [
        f"Read the column {heading!r} as {name}."
        for name, heading in chosen.items()
        if folded(heading) != name
    ]
    unused = [
        repr(heading) if heading else f"number {at + 1}"
        for at, heading in enumerate(header)
        if at not in places.values() and (heading or any(columns[at]))
    ]
    result.ignored_depth = [*result.ignored_depth] + [
        f"the column {heading!r}"
        for heading, column in zip(header, columns, strict=True)
        if heading not in chosen.values() and may_be_depth(heading, column)
    ]
    if unused:
        result.notices.append(f"Ignored the column(s) {', '.join(unused)}.")
    return result


def _entry(row: dict[str, str], locate: "_Locator") -> Entry:
    if blank := [name for name in REQUIRED if not row.get(name)]:
        raise UserError(f"its {blank[0]} is empty.")
    if odd := [name for name, cell in row.items() if cell == NOT_TEXT]:
        raise UserError(f"its {odd[0]} is neither text nor a number.")
    if broken := [name for name in COLUMNS if "\n" in row.get(name, "")]:
        raise UserError(f"its {broken[0]} runs over several lines. Is a quotation mark left open?")
    if re.search(r"[\x00-\x08\x0b-\x1f\u200b\ufeff]", row["label"]):
        raise UserError(f"its label {row['label']!r} holds an invisible character. Remove it.")
    split = row.get("split", "")
    if split and folded(split) not in SPLIT_NAMES:
        raise UserError(f"the split {split!r} is unknown. Use train, val or test.")
    # No focal length or centre runs to thousands with no decimals, so a comma is a decimal mark.
    camera = [row.get(name, "").replace(",", ".") for name in CAMERA]
    name = row["rgb"].replace("\\", "/")
    return Entry(
        name=name,
        label=row["label"],
        rgb=str(locate(name)),
        depth=str(locate(row["depth"].replace("\\", "/"))) if row.get("depth") else None,
        split=SPLIT_NAMES.get(folded(split)),
        group=row.get("group") or None,
        intrinsics=parse_intrinsics(",".join(camera)) if any(camera) else None,
    )


class _Locator:
    """Finds files as Windows and macOS do, where manifests are written: blind to case and NFD."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._spellings = cache(self._list)

    def __call__(self, name: str) -> Path:
        path = given if (given := readable_path(name)).is_absolute() else self._root / given
        path = path.resolve() if isinstance(path, BucketPath) else path  # S3 has no `..`
        return self._respelled(path) or path

    def _respelled(self, path: Path) -> Path | None:
        if self._exists(path):
            return path
        parent = self._respelled(path.parent)
        matches = self._spellings(parent).get(folded(path.name), []) if parent else []
        return matches[0] if len(matches) == 1 else None

    def _exists(self, path: Path) -> bool:
        if not isinstance(path, BucketPath):
            return os.path.lexists(path)
        # One listing of a folder saves a request for each of its files.
        return path == path.parent or path in self._spellings(path.parent).get(
            folded(path.name), []
        )

    @staticmethod
    def _list(folder: Path) -> dict[str, list[Path]]:
        spellings: dict[str, list[Path]] = {}
        try:
            for child in folder.iterdir():
                spellings.setdefault(folded(child.name), []).append(child)
        except OSError as error:
            raise_if_outage(error)
        return spellings
