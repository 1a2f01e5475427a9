"""A file under a folder, with what it is and which frame it belongs to."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from depthscene.data.layout.role_words import read_name

Role = Literal["colour", "depth", "companion", "other"]
View = tuple[tuple[str, ...], tuple[str, ...]]
"""What one frame's files have in common: their scene's folders, and the words of their name."""


@dataclass(frozen=True, slots=True)
class SortedFile:
    path: Path
    """Relative to the folder."""
    role: Role
    view: View
    rank: int = 0
    """See `Name.rank`."""
    perhaps_depth: bool = False


def scene_folders(file: PurePath) -> tuple[str, ...]:
    """A file's folders, less those such as `rgb` and `depth` that only say what kind it is."""
    return tuple(part for part in file.parts[:-1] if not read_name(part).is_only_a_role)
