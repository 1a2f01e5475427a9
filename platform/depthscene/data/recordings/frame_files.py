"""A folder of frames as a recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from depthscene.data.decoding.colour import examine_colour
from depthscene.data.decoding.depth import DepthMap, read_depth_file
from depthscene.data.decoding.files import BadFileError, read_content
from depthscene.data.recordings.base import Recording, Shot
from depthscene.data.recordings.registration import Registration
from depthscene.data.recordings.thinning import change_between
from depthscene.frames import Intrinsics
from depthscene.numerics.near_copies import thumbnail

NEIGHBOURS_SAMPLED = 5
MOST_CHANGE_IN_A_FRAME = 0.65
"""About a shift by a twenty-fifth of the image. Photographs of one room differ by more."""


class FramePair(NamedTuple):
    rgb: Path
    depth: Path | None
    intrinsics: Intrinsics | None
    registration: Registration | None


@dataclass(kw_only=True)
class FrameFolder(Recording):
    folder: Path
    pairs: list[tuple[float, FramePair]]
    """With their times, in order."""
    is_timed: bool = False
    """Whether those times are more than assumed."""

    def shots(self, start: float, end: float, step: float) -> Iterator[Shot]:
        for time, (rgb, depth, intrinsics, registration) in self.pairs:
            if start <= time < end:
                yield Shot(
                    partial(read_content, rgb),
                    depth_reader(depth, registration),
                    time,
                    f"/{rgb.relative_to(self.folder).as_posix()}",
                    intrinsics,
                    files=(str(rgb), str(depth)),
                )


def depth_reader(
    file: Path | None, registration: Registration | None
) -> Callable[[float], DepthMap] | None:
    if file is None:
        return None
    read = partial(read_depth_file, file)
    return (lambda units: registration(read(units))) if registration else read


def is_footage(files: Sequence[Path]) -> bool:
    """Whether numbered images follow each other as a video's do, and are not just photographs."""
    neighbours, cuts = list(pairwise(files)), 0
    sampled = neighbours[:: max(1, len(neighbours) // NEIGHBOURS_SAMPLED)][:NEIGHBOURS_SAMPLED]
    for pair in sampled:
        try:
            first, second = (thumbnail(examine_colour(read_content(f)).preview) for f in pair)
            cuts += change_between(first, second) > MOST_CHANGE_IN_A_FRAME
        except BadFileError:  # it is reported when it is read for good
            cuts += 1
        if cuts > len(sampled) // NEIGHBOURS_SAMPLED:
            return False
    return True
