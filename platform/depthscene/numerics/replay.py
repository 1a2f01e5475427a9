"""Replays a function of many small CUDA kernels as one graph, once its inputs' shapes recur."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

CALLS_BEFORE_CAPTURE = 2
MAX_GRAPHS = 4
"""A graph keeps its working memory, so later shapes run as they are."""


@contextmanager
def capturing(
    graph: torch.cuda.CUDAGraph, stream: torch.cuda.Stream, pool: Any = None
) -> Iterator[None]:
    # Freeing any graph frees its stream's cuBLAS workspace, so each takes one from its own pool.
    torch._C._cuda_clearCublasWorkspaces()
    try:
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor
    idle: torch.cuda.Event


class Replayed:
    """Wraps `function(*tensors, **options)`, which must never wait for the device."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._calls: dict[Hashable, int] = {}
        self._recordings: dict[Hashable, _Recording] = {}
        self._lock = threading.Lock()

    def __call__(self, *tensors: Tensor, **options: Hashable) -> Tensor:
        key = (tuple((t.shape, t.dtype, t.device) for t in tensors), tuple(options.items()))
        # A graph's buffers outlive the caller's inference mode.
        with self._lock, torch.cuda.device(tensors[0].device), torch.inference_mode(False):
            if key not in self._recordings:
                if torch.cuda.is_current_stream_capturing() or not self._worth_recording(key):
                    return self._function(*tensors, **options)
                self._recordings[key] = self._record(tensors, options)
            recording = self._recordings[key]
            recording.idle.wait()  # the last caller may have used another stream
            for buffer, tensor in zip(recording.inputs, tensors, strict=True):
                buffer.copy_(tensor)
            recording.graph.replay()
            output = recording.output.clone()
            recording.idle.record()
            return output

    def _worth_recording(self, key: Hashable) -> bool:
        if len(self._recordings) >= MAX_GRAPHS:
            return False
        self._calls[key] = self._calls.get(key, 0) + 1
        return self._calls[key] > CALLS_BEFORE_CAPTURE

    def _record(self, tensors: tuple[Tensor, ...], options: dict[str, Hashable]) -> _Recording:
        inputs = [tensor.clone() for tensor in tensors]
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # cuBLAS sets itself up for each stream and thread
            self._function(*inputs, **options)
        with capturing(graph, stream):
            output = self._function(*inputs, **options)
        return _Recording(graph, inputs, output, torch.cuda.Event())
