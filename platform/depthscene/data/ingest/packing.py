"""The work of one ingest task: check some frames, and store the sound ones as shards."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from depthscene.data import schema
from depthscene.data.decoding.colour import examine_colour
from depthscene.data.decoding.doubts import Traits
from depthscene.data.decoding.files import BadFileError
from depthscene.data.ingest.checking import Checked, Faults, check_shot, thumbnail_of
from depthscene.data.ingest.planning import storable
from depthscene.data.ingest.tasks import Part
from depthscene.data.recordings.base import Shot
from depthscene.data.recordings.thinning import LEAST_CHANGE, change_between
from depthscene.data.writer import ShardSink, WrittenShard
from depthscene.frames import Intrinsics

SHARD_FRAMES = 48
SHARD_PIXELS = 32_000_000
"""A shard is decoded whole, so large images close it early."""
LEAD_S = 0.2


@dataclass
class Packed(Faults):
    shards: list[WrittenShard] = field(default_factory=list)
    traits: list[Traits] = field(default_factory=list)
    unpaired: int = 0
    """A recording's colour frames that had no depth near enough."""
    assumed: int = 0
    """Frames with depth and no intrinsics."""


@dataclass(frozen=True)
class Packer:
    sink: ShardSink
    rotate: int = 0

    def __call__(self, task: bytes) -> Packed:
        parts: list[Part] = pickle.loads(task)
        packed = Packed()
        frames = _copied(parts) if parts[0].entry.stored else self._read(parts, packed)
        for first in frames:
            packed.shards.append(self.sink.write(_one_shard(chain([first], frames))))
        return packed

    def _read(self, parts: list[Part], packed: Packed) -> Iterator[tuple[schema.Record, int]]:
        for part in parts:
            entry = part.entry
            for position, (shot, frame) in enumerate(self._kept(part, packed), part.position):
                packed.assumed += bool(frame.depth and not shot.intrinsics)
                packed.traits.append(Traits.of(frame.colour.shape, frame.camera, frame.depth))
                name = storable(entry.name + shot.suffix)
                # A split that has to be made is dealt later, once near copies are known.
                labels = (name, entry.label, entry.split or "train", entry.group or name)
                content = frame.file(), frame.colour.digest, frame.depth, frame.camera
                height, width = frame.colour.shape
                yield schema.Record(position, *labels, *content, frame.thumbnail), height * width

    def _kept(self, part: Part, packed: Packed) -> Iterator[tuple[Shot, Checked]]:
        unpaired: list[Shot] = []
        # A later part begins with the step before it, to know what was kept there.
        lead = (part.step or LEAD_S) if part.thinned and part.start > part.entry.span[0] else 0
        last: bytes | None = None
        try:
            for shot in replace(part, start=part.start - lead).shots(unpaired):
                before = lead > 0 and (shot.time or 0) < part.start
                frame = check_shot(shot, part.entry, self.rotate, Faults() if before else packed)
                if frame and (not last or change_between(last, frame.thumbnail) >= LEAST_CHANGE):
                    last = frame.thumbnail if part.thinned else None
                    if not before:
                        yield shot, frame
        except BadFileError as fault:
            packed.faults.append(BadFileError(str(fault)))
            packed.bad_frames += 1
        packed.unpaired += sum((shot.time or 0) >= part.start for shot in unpaired)


def _one_shard(frames: Iterator[tuple[schema.Record, int]]) -> Iterator[schema.Record]:
    pixels = 0
    for record, size in islice(frames, SHARD_FRAMES):
        yield record
        pixels += max(size, record.depth.values.size if record.depth else 0)
        if pixels >= SHARD_PIXELS:
            return


def _copied(parts: list[Part]) -> Iterator[tuple[schema.Record, int]]:
    """Frames of one stored shard, which are sound and upright, and fit in one again."""
    assert parts[0].entry.stored
    rows = schema.read_table(parts[0].entry.stored.shard).to_pylist()
    for part in parts:
        entry, stored = part.entry, part.entry.stored
        assert stored and entry.split
        row = rows[stored.place]
        depth = schema.stored_depth(row)
        small = stored.thumbnail or thumbnail_of(examine_colour(row["rgb"]), depth)
        labels = (entry.name, entry.label, entry.split, entry.group or entry.name)
        content = row["rgb"], stored.rgb_digest, depth, Intrinsics(*row["intrinsics"])
        yield schema.Record(part.position, *labels, *content, small), 0
