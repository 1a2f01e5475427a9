"""The work of one ingest task: check some frames, and store the sound ones as shards."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from depthscene.data.colour import ColourFacts, examine_colour
from depthscene.data.depth import AbsurdDepthError, DepthMap
from depthscene.data.files import BadFileError, naming
from depthscene.data.images import paired_depth, upright_camera
from depthscene.data.schema import Record
from depthscene.data.sources.base import Entry, Reader
from depthscene.data.splits import SPLITS
from depthscene.data.writer import ShardSink, WrittenShard

SHARD_FRAMES = 48
SHARD_PIXELS = 32_000_000
"""A shard is decoded whole, so large images close it early."""

Task = list[tuple[int, Entry]]
"""Entries of one split, each with its position in the source."""


def tasks_for(entries: list[Entry]) -> Iterator[Task]:
    for split in (*SPLITS, None):
        members = [(n, entry) for n, entry in enumerate(entries) if entry.split == split]
        for start in range(0, len(members), SHARD_FRAMES):
            yield members[start : start + SHARD_FRAMES]


@dataclass
class Packed:
    shards: list[WrittenShard] = field(default_factory=list)
    faults: list[BadFileError] = field(default_factory=list)
    absurd_medians: list[float] = field(default_factory=list)
    off_centre: int = 0
    """Frames whose principal point lies far from the middle of the image."""


@dataclass(frozen=True)
class Packer:
    reader: Reader
    units_per_metre: float
    sink: ShardSink

    def __call__(self, task: Task) -> Packed:
        packed, pixels = Packed(), 0
        records: list[Record] = []
        for position, entry in task:
            if checked := self._check(position, entry, packed):
                record, (height, width) = checked
                records.append(record)
                pixels += max(height * width, record.depth.values.size if record.depth else 0)
                _, _, cx, cy = record.intrinsics
                packed.off_centre += max(abs(cx / width - 0.5), abs(cy / height - 0.5)) > 0.15
            if pixels >= SHARD_PIXELS:
                packed.shards.append(self.sink.write(records))
                records, pixels = [], 0
        if records:
            packed.shards.append(self.sink.write(records))
        return packed

    def _check(
        self, position: int, entry: Entry, packed: Packed
    ) -> tuple[Record, tuple[int, int]] | None:
        """The depth file is checked even after its colour image fails, so one pass finds both."""
        faults_before = len(packed.faults)
        colour: ColourFacts | None = None
        depth: DepthMap | None = None
        try:
            with naming(entry.rgb, ""):
                rgb = self.reader.rgb(entry.rgb)
                colour = examine_colour(rgb)
                camera = upright_camera(entry.intrinsics, colour.shape, colour.orientation)
        except BadFileError as fault:
            packed.faults.append(BadFileError(str(fault)))
        try:
            if entry.depth is not None:
                with naming(entry.depth, ""):
                    depth = self.reader.depth(entry.depth, self.units_per_metre)
                    if colour is not None:
                        depth = paired_depth(depth, colour.shape, colour.orientation)
        except AbsurdDepthError as fault:
            packed.faults.append(AbsurdDepthError(str(fault)))
            packed.absurd_medians.append(fault.median)
        except BadFileError as fault:
            packed.faults.append(BadFileError(str(fault)))
        if colour is None or len(packed.faults) > faults_before:
            return None
        labels = (entry.name, entry.label, str(entry.split), str(entry.group))
        return Record(position, *labels, rgb, colour.digest, depth, camera), colour.shape
