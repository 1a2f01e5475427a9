"""Replays a function of many small CUDA kernels as one graph: one launch in place of hundreds."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

CALLS_BEFORE_CAPTURE = 2
MAX_GRAPHS = 4
"""A graph keeps its working memory, so later shapes run as they are."""

log = logging.getLogger(__name__)
_training_graphs: WeakSet[torch.cuda.CUDAGraph] = WeakSet()


class Recording:
    """A function, which must never wait for the device, as captured on the current stream."""

    def __init__(self, function: Callable[..., Any], *tensors: Tensor, pool: Any = None) -> None:
        self.inputs, self.graph = [tensor.clone() for tensor in tensors], torch.cuda.CUDAGraph()
        # Freeing any graph frees its stream's cuBLAS workspace, so each takes one from its own
        # pool. torch has no public call for that.
        torch._C._cuda_clearCublasWorkspaces()
        try:
            stream = torch.cuda.current_stream()
            with torch.cuda.graph(self.graph, pool, stream, capture_error_mode="thread_local"):
                self.output = function(*self.inputs)
        finally:
            torch._C._cuda_clearCublasWorkspaces()

    def __call__(self, *tensors: Tensor) -> Any:
        for buffer, tensor in zip(self.inputs, tensors, strict=True):
            buffer.copy_(tensor)
        self.graph.replay()
        return self.output


def captured(function: Callable[..., Any], *tensors: Tensor, pool: Any = None) -> Recording | None:
    """None where the function cannot be captured. No kernel of it has run, either way."""
    try:
        return Recording(function, *tensors, pool=pool)
    except RuntimeError as error:
        cause = str(error.__context__ or error).partition("\n")[0]
        log.warning("Going on more slowly, since a CUDA graph could not be captured: %s", cause)
    # Until some capture ends well, torch's generator refuses to draw random numbers outside one.
    Recording(torch.clone, tensors[0])
    return None


@contextmanager
def _on_stream(stream: torch.cuda.Stream) -> Iterator[None]:
    stream.wait_stream(outer := torch.cuda.current_stream(stream.device))
    with torch.cuda.stream(stream):
        yield
    outer.wait_stream(stream)


@cache
def _training_stream(device: torch.device) -> torch.cuda.Stream:
    """Memory is cached stream by stream, so a search's trials all keep to one."""
    return torch.cuda.Stream(device)


def on_training_stream(device: torch.device) -> AbstractContextManager:
    """A graph cannot be captured on the default stream, nor with autograd state made there."""
    return _on_stream(_training_stream(device)) if device.type == "cuda" else nullcontext()


class ReplayedStep:
    """Takes the first steps plainly, since they tune kernels and allocate state, then captures."""

    def __init__(self, step: Callable[[dict[str, Tensor]], None], plain_steps: int) -> None:
        self.step, self.plain_steps = step, plain_steps
        self.recording: Recording | None = None

    def __call__(self, batch: dict[str, Tensor]) -> None:
        self.plain_steps -= 1
        if self.plain_steps == -1:
            # Folds take turns and a step leaves nothing in the pool, so they can all share one.
            self.recording = captured(
                lambda *columns: self.step(dict(zip(batch, columns, strict=True))),
                *batch.values(),
                pool=next((other.pool() for other in _training_graphs), None),
            )
            if self.recording:
                _training_graphs.add(self.recording.graph)
        if self.recording:
            self.recording(*batch.values())
        else:
            self.step(batch)


class Replayed:
    """Wraps `function(*tensors, **options)`, and replays it once its inputs' shapes recur."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function, self._lock = function, threading.Lock()
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, tuple[Recording, torch.cuda.Event]] = {}

    def __call__(self, *tensors: Tensor, **options: Hashable) -> Tensor:
        key = (tuple((t.shape, t.dtype, t.device) for t in tensors), tuple(options.items()))
        function = partial(self._function, **options)
        # A graph's buffers outlive the caller's inference mode.
        with self._lock, torch.cuda.device(tensors[0].device), torch.inference_mode(False):
            if key not in self._recordings:
                if len(self._recordings) >= MAX_GRAPHS or torch.cuda.is_current_stream_capturing():
                    return function(*tensors)
                self._calls[key] += 1
                if self._calls[key] != CALLS_BEFORE_CAPTURE + 1:
                    return function(*tensors)
                with _on_stream(torch.cuda.Stream()):
                    function(*tensors)  # cuBLAS sets itself up for each stream and thread
                    recording = captured(function, *tensors)
                if not recording:
                    return function(*tensors)
                self._recordings[key] = recording, torch.cuda.Event()
            recording, idle = self._recordings[key]
            idle.wait()  # the last caller may have used another stream
            output = recording(*tensors).clone()
            idle.record()
            return output
