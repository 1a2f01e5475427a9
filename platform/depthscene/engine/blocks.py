"""The cache of encoded frames: one Arrow block for each shard of the training split.

A block is written whole or not at all and carries its own checksum, so runs can fill one cache
together, and a killed run leaves only finished blocks.
"""

import hashlib
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F

from depthscene.contracts import Batch, Method
from depthscene.data.dataset import Dataset
from depthscene.errors import RunError
from depthscene.numerics.precision import fast_precision
from depthscene.storage import Location, home

FORMAT_VERSION = 1
TRAIN = "train"
FRAMES_AT_ONCE = 16


class DamagedBlock(RunError):
    """The block has been deleted, so encoding again mends the cache."""


@dataclass(frozen=True)
class Blocks:
    dataset: Dataset
    folder: Location

    @classmethod
    def of(cls, dataset: Dataset, method: Method) -> "Blocks":
        key = json.dumps([FORMAT_VERSION, dataset.fingerprint, method.encoding()], sort_keys=True)
        return cls(
            dataset, home() / "cache" / "encoded" / hashlib.sha256(key.encode()).hexdigest()[:24]
        )

    def file(self, shard: int) -> Location:
        return self.folder / f"block-{shard:06d}.arrow"

    def missing(self) -> list[int]:
        present = set(self.folder.children())
        return [shard for shard in self.dataset.shards(TRAIN) if self.file(shard) not in present]

    def write(self, shard: int, batch: Batch) -> None:
        arrays = {name: column.cpu().contiguous().numpy() for name, column in batch.items()}
        layout = {name: (array.dtype.name, array.shape) for name, array in arrays.items()}
        columns = {name: _as_bytes_by_row(array) for name, array in arrays.items()}
        metadata = {"layout": json.dumps(layout), "crc32": _checksum(arrays)}
        record = pa.record_batch(columns, metadata=metadata)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_file(sink, record.schema) as writer:
            writer.write(record)
        self.file(shard).write_bytes(sink.getvalue())

    def read(self, shard: int) -> Batch:
        """A block's columns, with `row`, on the CPU."""
        file = self.file(shard)
        try:
            record = pa.ipc.open_file(file.read_buffer()).get_batch(0)
            arrays = {
                name: np.frombuffer(record[name].buffers()[1], dtype, np.prod(shape)).reshape(shape)
                for name, (dtype, shape) in json.loads(record.schema.metadata[b"layout"]).items()
            }
            if _checksum(arrays) != record.schema.metadata[b"crc32"].decode():
                raise ValueError("its checksum is wrong")
        except (FileNotFoundError, pa.ArrowException, ValueError, KeyError, TypeError) as error:
            file.remove()
            raise DamagedBlock(f"The cached block {file} was damaged ({error}).") from None
        return {name: torch.tensor(array) for name, array in arrays.items()}


class BlockEncoder:
    """Encodes one shard of the data set into its block."""

    def __init__(self, blocks: Blocks, method: Method, device: torch.device) -> None:
        self.blocks, self.device = blocks, device
        self.encoder = method.encoder(pretrained=True).eval().to(device)

    @torch.no_grad()
    def __call__(self, shard: int) -> None:
        rows, frames = self.blocks.dataset.read_shard(shard, TRAIN)
        batches = []
        for start in range(0, len(frames), FRAMES_AT_ONCE):
            prepared = self.encoder.prepare(frames[start : start + FRAMES_AT_ONCE], self.device)
            with fast_precision(self.device):
                batches.append(self.encoder(prepared))
        self.blocks.write(shard, join(batches) | {"row": torch.tensor(rows)})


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


def _as_bytes_by_row(array: np.ndarray) -> pa.Array:
    buffer = pa.py_buffer(array.reshape(-1).view(np.uint8))
    return pa.Array.from_buffers(pa.binary(array.nbytes // len(array)), len(array), [None, buffer])


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    return ",".join(
        f"{name}{array.shape}{zlib.crc32(array.data)}" for name, array in arrays.items()
    )
