"""What every kind of recording gives: frames in time, each decoded only if it is wanted."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from depthscene.data.decoding.depth import DepthMap
from depthscene.data.decoding.files import UPRIGHT
from depthscene.frames import Intrinsics

MOST_PARTS = 16
"""Each part opens its recording again, which takes longer the longer the recording is."""
EARLY = 1e-3
"""Each step begins this share of a step early, to hold a stamp that was rounded down."""


@dataclass(frozen=True)
class Shot:
    colour: Callable[[], bytes | NDArray[Any]]
    """An image file, or RGB pixels."""
    depth: Callable[[float], DepthMap] | None
    """From units per metre to depth in the colour camera's view."""
    time: float | None = None
    """In seconds since the recording began."""
    suffix: str = ""
    """What follows the recording's name in this frame's."""
    intrinsics: Intrinsics | None = None
    """Where they may change from frame to frame."""
    orientation: int = UPRIGHT
    """Of pixels, which have no EXIF tag."""
    files: tuple[str, str | None] | None = None
    """Where the frame has files of its own."""

    def names(self, recording: str) -> tuple[str, str | None]:
        """What a fault in its colour, and one in its depth, is laid to."""
        return self.files or (recording + self.suffix, f"The depth of {recording}{self.suffix}")


@dataclass(kw_only=True)
class Recording(ABC):
    """Small enough to send to a worker, and holding no open file."""

    frames: int
    seconds: float
    """Every frame's time is below this."""
    has_depth: bool
    sample: bytes = field(repr=False)
    """A little of its content, to know it by."""
    began: float = 0
    """By its own clock."""
    unpaired: int = 0
    """Colour frames that are known to have no depth near enough, and that `shots` leaves out."""
    intrinsics: Intrinsics | None = None
    units_per_metre: float | None = None
    unit_is_stated: bool = False
    """Whether the unit is more than a convention."""
    most_parts: int = MOST_PARTS
    notices: list[str] = field(default_factory=list)

    @property
    def fingerprint(self) -> str:
        """The same for a recording wherever it lies and whatever it is called."""
        return hashlib.sha256(f"{self.began} {self.frames}".encode() + self.sample).hexdigest()[:16]

    @abstractmethod
    def shots(self, start: float, end: float, step: float) -> Iterator[Shot]:
        """The frames from `start` until `end`. Only the first pair in each `step` is needed."""


def step_of(time: float, step: float) -> int:
    return math.floor(time / step + EARLY)


def start_of(number: int, step: float) -> float:
    return (number - EARLY) * step


def one_in_each_step(shots: Iterable[Shot], step: float) -> Iterator[Shot]:
    last = None
    for shot in shots:
        if not step or last != (last := step_of(shot.time or 0, step)):
            yield shot
