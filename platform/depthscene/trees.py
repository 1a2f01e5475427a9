"""Measures and deletes whole folders. A symbolic link inside one is never followed."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from pyarrow import fs

from depthscene.storage import Location


def file_sizes(folder: Location) -> dict[Path, int]:
    """The bytes of every file under a folder, by its relative path. A link counts as a file."""
    if not folder.is_local:
        everything = fs.FileSelector(folder.path, allow_not_found=True, recursive=True)
        found = folder.filesystem.get_file_info(everything)
        return {
            Path(each.path).relative_to(folder.path): each.size for each in found if each.is_file
        }
    sizes = {}
    for parent, folders, files in os.walk(folder.path):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for file in (Path(parent, name) for name in files + links):
            with suppress(FileNotFoundError):  # a running run replaces its files
                sizes[file.relative_to(folder.path)] = file.lstat().st_size
    return sizes


def is_link(location: Location) -> bool:
    return location.is_local and Path(location.path).is_symlink()


def resolved(location: Location) -> Location:
    """With no links and no `..`. Object storage has neither."""
    return Location(os.path.realpath(location.path)) if location.is_local else location


def delete(location: Location) -> None:
    """Delete a file, a link or a folder, if it is there."""
    if not location.is_local:
        location.remove()
    elif (path := Path(location.path)).is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
