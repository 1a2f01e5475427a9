"""A worker's frames: resident on its device where they fit, and streamed where they do not."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import psutil
import torch
from numpy.typing import NDArray

from depthscene.contracts import Batch, World
from depthscene.engine.blocks import Blocks, join, widen
from depthscene.engine.partition import labels_and_groups

BlockReader = Callable[[Blocks, Sequence[int]], Iterator[Batch]]
"""Yields the named blocks, in order."""

SHUFFLE_WINDOW_BYTES = 256 << 20


def read_in_turn(blocks: Blocks, shards: Sequence[int]) -> Iterator[Batch]:
    return map(blocks.read, shards)


class BaseShard(ABC):
    """`rows` are in ascending order."""

    def __init__(
        self, rows: NDArray[np.int64], labels: NDArray[np.int64], groups: NDArray[np.int64]
    ) -> None:
        self.rows, self.labels, self.groups = rows, labels, groups
        self.memo: dict[Hashable, Any] = {}
        self._subsets: dict[bytes, Self] = {}

    def __len__(self) -> int:
        return len(self.rows)

    @abstractmethod
    def batches(self, size: int, seed: int | None = None) -> Iterator[Batch]: ...

    def subset(self, keep: NDArray[np.bool_]) -> Self:
        """Shares this shard's data. Asking again gives the same object, and so the same memo."""
        if (key := keep.tobytes()) not in self._subsets:
            part = copy.copy(self)
            BaseShard.__init__(part, self.rows[keep], self.labels[keep], self.groups[keep])
            self._subsets[key] = part
        return self._subsets[key]


class ResidentShard(BaseShard):
    def __init__(
        self,
        columns: Batch,
        rows: NDArray[np.int64],
        labels: NDArray[np.int64],
        groups: NDArray[np.int64],
    ) -> None:
        super().__init__(rows, labels, groups)
        self.device = next(iter(columns.values())).device
        self.columns = columns | {"label": torch.tensor(labels, device=self.device)}
        self.stored_rows = rows

    def batches(self, size: int, seed: int | None = None) -> Iterator[Batch]:
        places = np.searchsorted(self.stored_rows, self.rows)
        if seed is not None:
            np.random.default_rng(seed).shuffle(places)
        on_device = torch.from_numpy(places).to(self.device)
        for start in range(0, len(places), size):
            index = on_device[start : start + size]
            yield {name: column.index_select(0, index) for name, column in self.columns.items()}


class StreamedShard(BaseShard):
    """Shuffles the order of the blocks, and then the frames within a window of several blocks."""

    def __init__(
        self, blocks: Blocks, rows: NDArray[np.int64], device: torch.device, read: BlockReader
    ) -> None:
        super().__init__(rows, *labels_and_groups(blocks.dataset, rows))
        self.blocks, self.device, self.read = blocks, device, read

    def batches(self, size: int, seed: int | None = None) -> Iterator[Batch]:
        shards = _shards_holding(self.blocks, self.rows)
        random = None if seed is None else np.random.default_rng(seed)
        if random:
            random.shuffle(shards)
        window: list[Batch] = []
        held_bytes = 0
        for count, block in enumerate(self.read(self.blocks, shards), 1):
            places, block = _own_rows(block, self.rows)
            block["label"] = torch.from_numpy(self.labels[places])
            window.append({name: column.to(self.device) for name, column in block.items()})
            held_bytes += sum(column.nbytes for column in block.values())
            if count < len(shards) and held_bytes < (SHUFFLE_WINDOW_BYTES if random else 0):
                continue
            columns = join(window)
            window.clear()
            frames = len(columns["label"])
            order = torch.tensor(random.permutation(frames) if random else np.arange(frames))
            whole = frames if count == len(shards) else frames - frames % size
            order = order.to(self.device)
            for start in range(0, whole, size):
                index = order[start : start + size]
                yield {name: column.index_select(0, index) for name, column in columns.items()}
            window, held_bytes = [{k: v[order[whole:]] for k, v in columns.items()}], 0
            del columns


def open_shard(
    blocks: Blocks,
    rows: NDArray[np.int64],
    world: World,
    resident_gb: float | None = None,
    read: BlockReader = read_in_turn,
) -> BaseShard:
    shards = _shards_holding(blocks, rows)
    first = blocks.read(shards[0])
    row_bytes = sum(column.nbytes for column in first.values()) / len(first["row"])
    room = _spare_bytes(world) / 3 if resident_gb is None else resident_gb * 1e9
    if row_bytes * len(rows) > room:
        return StreamedShard(blocks, rows, world.device, read)
    columns: Batch = {}
    for shard in shards:
        places, block = _own_rows(first if shard == shards[0] else blocks.read(shard), rows)
        for name, part in block.items():
            if name not in columns:
                columns[name] = part.new_zeros(len(rows), *part.shape[1:], device=world.device)
            if part.ndim > 1:
                longest = max(part.shape[1], columns[name].shape[1])
                columns[name], part = widen(columns[name], longest), widen(part, longest)
            columns[name][places] = part.to(world.device)
    return ResidentShard(columns, rows, *labels_and_groups(blocks.dataset, rows))


def _shards_holding(blocks: Blocks, rows: NDArray[np.int64]) -> list[int]:
    return np.unique(blocks.dataset.index["shard"].to_numpy()[rows]).tolist()


def _own_rows(block: Batch, rows: NDArray[np.int64]) -> tuple[NDArray[np.int64], Batch]:
    """The part of a block that lies in `rows`, and where."""
    held = block["row"].numpy()
    places = np.searchsorted(rows, held).clip(max=len(rows) - 1)
    own = rows[places] == held
    part = {k: v if own.all() else v[own] for k, v in block.items() if k != "row"}
    return places[own], part


def _spare_bytes(world: World) -> float:
    if world.device.type == "cuda":
        return torch.cuda.mem_get_info(world.device)[0]
    return psutil.virtual_memory().available / world.size
