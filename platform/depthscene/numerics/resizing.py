"""Resizing by area, as OpenCV's INTER_AREA does it, in operations that ONNX has."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from depthscene.numerics.constants import constant


def resize_by_area(images: Tensor, size: tuple[int, int]) -> Tensor:
    """[B,H,W,...] to float32 at (height, width): each pixel is the mean of the area that it covers.

    The weights are whole numbers, so sums of bytes are exact and the same on every device.
    """
    if images.shape[1:3] == size:
        return images.float()
    total = 1
    for length in size:  # whole rows are copied much faster than pixels, so the axes take turns
        old, rows = images.shape[1], images.flatten(2).contiguous()
        total *= old // math.gcd(old, length)
        indices, weights = constant(_overlaps, old, length, device=rows.device)
        shares = weights.float()
        sums = rows.index_select(1, indices[0]) * shares[0, :, None]
        for tap in range(1, len(indices)):
            sums.addcmul_(rows.index_select(1, indices[tap]).float(), shares[tap, :, None])
        images = sums.unflatten(2, images.shape[2:]).transpose(1, 2)
    return images / total


def _overlaps(old: int, new: int) -> NDArray[np.int64]:
    """[2, taps, new]: the old pixels under each new one, and how much of it each covers."""
    unit = math.gcd(old, new)
    old_width, new_width = new // unit, old // unit
    starts = np.arange(new) * new_width
    first, last = starts // old_width, (starts + new_width - 1) // old_width
    sources = first + np.arange((last - first).max() + 1)[:, None]
    ends = np.minimum((sources + 1) * old_width, starts + new_width)
    weights = (ends - np.maximum(sources * old_width, starts)).clip(min=0)
    # A spare tap repeats the last pixel, so that a NaN spreads no further than it lies.
    return np.stack([np.minimum(sources, last), weights])
