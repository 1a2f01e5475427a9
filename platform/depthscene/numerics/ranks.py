"""Rows that are shared out among ranks, which can only add tensors together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

Sum = Callable[[Tensor], Tensor]
"""Adds a tensor across ranks. In one process it is the identity."""


@dataclass(frozen=True)
class Share:
    """Where this rank's rows stand among those of all ranks."""

    positions: Tensor
    total: int
    sum: Sum

    @classmethod
    def of(cls, ids: Tensor, rank: int, ranks: int, sum: Sum) -> Self:
        """Order all rows by their distinct ids, so that it does not matter who holds which."""
        ends = ids.new_zeros(ranks)
        ends[rank:] = len(ids)
        ends = sum(ends)
        by_rank = torch.arange(len(ids), device=ids.device) + ends[rank] - len(ids)
        everyone = cls(by_rank, int(ends[-1]), sum).gather(ids)
        return cls(torch.searchsorted(everyone.sort().values, ids), len(everyone), sum)

    def gather(self, mine: Tensor) -> Tensor:
        """Every rank's rows, in order."""
        everyone = mine.new_zeros((self.total, *mine.shape[1:]))
        return self.sum(everyone.index_copy_(0, self.positions, mine))
