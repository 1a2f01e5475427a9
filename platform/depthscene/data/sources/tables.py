"""Reads the cells of a CSV, TSV or Parquet table, however a spreadsheet saved it."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from depthscene.data.decoding.files import BadFileError, read_content
from depthscene.data.layout.file_tree import MAX_FRAMES, folded
from depthscene.errors import without_secrets

MAX_BYTES = 256 << 20
NOT_TEXT = "\0"
"""Stands for a cell that holds a list or bytes."""
_HEADER_SEARCH_LINES = 50
_TOO_LONG = f"has more than the limit of {MAX_FRAMES:,} rows. Divide it."

Rows = Iterator[tuple[str, Sequence[str]]]
"""Where each row is, and its cells. The header comes first."""
Required = Sequence[Sequence[str]]
"""For each column, the headings that it may have. The first is its usual one."""


def read_rows(path: Path, required: Required, tell: Callable[[str], None] | None = None) -> Rows:
    """The header is the first row that has the `required` columns."""
    content = read_content(path, MAX_BYTES)
    if content.startswith(b"PAR1"):
        return _parquet_rows(content)
    from bs4 import UnicodeDammit  # slow to import, and needed only for text

    # Before these it looks for a byte order mark, which spreadsheets give to UTF-16.
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if tell and not str(decoded.original_encoding).startswith("utf"):
        tell(
            f"{path.name} is not UTF-8, so it was read as {decoded.original_encoding}. "
            "If names look wrong, save it as CSV in UTF-8."
        )
    return _text_rows(decoded.unicode_markup or "", required)


def _text_rows(text: str, required: Required) -> Rows:
    if max(text.count("\n"), text.count("\r")) > MAX_FRAMES + _HEADER_SEARCH_LINES:
        raise BadFileError(_TOO_LONG)
    lines = io.StringIO(text, newline=None)
    skipped, delimiter = _find_header(list(islice(lines, _HEADER_SEARCH_LINES)), required)
    lines.seek(0)
    reader = csv.reader(islice(lines, skipped, None), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield f"line {skipped + reader.line_num}", cells
    except csv.Error as error:
        raise BadFileError(f"line {skipped + reader.line_num} is not CSV: {error}.") from None


def _find_header(lines: list[str], required: Required) -> tuple[int, str]:
    """The first line that names the required columns, and the delimiter with which it does."""
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if all(set(headings) & set(map(folded, cells)) for headings in required):
                    return number, delimiter
    wanted = " and ".join(repr(headings[0]) for headings in required)
    first = next((line.strip() for line in lines if line.strip()), "")
    raise BadFileError(
        f"has no header with the columns {wanted}; it begins "
        f"{without_secrets(first)[:80]!r}. A manifest is a CSV or TSV in UTF-8, or Parquet."
    )


def _parquet_rows(content: bytes) -> Rows:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        if file.metadata.num_rows > MAX_FRAMES:
            raise BadFileError(_TOO_LONG)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise BadFileError(f"is not a Parquet table of paths and labels: {error}") from None
    yield "header", table.column_names
    for number, cells in enumerate(zip(*map(_as_text, table.columns), strict=True), 1):
        yield f"row {number}", cells


def _as_text(column: pa.ChunkedArray) -> list[str]:
    try:
        return list(column.cast(pa.string()).fill_null("").to_pylist())
    except pa.ArrowException:  # lists or pictures, which no column of ours holds
        return [NOT_TEXT] * len(column)
