"""Finds the files that carry timestamps, and pairs their colour and depth by time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from depthscene.data.decoding.files import BadFileError
from depthscene.data.layout.clocks import Stamped, check_clocks, nearest_pairs, tolerance_for
from depthscene.data.layout.sorted_file import SortedFile
from depthscene.data.layout.stamps import stamped, stamps_in_names

Scene = tuple[str, ...]
Streams = dict[tuple[str, ...], list[Path]]
LISTED: tuple[str, ...] = ("",)
"""The stream of the files that a list names, which leaves out the rest."""


@dataclass
class Timed:
    """One recording's files."""

    colours: dict[Path, int]
    depths: dict[Path, int]
    pairs: list[tuple[Path, Path | None]] = field(default_factory=list)
    tolerance: int = 0

    @property
    def pairs_by_name(self) -> bool:
        """Whether the pairs needed no clock, as those of photographs do not."""
        return all(
            not depth or self.depths[depth] == self.colours[rgb] for rgb, depth in self.pairs
        )

    def leftovers(self) -> list[str]:
        """A line for each file without a partner."""
        paired = {file for pair in self.pairs for file in pair}
        files = (file for file in (*self.colours, *self.depths) if file not in paired)
        return [lack_of_partner(file, file in self.colours) for file in files]

    def pair(self) -> None:
        if not self.depths:
            self.pairs = [
                (file, None) for file in sorted(self.colours, key=self.colours.__getitem__)
            ]
            return
        colours, depths = self.colours.values(), self.depths.values()
        check_clocks([min(depths) - min(colours), max(depths) - max(colours)])
        self.tolerance = tolerance_for(colours, depths)
        frames = sorted(
            Stamped(stamp, stamp, stream is self.depths, file)
            for stream in (self.colours, self.depths)
            for file, stamp in stream.items()
        )
        self.pairs = [(c.content, d.content) for c, d in nearest_pairs(frames, self.tolerance) if d]
        if 2 * len(self.pairs) < min(len(colours), len(depths)):
            raise BadFileError(
                f"has only {len(self.pairs):,} of {len(colours):,} colour frames with depth within "
                f"{self.tolerance / 1e6:.0f} ms. Check that both were stamped by one clock."
            )


def lack_of_partner(file: Path, is_colour: bool) -> str:
    return f"{file}: its {'depth file' if is_colour else 'colour image'} is missing."


def timed_sequences(
    colours: list[SortedFile], depths: list[SortedFile], listed: dict[Path, int]
) -> Iterator[Timed]:
    scenes: dict[Scene, tuple[Streams, Streams]] = defaultdict(lambda: ({}, {}))
    for side, files in enumerate((colours, depths)):
        for file in files:
            words, number = stamped(file.path)
            if number or file.path in listed:
                key = LISTED if file.path in listed else words
                scenes[file.view[0]][side].setdefault(key, []).append(file.path)

    def with_stamps(files: list[Path]) -> dict[Path, int]:
        is_listed = all(file in listed for file in files)
        if not is_listed and len({(file.parent, file.suffix) for file in files}) > 1:
            return {}  # two streams, which pairing by name reports if they clash
        stamps = [listed[file] for file in files] if is_listed else stamps_in_names(files)
        return dict(zip(files, stamps, strict=True)) if stamps else {}

    for sides in scenes.values():
        colour_streams, depth_streams = map(_whole, sides)
        for words, own in colour_streams.items():
            only = len(colour_streams) == len(depth_streams) == 1  # such as c_TIME and d_TIME
            partners = next(iter(depth_streams.values())) if only else depth_streams.get(words, [])
            timed = Timed(with_stamps(own), with_stamps(partners))
            if timed.colours and (timed.depths or (not depths and len(own) > 1)):
                yield timed


def _whole(streams: Streams) -> Streams:
    """A number that differs in every name, as in 000001_TIME.png, counts frames and not streams."""
    if LISTED in streams:
        return {LISTED: streams[LISTED]}
    if any(len(files) > 1 for files in streams.values()):
        return streams
    joined: Streams = defaultdict(list)
    for words, files in streams.items():
        joined[tuple(word for word in words if not word.isdigit())] += files
    return joined
