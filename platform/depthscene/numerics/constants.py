"""Tables that depend on sizes alone, kept on the device: each copy to a GPU waits for its queue."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor


def constant(table: Callable[..., Any], *sizes: Hashable, device: torch.device) -> Tensor:
    """`table(*sizes)` as a tensor, which must not be changed."""
    # An export's tensors are stand-ins, which must not outlive it.
    make = _kept.__wrapped__ if torch.compiler.is_exporting() else _kept
    return make(table, sizes, device)


@lru_cache
def _kept(table: Callable[..., Any], sizes: tuple[Hashable, ...], device: torch.device) -> Tensor:
    return torch.tensor(table(*sizes), device=device)
