"""Progress on stderr: a live bar in a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 10


class Show(Protocol):
    def __call__(self, done: int, note: str = "") -> None: ...


@contextmanager
def progress(title: str, total: int) -> Iterator[Show]:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    live = console.is_terminal or console.is_jupyter
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    bar = Progress(*columns, console=console, disable=not live, redirect_stdout=False)
    task = bar.add_task(title, total=total, note="")
    printed_at, printed = time.monotonic(), 0

    def show(done: int, note: str = "") -> None:
        nonlocal printed_at, printed
        bar.update(task, completed=done, note=note)
        due = done == total or time.monotonic() - printed_at > SECONDS_BETWEEN_LINES
        if not live and due and done != printed:
            console.print(f"{title} {done}/{total} {note}".strip())
            printed_at, printed = time.monotonic(), done

    with bar:
        yield show
