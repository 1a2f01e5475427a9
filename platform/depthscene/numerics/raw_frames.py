"""Frames of one size as tensors, just as a camera gives them. An ONNX graph starts from these."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.frames import Frame, Intrinsics

PIXELS_AT_ONCE = {"cpu": 2**19, "cuda": 2**25}
"""On a CPU the work should stay in the cache; on a GPU each launch should have much to do."""


class RawFrames(NamedTuple):
    rgb: Tensor
    """uint8 [B,H,W,3]."""
    depth: Tensor | None
    """Metres [B,h,w], with 0 at holes."""
    intrinsics: Tensor
    """[B,4] at the colour images' size. On the CPU, where reading it makes no GPU wait."""
    lens: Intrinsics | None = None
    """In an export: the camera that fixes the size of any window, which a graph cannot vary."""

    @classmethod
    def of(cls, frames: Sequence[Frame], device: torch.device) -> Self:
        def stacked(arrays: list) -> Tensor:
            return torch.from_numpy(np.stack(arrays)).to(device)

        depth = None if frames[0].depth is None else stacked([frame.depth for frame in frames])
        cameras = torch.tensor([frame.intrinsics for frame in frames], dtype=torch.float32)
        return cls(stacked([frame.rgb for frame in frames]), depth, cameras)

    def intrinsics_at(self, shape: tuple[int, ...]) -> Tensor:
        cameras = Intrinsics(*self.intrinsics.unbind(1))  # type: ignore[arg-type]
        return torch.stack(cameras.resized(self.rgb.shape[1:], shape), 1)  # type: ignore[arg-type]


def by_size(
    prepare: Callable[[RawFrames], dict[str, Tensor]], frames: Sequence[Frame], device: torch.device
) -> dict[str, Tensor]:
    """Prepare frames of any sizes. A column's second axis is padded with zeros to the longest."""
    alike = defaultdict(list)
    for index, frame in enumerate(frames):
        alike[frame.rgb.shape[:2], None if frame.depth is None else frame.depth.shape].append(index)
    order, parts = [], []
    for shapes, indices in alike.items():
        pixels = max(height * width for height, width in filter(None, shapes))
        at_once = max(1, PIXELS_AT_ONCE[device.type] // pixels)
        order += indices
        for start in range(0, len(indices), at_once):
            some = [frames[index] for index in indices[start : start + at_once]]
            parts.append(prepare(RawFrames.of(some, device)))
    columns = {name: _joined([part[name] for part in parts]) for name in parts[0]}
    places = np.argsort(order).tolist()
    return columns if len(alike) == 1 else {name: each[places] for name, each in columns.items()}


def widen(column: Tensor, length: int) -> Tensor:
    short = length - column.shape[1]
    return F.pad(column, (0, 0) * (column.ndim - 2) + (0, short)) if short else column


def _joined(parts: list[Tensor]) -> Tensor:
    if parts[0].ndim == 1:
        return torch.cat(parts)
    longest = max(part.shape[1] for part in parts)
    return torch.cat([widen(part, longest) for part in parts])
