"""Tells frames in which a camera shows nothing of the room."""

import math

import torch
from torch import Tensor

from depthscene.frames import BLANK_SPREAD, FRAME_MEDIAN_METRES, MEDIAN_SAMPLES
from depthscene.numerics.resizing import resize_by_area

BLACK_LEVEL = 24
COARSE_SIDE = 24


def is_blank(images_BHW3: Tensor) -> Tensor:
    """Flat or, but for its noise and a timestamp, black."""
    sample = images_BHW3[:, ::2, ::2].contiguous()
    levels = sample.flatten(1, 2).transpose(1, 2).contiguous().float()
    mean = levels.mean(2, keepdim=True)
    flat = (levels - mean).square_().mean(2).amax(1) < BLANK_SPREAD**2
    dim = mean.amax((1, 2)) <= 2 * BLACK_LEVEL
    if sample.is_cpu and not torch.compiler.is_exporting() and not dim.any():
        return flat
    coarse = resize_by_area(sample, (COARSE_SIDE, COARSE_SIDE)).round().amax(3).flatten(1)
    rising = coarse.sort(1).values
    low, high = rising[:, COARSE_SIDE**2 // 20], rising[:, -(COARSE_SIDE**2) // 20]
    return flat | (dim & (high < BLACK_LEVEL) & (high - low <= BLANK_SPREAD))


def is_out_of_reach(depth_BHW: Tensor) -> Tensor:
    """Whether the median reading is nearer or further than any room's, as when an obstacle is."""
    step = max(1, math.isqrt(depth_BHW.shape[1] * depth_BHW.shape[2] // MEDIAN_SAMPLES))
    sample = depth_BHW[:, ::step, ::step].flatten(1)
    nearest, farthest = FRAME_MEDIAN_METRES
    readings, near, far = (
        (mask & (sample > 0)).float().sum(1)
        for mask in (sample > 0, sample < nearest, sample > farthest)
    )
    return (2 * torch.maximum(near, far) > readings) & (100 * readings >= sample.shape[1])
