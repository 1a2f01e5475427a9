"""Results go to stdout: tables for people, or one JSON object."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter
from rich import box
from rich.console import Console
from rich.table import Table

Result = TypeVar("Result")
AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON object.")]

console = Console(markup=False, highlight=False, emoji=False)
"""Class and file names are the user's text, so nothing in them is read as markup."""


def show(result: Result, as_json: bool, render: Callable[[Result], None]) -> None:
    if as_json:
        print(json.dumps(dataclasses.asdict(result), default=str))  # type: ignore[call-overload]
    else:
        render(result)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    console.print(table)
