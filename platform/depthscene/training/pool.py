"""A fixed pool of frames on the device, which blocks flow into and batches are drawn from."""

import numpy as np
import torch

from depthscene.cache.block_format import Arrays
from depthscene.contracts import Batch
from depthscene.numerics.raw_frames import widen


class Pool:
    """With `random`, a batch is drawn from the whole pool. Otherwise the oldest frames go first."""

    def __init__(
        self, capacity: int, device: torch.device, random: np.random.Generator | None = None
    ) -> None:
        self.capacity, self.device, self.random = capacity, device, random
        self.columns: Batch = {}
        self.free, self.filled = np.arange(capacity), np.arange(0)

    def put(self, arrays: Arrays) -> None:
        slots, self.free = np.split(self.free, [len(next(iter(arrays.values())))])
        self.filled = np.concatenate([self.filled, slots])
        parts = {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}
        for name, part in parts.items():
            if name not in self.columns:
                self.columns[name] = part.new_zeros(self.capacity, *part.shape[1:])
            if part.ndim > 1:
                longest = max(part.shape[1], self.columns[name].shape[1])
                self.columns[name], part = widen(self.columns[name], longest), widen(part, longest)
            if self.device.type == "cpu":  # torch's index_copy_ goes element by element
                self.columns[name].numpy()[slots] = part.numpy()
            else:
                self.columns[name].index_copy_(0, torch.from_numpy(slots).to(self.device), part)

    def take(self, size: int) -> Batch:
        size = min(size, len(self.filled))
        places = self.random.choice(len(self.filled), size, False) if self.random else range(size)
        slots, self.filled = self.filled[places], np.delete(self.filled, places)
        self.free = np.concatenate([self.free, slots])
        index = torch.from_numpy(slots).to(self.device)
        return {name: column.index_select(0, index) for name, column in self.columns.items()}
