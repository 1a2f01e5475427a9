"""Divides a listing into tasks, and reads a task's frames. Ingest and predict share both."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise

from depthscene.data.decoding.files import naming
from depthscene.data.recordings.base import Shot, one_in_each_step, start_of
from depthscene.data.recordings.thinning import KEPT_WHOLE, step_for
from depthscene.data.sources.base import Entry
from depthscene.errors import UserError

FRAMES_PER_PART = 1800


@dataclass(frozen=True)
class Part:
    """A frame, or a stretch of a recording. Frames are numbered on from its position."""

    position: int
    entry: Entry
    start: float = 0
    end: float = 0
    step: float = 0
    thinned: bool = False
    """Whether frames that look like the last one kept are left out."""

    def shots(self, unpaired: list[Shot]) -> Iterator[Shot]:
        """Colour frames that have no depth near enough go to `unpaired`, without their pixels."""
        entry, recording = self.entry, self.entry.recording
        if recording is None:
            yield Shot(
                partial(entry.reader.rgb, entry.rgb),
                entry.read_depth if entry.depth else None,
                intrinsics=entry.intrinsics,
                files=(entry.rgb, entry.depth),
            )
            return

        def paired(shot: Shot) -> bool:
            if lacks := recording.has_depth and not shot.depth:
                unpaired.append(replace(shot, colour=bytes))
            return not lacks

        shots = filter(paired, recording.shots(self.start, self.end, self.step))
        own = entry.intrinsics == recording.intrinsics  # not so where the user gave others
        with naming(entry.rgb, ""):
            for shot in one_in_each_step(shots, self.step):
                yield (
                    shot if own and shot.intrinsics else replace(shot, intrinsics=entry.intrinsics)
                )


def unpaired_notices(entries: list[Entry], met: int) -> list[str]:
    """`met` counts those that were found in reading, and the recordings know of the rest."""
    known = {id(each.recording): each.recording.unpaired for each in entries if each.recording}
    count = met + sum(known.values())
    return [f"Passed over {count:,} colour frames with no depth near in time."] * bool(count)


def check_every(every: float | None) -> None:
    if every is not None and not (isinstance(every, int | float) and 0 <= every < math.inf):
        raise UserError(f"--every is {every!r}. Give seconds between frames, or 0 for every frame.")


def tasks_for(entries: list[Entry], every: float | None, size: int) -> list[list[Part]]:
    """A task has up to `size` frames of one split, a stored shard, or one part of a recording."""
    batches: dict[object, list[Part]] = {}
    position = 0
    for entry in entries:
        if entry.recording is None:
            kind = entry.stored.shard if entry.stored else entry.split
            batches.setdefault(kind, []).append(Part(position, entry))
            position += 1
        else:
            for part in _parts(entry, every):
                batches[position] = [replace(part, position=position)]
                position += entry.recording.frames + 1
    return [
        [part for _, part in task]
        for batch in batches.values()
        for _, task in groupby(enumerate(batch), lambda numbered: numbered[0] // size)
    ]


def _parts(entry: Entry, every: float | None) -> Iterator[Part]:
    """They do not depend on the number of workers, so neither does the data set."""
    recording = entry.recording
    assert recording is not None
    start, end = entry.span[0], min(entry.span[1], recording.seconds)
    thinned = every is None and recording.frames > KEPT_WHOLE
    step = step_for(recording, end - start) if thinned else every or 0
    frames = recording.frames * (end - start) / recording.seconds
    count = max(1, min(recording.most_parts, math.ceil(frames / FRAMES_PER_PART)))
    cuts = (start + (end - start) * number / count for number in range(1, count))
    # Cuts fall between steps, so that no step gives two parts a frame each.
    between = {start_of(round(cut / step), step) if step else cut for cut in cuts}
    edges = [start, *sorted(cut for cut in between if start < cut < end), end]
    return (Part(0, entry, *each, step, thinned) for each in pairwise(edges))
