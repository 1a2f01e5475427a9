"""A table with a row for each frame, as CSV, TSV or Parquet."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from itertools import islice
from pathlib import Path

import charset_normalizer
import pyarrow as pa
import pyarrow.parquet as pq

from depthscene.data.camera import parse_intrinsics
from depthscene.data.files import BadFileError, naming, read_content
from depthscene.data.pairing import MAX_FRAMES, folded
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.splits import SPLIT_NAMES
from depthscene.errors import UserError

MAX_BYTES = 256 << 20
REQUIRED, CAMERA = ("rgb", "label"), ("fx", "fy", "cx", "cy")
COLUMNS = (*REQUIRED, "depth", "split", "group", *CAMERA)
_HEADER_SEARCH_LINES = 50
_TOO_LONG = f"has more than the limit of {MAX_FRAMES:,} rows. Divide it."

Rows = Iterator[tuple[str, Sequence[str]]]
"""Where each row is, and its cells. The header comes first."""


def recognises(path: Path) -> bool:
    return path.is_file() or _inside(path) is not None


def _inside(folder: Path) -> Path | None:
    files = (folder / f"manifest.{suffix}" for suffix in ("csv", "tsv", "parquet"))
    return next((file for file in files if file.is_file()), None)


def listing(path: Path, choices: Choices) -> Listing:
    path = _inside(path) or path
    with naming(path, ""):
        content = read_content(path, MAX_BYTES)
        rows = _parquet_rows(content) if content.startswith(b"PAR1") else _text_rows(content)
        header = [folded(cell) for cell in next(rows)[1]]
        _check_header(header)
        result, locate = Listing([]), _Locator(path.parent)
        for place, cells in rows:
            if not any(cell.strip() for cell in cells) or list(map(folded, cells)) == header:
                continue
            row = dict(zip(header, map(str.strip, cells), strict=False))
            try:
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise UserError("it has more cells than the header. Quote any with a comma.")
                result.entries.append(_entry(row, locate))
            except UserError as error:
                result.mistakes.append(f"{path}, {place}: {error}")
    return result


def _text_rows(content: bytes) -> Rows:
    # The three encodings in which spreadsheets save.
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1).best()
    if match is None:
        raise BadFileError("is not a CSV, TSV or Parquet manifest. Save it as CSV in UTF-8.")
    text = str(match)
    if max(text.count("\n"), text.count("\r")) > MAX_FRAMES + _HEADER_SEARCH_LINES:
        raise BadFileError(_TOO_LONG)
    lines = io.StringIO(text, newline=None)
    skipped, delimiter = _find_header(list(islice(lines, _HEADER_SEARCH_LINES)))
    lines.seek(0)
    reader = csv.reader(islice(lines, skipped, None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield f"line {skipped + reader.line_num}", cells
    except csv.Error as error:
        raise BadFileError(f"line {skipped + reader.line_num} is not CSV: {error}.") from None


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The first line that names the required columns, and the delimiter with which it does."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if set(REQUIRED) <= set(map(folded, cells)):
                    return number, delimiter
    first = next((line.strip() for line in lines if line.strip()), "")
    raise BadFileError(
        f"has no header with the columns 'rgb' and 'label'; it begins {first[:80]!r}. "
        "A manifest is a CSV, TSV or Parquet table."
    )


def _parquet_rows(content: bytes) -> Rows:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        if file.metadata.num_rows > MAX_FRAMES:
            raise BadFileError(_TOO_LONG)
        names = file.schema_arrow.names
        yield "header", names
        table = file.read([name for name in names if folded(name) in COLUMNS])
        columns = [
            table[name].cast(pa.string()).fill_null("").to_pylist()
            if folded(name) in COLUMNS
            else [""] * len(table)
            for name in names
        ]
    except (pa.ArrowException, OSError) as error:
        raise BadFileError(f"is not a Parquet table of paths and labels: {error}") from None
    for number, cells in enumerate(zip(*columns, strict=True), 1):
        yield f"row {number}", cells


def _check_header(header: list[str]) -> None:
    needed = REQUIRED + (CAMERA if set(CAMERA) & set(header) else ())
    if absent := [name for name in needed if name not in header]:
        raise BadFileError(f"has no column {', '.join(absent)}. It has: {', '.join(header)}.")
    if repeated := [name for name in COLUMNS if header.count(name) > 1]:
        raise BadFileError(f"has more than one column named {', '.join(repeated)}. Keep one.")
    # Passing over `depth_path` or `spilt` would quietly drop the depth, or make a new split.
    others = [cell for cell in header if cell not in COLUMNS]
    for name in sorted({"depth", "split", "group"} - set(header)):
        near = get_close_matches(name, others, cutoff=0.75)
        if near := near or [cell for cell in others if re.match(f"{name}[ _-]", cell)]:
            raise BadFileError(
                f"has a column {near[0]!r} but none named {name!r}. Rename it, or remove it."
            )


def _entry(row: dict[str, str], locate: "_Locator") -> Entry:
    if blank := [name for name in REQUIRED if not row.get(name)]:
        raise UserError(f"its {blank[0]} is empty.")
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
        rgb=locate(name),
        depth=locate(row["depth"].replace("\\", "/")) if row.get("depth") else None,
        split=SPLIT_NAMES.get(folded(split)),
        group=row.get("group") or None,
        intrinsics=parse_intrinsics(",".join(camera)) if any(camera) else None,
    )


class _Locator:
    """Finds files as Windows and macOS do, where manifests are written: blind to case and NFD."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._spellings = cache(self._list)

    def __call__(self, name: str) -> str:
        path = self._root / name
        return str(self._respelled(path) or path)

    def _respelled(self, path: Path) -> Path | None:
        if os.path.lexists(path):
            return path
        parent = self._respelled(path.parent)
        matches = self._spellings(parent).get(folded(path.name), []) if parent else []
        return matches[0] if len(matches) == 1 else None

    @staticmethod
    def _list(folder: Path) -> dict[str, list[Path]]:
        spellings: dict[str, list[Path]] = {}
        with suppress(OSError):
            for child in folder.iterdir():
                spellings.setdefault(folded(child.name), []).append(child)
        return spellings
