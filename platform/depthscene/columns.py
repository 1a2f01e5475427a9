"""Between Python's values and Arrow's columns, for ingest.

pyarrow's own conversions import pandas, which takes a fifth of the time that a 5 GB bag does.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def table_of(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    columns = [column_of([row.get(field.name) for row in rows], field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def column_of(cells: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Of numbers, lists of a fixed size, text or bytes. A lone cell's bytes are not copied."""
    if pa.types.is_fixed_size_list(kind):
        values = column_of(list(chain(*cells)), kind.value_type)
        return pa.FixedSizeListArray.from_arrays(values, type=kind)
    present = np.packbits(np.array([cell is not None for cell in cells], bool), bitorder="little")
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = np.array([cell or 0 for cell in cells], str(kind))
        return pa.Array.from_buffers(kind, len(cells), list(map(pa.py_buffer, (present, numbers))))
    parts = [cell.encode() if isinstance(cell, str) else cell or b"" for cell in cells]
    buffers = present, np.cumsum([0, *map(len, parts)], dtype=np.int64), b"".join(parts)
    whole = pa.Array.from_buffers(pa.large_binary(), len(cells), list(map(pa.py_buffer, buffers)))
    return whole.cast(kind)


def numbers_of(column: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """Of a column with no nulls."""
    whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.frombuffer(whole.buffers()[1], str(whole.type))[whole.offset :][: len(whole)]
