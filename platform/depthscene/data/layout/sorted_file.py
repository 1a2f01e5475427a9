"""A file under a folder, with what it is and which frame it belongs to."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from depthscene.data.layout.role_words import read_name

Role = Literal["colour", "depth", "companion", "other"]
View = tuple[tuple[str, ...], tuple[str, ...]]
"""What one frame's files have in common: their scene's folders, and the words of their name."""
HOLDERS = ("data", "frames", "png", "raw")


@dataclass(frozen=True, slots=True)
class SortedFile:
    path: Path
    """Relative to the folder."""
    role: Role
    view: View
    rank: int = 0
    """See `Name.rank`."""
    perhaps_depth: bool = False


def telling_folders(file: PurePath) -> tuple[str, ...]:
    """A file's folders, less those that only hold frames: Replica's `results`, or cam0/`data`."""
    return tuple(
        part
        for level, part in enumerate(file.parts[:-1])
        if part != "results" and not (level and part in HOLDERS)
    )


def scene_folders(file: PurePath) -> tuple[str, ...]:
    """Less those such as `rgb` and `depth` too, which only say what kind of file it is."""
    return tuple(part for part in telling_folders(file) if not read_name(part).is_only_a_role)
