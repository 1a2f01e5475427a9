"""The cache of encoded frames: one Arrow block for each shard of the training split.

A block is written whole or not at all and carries its own checksum, so runs can fill one cache
together, and a killed run leaves only finished blocks.
"""

import hashlib
import json
import logging
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache

import torch
import torch.nn.functional as F

from depthscene.contracts import Batch, Method
from depthscene.data.dataset import Dataset
from depthscene.engine.block_format import UNREADABLE, Arrays, pack, unpack
from depthscene.errors import RunError
from depthscene.frames import Frame
from depthscene.numerics.precision import fast_precision
from depthscene.storage import Location, home

FORMAT_VERSION = 1
TRAIN = "train"
FRAMES_AT_ONCE = 16

log = logging.getLogger(__name__)
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Blocks:
    dataset: Dataset
    folder: Location
    method: Method = field(compare=False)

    @classmethod
    def of(cls, dataset: Dataset, method: Method) -> "Blocks":
        key = json.dumps([FORMAT_VERSION, dataset.fingerprint, method.encoding()], sort_keys=True)
        name = hashlib.sha256(key.encode()).hexdigest()[:24]
        return cls(dataset, home() / "cache" / "encoded" / name, method)

    def file(self, shard: int) -> Location:
        return self.folder / f"block-{shard:06d}.arrow"

    def missing(self) -> list[int]:
        present = set(self.folder.children())
        return [shard for shard in self.dataset.shards(TRAIN) if self.file(shard) not in present]

    def write(self, shard: int, batch: Batch) -> None:
        arrays = {name: column.cpu().contiguous().numpy() for name, column in batch.items()}
        self.file(shard).write_bytes(pack(arrays))

    def read(self, shard: int) -> Batch:
        """A block's columns, with `row`, on the CPU."""
        return {name: torch.tensor(array) for name, array in self.arrays(shard).items()}

    def arrays(self, shard: int) -> Arrays:
        """A block that is missing or damaged is encoded on the spot, on the CPU."""
        try:
            return unpack(self.file(shard).read_buffer())
        except FileNotFoundError:
            pass
        except UNREADABLE as error:
            log.warning(
                "The cached block %s was damaged (%s). Encoding it again.", self.file(shard), error
            )
        with _one_at_a_time:
            _encoder(self)(shard)
        try:
            return unpack(self.file(shard).read_buffer())
        except UNREADABLE as error:
            raise RunError(f"{self.folder} does not keep what is written: {error}") from None


class BlockEncoder:
    """Encodes one shard of the data set into its block."""

    def __init__(self, blocks: Blocks, method: Method, device: torch.device) -> None:
        self.blocks, self.device = blocks, device
        self.encoder = method.encoder(pretrained=True).eval().to(device)
        # No thread may launch kernels while another records a CUDA graph.
        self.turn = threading.Lock() if device.type == "cuda" else nullcontext()

    def __call__(self, shard: int) -> None:
        rows, frames = self.blocks.dataset.read_shard(shard, TRAIN)
        self.blocks.write(shard, self.encode(frames) | {"row": torch.tensor(rows)})

    @torch.no_grad()
    def encode(self, frames: Sequence[Frame]) -> Batch:
        """The result is on the CPU."""
        batches = []
        with self.turn:
            for start in range(0, len(frames), FRAMES_AT_ONCE):
                prepared = self.encoder.prepare(frames[start : start + FRAMES_AT_ONCE], self.device)
                with fast_precision(self.device):
                    batches.append(self.encoder(prepared))
            return {name: column.cpu() for name, column in join(batches).items()}


@lru_cache(maxsize=1)
def _encoder(blocks: Blocks) -> BlockEncoder:
    # Building a network draws random numbers, which must not shift those of training.
    with torch.random.fork_rng(devices=[]):
        return BlockEncoder(blocks, blocks.method, torch.device("cpu"))


def join(batches: Sequence[Batch]) -> Batch:
    """Concatenate batches, padding each column's second axis to its longest."""
    joined = {}
    for name in batches[0]:
        parts = [batch[name] for batch in batches]
        if parts[0].ndim > 1:
            longest = max(part.shape[1] for part in parts)
            parts = [widen(part, longest) for part in parts]
        joined[name] = torch.cat(parts)
    return joined


def widen(column: torch.Tensor, length: int) -> torch.Tensor:
    short = length - column.shape[1]
    return F.pad(column, (0, 0) * (column.ndim - 2) + (0, short)) if short else column
