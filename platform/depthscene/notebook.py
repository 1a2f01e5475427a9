"""Shows a result as tables in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from itertools import islice
from typing import Any

MOST_ROWS = 30


class Tabular:
    """The base of a result, which is a dataclass."""

    def _repr_html_(self) -> str:
        return _html(self)


def _html(value: Any) -> str:
    """Names and notices are the user's text, so every cell is escaped."""
    if _is_record(value):
        named = _fields(value)
        if "confusion" in named:
            rows = (dict(zip(value.classes, row, strict=True)) for row in value.confusion)
            named["confusion"] = dict(zip(value.classes, rows, strict=True))
        return _table([], ([name, each] for name, each in named.items()), len(named))
    if isinstance(value, Mapping) and value:
        if all(isinstance(each, Mapping) for each in value.values()):
            columns = list(islice(next(iter(value.values())), MOST_ROWS))
            cells = ([name, *map(row.get, columns)] for name, row in value.items())
            more = ["…"] * (len(next(iter(value.values()))) > MOST_ROWS)
            return _table(["", *columns, *more], cells, len(value))
        return _table([], value.items(), len(value))
    if isinstance(value, list | tuple) and value and _is_record(value[0]):
        columns = list(dict.fromkeys(name for each in value[:MOST_ROWS] for name in _fields(each)))
        records = ([getattr(each, name, None) for name in columns] for each in value)
        return _table(columns, records, len(value))
    return escape(_text(value))


def _text(value: Any) -> str:
    if isinstance(value, list | tuple | Mapping):
        more = f" and {len(value) - MOST_ROWS:,} more" * (len(value) > MOST_ROWS)
        return ", ".join(map(_text, islice(value, MOST_ROWS))) + more
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _table(headings: Sequence[str], rows: Iterable[Iterable[Any]], count: int) -> str:
    lines = ["".join(f"<th>{escape(str(name))}</th>" for name in headings)] * bool(headings)
    lines += ["".join(f"<td>{_html(cell)}</td>" for cell in row) for row in islice(rows, MOST_ROWS)]
    lines += [f"<td>and {count - MOST_ROWS:,} more</td>"] * (count > MOST_ROWS)
    # These classes keep Jupyter from reading the text between two dollar signs as a formula.
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def _is_record(value: Any) -> bool:
    return is_dataclass(value) and not isinstance(value, type)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
