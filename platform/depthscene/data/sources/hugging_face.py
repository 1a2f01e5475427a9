"""Hugging Face's image folder: a metadata table beside the images, or in each split's folder."""

from contextlib import suppress
from pathlib import Path

from depthscene.data.decoding.files import BadFileError
from depthscene.data.sources import manifest
from depthscene.data.sources.base import Choices, Listing
from depthscene.data.sources.columns import HEADINGS
from depthscene.data.sources.tables import read_rows
from depthscene.data.splits import SPLITS, splits_of_folders
from depthscene.errors import UserError

FILES = ("metadata.csv", "metadata.parquet")


def recognises(path: Path) -> bool:
    return path.is_dir() and bool(_tables(path))


def listing(path: Path, choices: Choices) -> Listing:
    result = Listing([])
    if not (tables := _tables(path)):
        raise UserError(f"{path} has no metadata.csv with the columns file_name and label.")
    for table, split in tables.items():
        part = manifest.listing(table, choices)
        names = (entry.name.split("/")[:-1] for entry in part.entries)
        splits = splits_of_folders({folder for name in names for folder in name[:2]})
        for entry in part.entries:
            inner = (splits[folder] for folder in entry.name.split("/")[:2] if folder in splits)
            entry.split = entry.split or split or next(inner, None)
            entry.name = f"{table.parent.name}/{entry.name}" if split else entry.name
        result.add(part)
    return result


def _tables(root: Path) -> dict[Path, str | None]:
    """Each that gives labels, with its folder's split."""
    splits = splits_of_folders(child.name for child in root.iterdir())
    folders = sorted(splits, key=lambda name: (SPLITS.index(splits[name]), name))
    found: dict[Path, str | None] = {}
    for folder, split in [(root, None), *((root / name, splits[name]) for name in folders)]:
        for table in (folder / name for name in FILES if (folder / name).is_file()):
            with suppress(BadFileError):
                header = {cell.strip().lower() for cell in next(read_rows(table, HEADINGS))[1]}
                if "label" in header and any(cell.endswith("file_name") for cell in header):
                    found[table] = split
    return found
