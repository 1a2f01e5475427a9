"""CSV in which a user's text stays text."""

import csv
import re
from collections.abc import Iterable
from typing import Any, TextIO

FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")


def write_csv(file: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    # Quoted, so that a spreadsheet that splits at semicolons finds no formula inside a name.
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    """A spreadsheet runs a cell such as =1+1, unless an apostrophe comes first."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA_START.match(cell) else cell
