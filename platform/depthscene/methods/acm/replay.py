"""Runs a training step as a CUDA graph: one launch in place of hundreds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from weakref import WeakSet

import torch

from depthscene.contracts import Batch
from depthscene.numerics.replay import capturing

_live_graphs: WeakSet[torch.cuda.CUDAGraph] = WeakSet()


@cache
def _training_stream(device: torch.device) -> torch.cuda.Stream:
    """Memory is cached stream by stream, so a search's trials all keep to one."""
    return torch.cuda.Stream(device)


@contextmanager
def on_training_stream(device: torch.device) -> Iterator[None]:
    """A graph cannot be captured on the default stream, nor with autograd state made there."""
    if device.type != "cuda":
        yield
        return
    stream, outer = _training_stream(device), torch.cuda.current_stream(device)
    stream.wait_stream(outer)
    with torch.cuda.stream(stream):
        yield
    outer.wait_stream(stream)


class ReplayedStep:
    """Takes the first steps plainly, since they tune kernels and allocate state, then captures."""

    def __init__(self, step: Callable[[Batch], None], plain_steps: int) -> None:
        self.step = step
        self.plain_steps = plain_steps
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: Batch = {}

    def __call__(self, batch: Batch) -> None:
        if self.plain_steps:
            self.plain_steps -= 1
            self.step(batch)
            return
        if self.graph is None:
            self.inputs = {name: column.clone() for name, column in batch.items()}
            self.graph = self._capture()
        for name, column in batch.items():
            self.inputs[name].copy_(column)
        self.graph.replay()

    def _capture(self) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Folds take turns and a step leaves nothing in the pool, so they can all share one.
        pool = next((other.pool() for other in _live_graphs), None)
        with capturing(graph, torch.cuda.current_stream(), pool):
            self.step(self.inputs)
        _live_graphs.add(graph)
        return graph
