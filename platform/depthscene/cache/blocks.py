"""The cache of encoded frames: a folder for each encoder, and a block for each shard of a data set.

A block is named by the frames in it and written whole or not at all, so runs and data sets share
one cache, and a killed run leaves only finished blocks.
"""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
import torch

from depthscene.cache.block_format import Arrays, pack
from depthscene.data import schema
from depthscene.data.dataset import Dataset
from depthscene.frames import Frame
from depthscene.numerics.cores import map_on_cores
from depthscene.s3 import raise_if_outage
from depthscene.storage import Location
from depthscene.tables import UNREADABLE, read_table, write_table

FRAMES_AT_ONCE = 16
NETWORK_BATCH = {"cpu": 4, "cuda": FRAMES_AT_ONCE}
"""Rounding follows a batch's size, so with any other a frame would depend on its neighbours."""

FrameEncoder = Callable[[Sequence[Frame]], Arrays]

log = logging.getLogger(__name__)
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Blocks:
    dataset: Dataset
    folder: Location
    make_encoder: Callable[[], FrameEncoder] = field(compare=False)
    device: str

    def digests(self, shard: int) -> list[bytes]:
        rows = self.dataset.shard_rows(shard)
        return list(self.dataset.index["frame_digest"].take(rows).to_pylist())

    def file(self, shard: int) -> Location:
        name = hashlib.sha256(b"".join(self.digests(shard))).hexdigest()[:32]
        return self.folder / f"{name}.parquet"

    def holds(self, shard: int, block: pa.Table) -> bool:
        return "digest" in block.column_names and block["digest"].to_pylist() == self.digests(shard)

    def plan(self, split: str) -> tuple[list[int], dict[int, list[Location]]]:
        """The shards with new frames, and for every missing block the files that hold the rest."""
        present = set(self.folder.children())
        missing = [shard for shard in self.dataset.shards(split) if self.file(shard) not in present]
        file_of: dict[bytes, Location] = {}

        def note(file: Location) -> None:
            with suppress(*UNREADABLE, KeyError):
                digests = read_table(file, ["digest"])["digest"].to_pylist()
                file_of.update(dict.fromkeys(digests, file))

        with ThreadPoolExecutor() as threads:
            list(threads.map(note, present if missing else ()))
        found = {shard: set(map(file_of.get, self.digests(shard))) for shard in missing}
        donors = {shard: list(filter(None, files)) for shard, files in found.items()}
        return [shard for shard in missing if None in found[shard]], donors

    def read(
        self, shard: int, donors: Sequence[Location] = (), stored: pa.Table | None = None
    ) -> pa.Table:
        """A block that is missing or damaged is made on the spot, from the `stored` frames."""
        try:
            if self.holds(shard, block := read_table(self.file(shard))):
                return block
            raise pa.ArrowInvalid("it holds other frames")
        except FileNotFoundError:
            pass
        except UNREADABLE as error:
            raise_if_outage(error)
            log.warning("%s was damaged (%s). Encoding it again.", self.file(shard), error)
        write_table(block := self._build(shard, donors, stored), self.file(shard), "none")
        return block

    def _build(self, shard: int, donors: Sequence[Location], stored: pa.Table | None) -> pa.Table:
        wanted, parts = pa.array(digests := self.digests(shard)), []
        for file in donors:
            with suppress(*UNREADABLE):
                block = read_table(file)
                parts.append(block.filter(pc.is_in(block["digest"], wanted)))
        known = {digest for part in parts for digest in part["digest"].to_pylist()}
        if new := [place for place, digest in enumerate(digests) if digest not in known]:
            rows = (self.dataset.read_stored(shard) if stored is None else stored).to_pylist()
            with _one_at_a_time:
                encode = _encoder(self)

            def encoded(places: list[int]) -> pa.Table:
                frames = [schema.decode_frame(rows[place]) for place in places]
                return pack([digests[place] for place in places], encode(frames))

            size = NETWORK_BATCH[self.device]
            batches = (new[start : start + size] for start in range(0, len(new), size))
            with _one_at_a_time if self.device == "cpu" else nullcontext():  # it takes every core
                parts += map_on_cores(encoded, batches, torch.device(self.device))
        table = pa.concat_tables(parts)
        return table.take(pc.index_in(wanted, table["digest"].combine_chunks()))


@lru_cache(maxsize=1)
def _encoder(blocks: Blocks) -> FrameEncoder:
    return blocks.make_encoder()
