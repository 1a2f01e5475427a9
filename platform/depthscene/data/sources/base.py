"""What every kind of source hands to ingest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

from depthscene.bucket_path import known_path
from depthscene.data.decoding.depth import DepthMap, read_depth_file
from depthscene.data.decoding.files import read_content
from depthscene.data.recordings.base import Recording
from depthscene.data.recordings.registration import Registration
from depthscene.data.schema import StoredFrame
from depthscene.frames import Intrinsics


class Reader:
    """Fetches an entry's pixels, on a worker. This one takes `rgb` and `depth` to be paths."""

    def rgb(self, reference: str) -> bytes:
        return read_content(known_path(reference))

    def depth(self, reference: str, units_per_metre: float) -> DepthMap:
        return read_depth_file(known_path(reference), units_per_metre)


FILES = Reader()


@dataclass(slots=True)
class Entry:
    """One frame or one stretch of a recording, before its pixels are read."""

    name: str
    label: str
    rgb: str
    depth: str | None = None
    split: str | None = None
    group: str | None = None
    intrinsics: Intrinsics | None = None
    units_per_metre: float | None = None
    reader: Reader = FILES
    registration: Registration | None = None
    recording: Recording | None = None
    span: tuple[float, float] = (0, math.inf)
    """In seconds since the recording began."""
    stored: StoredFrame | None = None

    @classmethod
    def of_recording(cls, name: str, path: Path, recording: Recording) -> Self:
        entry = cls(name, "", str(path), str(path) if recording.has_depth else None)
        entry.intrinsics, entry.units_per_metre = recording.intrinsics, recording.units_per_metre
        entry.recording = recording
        return entry

    def lack_of_frames(self) -> str:
        """What to say of a recording that gave none."""
        when = f" from {self.span[0]:g} to {self.span[1]:g} s" * (self.span[1] < math.inf)
        cause = " with depth near enough in time. Check that one clock stamps both" * bool(
            self.depth
        )
        return f"{self.rgb}: has no colour frame{when}{cause}."

    def read_depth(self, units_per_metre: float) -> DepthMap:
        assert self.depth is not None
        depth = self.reader.depth(self.depth, units_per_metre)
        return self.registration(depth) if self.registration else depth


@dataclass(frozen=True)
class Choices:
    """The options that only some sources take."""

    depth: Literal["filled", "raw"] | None = None
    classes: Sequence[str] = ()
    seed: int | None = None
    every: float | None = None
    rgb_topic: str | None = None
    depth_topic: str | None = None
    labelled: bool = True
    """Whether a manifest must give labels."""
    camera: Intrinsics | None = None
    """For frames that have none of their own."""
    several: bool = False
    """Whether there are several sources, each of which may then be one class's folder."""


class Official(NamedTuple):
    """A published data set, and the size of a complete copy."""

    title: str
    frames: int


@dataclass
class Listing:
    entries: list[Entry]
    problems: list[str] = field(default_factory=list)
    """A line for each frame that could not be listed. The user may choose to skip these."""
    mistakes: list[str] = field(default_factory=list)
    """A line for each fault that is never skipped, such as an unknown split name."""
    broken: list[str] = field(default_factory=list)
    """A line for each recording that cannot be read. The user may choose to skip these too."""
    notices: list[str] = field(default_factory=list)
    """What was ignored, or read in a way that the user may not expect."""
    unlisted_labels: set[str] = field(default_factory=set)
    """The classes of the frames in `problems`, where they are known."""
    ignored_depth: Sequence[Path | str] = ()
    """Files or columns that the user may have meant as depth."""
    reader: Reader = FILES
    units_per_metre: float | None = None
    """Where the format fixes the depth unit."""
    official: Official | None = None
    recorded: dict[str, Any] = field(default_factory=dict)
    """Choices to keep in the data set's header."""
    stored_recordings: dict[str, Entry] = field(default_factory=dict)
    """By its fingerprint, a frame of each recording that a data set holds."""

    def notices_of_recordings(self) -> list[str]:
        return [line for each in self.entries if each.recording for line in each.recording.notices]

    def add(self, other: "Listing") -> None:
        for name in ("entries", "problems", "mistakes", "broken", "notices"):
            getattr(self, name).extend(getattr(other, name))
        self.unlisted_labels |= other.unlisted_labels
        self.stored_recordings |= other.stored_recordings
        self.ignored_depth = [*self.ignored_depth, *other.ignored_depth]


class Source(Protocol):
    """A module of this package."""

    @property
    def recognises(self) -> Callable[[Path], bool]: ...

    @property
    def listing(self) -> Callable[[Path, Choices], Listing]: ...
