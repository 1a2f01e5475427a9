"""Keeps ROS 1 readers open between uses, since opening one reads the bag's whole index."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MOST_IDLE = 2

_lock = threading.Lock()
_shelves: list[list[tuple[Path, Any]]] = []
"""The idle readers of each `readers_kept` that is under way."""


@contextmanager
def readers_kept() -> Iterator[None]:
    with _lock:
        _shelves.append([])
    try:
        yield
    finally:
        with _lock:
            for _, reader in _shelves.pop():
                reader.close()


def take(path: Path) -> Any:
    """An open reader that nobody else will use, or None."""
    with _lock:
        for shelf in _shelves[-1:]:
            if place := [n for n, (kept, _) in enumerate(shelf) if kept == path]:
                return shelf.pop(place[0])[1]
    return None


def put_back(path: Path, reader: Any) -> None:
    with _lock:
        shelf = _shelves[-1] if _shelves and not reader.is2 else None
        if shelf is None:
            reader.close()
            return
        shelf.append((path, reader))
        if len(shelf) > MOST_IDLE:
            shelf.pop(0)[1].close()
