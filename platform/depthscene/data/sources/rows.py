"""A manifest that is given in Python, as a DataFrame or a list of dicts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from depthscene.errors import UserError

TABLE = "The table"


def is_table(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and all(isinstance(row, Mapping) for row in given)
    return hasattr(given, "columns")


def rows_of(table: Any) -> Iterator[tuple[str, Sequence[str]]]:
    """As `tables.read_rows` gives a file's."""
    import pandas as pd

    if not isinstance(table, pd.DataFrame | list | tuple):
        raise UserError(
            f"Got a {type(table).__name__}. Give a pandas DataFrame or a list of dicts."
        )
    # Without this, a column of whole numbers with a gap would be spelled as floats.
    frame = pd.DataFrame(table, dtype=object)
    yield "header", list(map(str, frame.columns))
    for number, cells in enumerate(frame.where(frame.notna(), "").to_numpy(), 1):
        yield f"row {number}", list(map(str, cells))
