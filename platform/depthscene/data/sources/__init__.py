"""The kinds of source. A new one is a module here and a line in SOURCES."""

from pathlib import Path

from depthscene.data.layout.file_tree import is_hidden
from depthscene.data.sources import (
    folders,
    hugging_face,
    manifest,
    mit67,
    nyuv2,
    stored,
    sun397,
    sunrgbd,
)
from depthscene.data.sources.base import Choices, Source
from depthscene.data.sources.captures import is_recording_file
from depthscene.errors import UserError, suggestion

SOURCES: dict[str, Source] = {
    "dataset": stored,
    "nyuv2": nyuv2,
    "sunrgbd": sunrgbd,
    "mit67": mit67,
    "sun397": sun397,
    "manifest": manifest,
    "huggingface": hugging_face,
    "folders": folders,
}
"""In the order in which they are tried."""


def unwrapped(path: Path) -> Path:
    """The manifest or download inside folders that only wrap it, as unzipping leaves them."""
    inner = path
    while inner.is_dir():
        if any(source.recognises(inner) for source in SOURCES.values() if source is not folders):
            return inner
        entries = [entry for entry in inner.iterdir() if not is_hidden(entry.name)]
        inside = [entry for entry in entries if entry.is_dir() and not entry.is_symlink()]
        if len(inside) != 1:
            break
        inner = inside[0]
    return path


def choose_format(path: Path, asked: str | None) -> str:
    if asked is not None and asked not in SOURCES:
        raise UserError(
            f"The format {asked!r} is unknown. {suggestion(asked, SOURCES)} "
            f"The formats are: {', '.join(SOURCES)}."
        )
    if not (path.is_file() or path.is_dir()):
        raise UserError(
            f"The source {path} does not exist. Give a manifest, a recording or a folder."
        )
    name = asked or next(name for name, source in SOURCES.items() if source.recognises(path))
    if path.is_file() and name not in ("manifest", "nyuv2") and not is_recording_file(path):
        raise UserError(f"The source {path} is a file, and the {name} format is a folder.")
    return name


def check_choices(formats: list[str], choices: Choices) -> None:
    name = " and ".join(dict.fromkeys(formats))
    if choices.depth is not None and not {"nyuv2", "sunrgbd"} & set(formats):
        raise UserError(f"--depth applies to nyuv2 and sunrgbd, and this source is {name}.")
    if choices.depth not in (None, "filled", "raw"):
        raise UserError(f"--depth is filled or raw, not {choices.depth!r}.")
    if choices.classes and "sun397" not in formats:
        raise UserError(f"--classes applies to sun397, and this source is {name}.")
    if (choices.seed or 0) < 0:
        raise UserError(f"--seed is {choices.seed}, and cannot be negative.")
