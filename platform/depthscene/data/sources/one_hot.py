"""Labels from a table beside the images with a column for each class, as Roboflow exports."""

from collections.abc import Callable
from pathlib import Path

from depthscene.data.decoding.files import naming
from depthscene.data.layout.file_tree import folded
from depthscene.data.sources.tables import read_rows

FILE, NAME_COLUMN = "_classes.csv", "filename"


def read_labels(table: Path, tell: Callable[[str], None]) -> dict[Path, list[str]]:
    """The classes that are marked for each image."""
    with naming(table, ""):
        rows = (cells for _, cells in read_rows(table, [[NAME_COLUMN]], tell))
        header = [cell.strip() for cell in next(rows)]
        name = next(heading for heading in header if folded(heading) == NAME_COLUMN)
        records = [dict(zip(header, map(str.strip, cells), strict=False)) for cells in rows]
    return {
        table.parent / record.pop(name): [k for k, mark in record.items() if mark in ("1", "1.0")]
        for record in records
        if record.get(name)
    }
