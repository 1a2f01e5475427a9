"""How much a frame's colour and depth images have to show, from 0 to 1."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

DIM_LEVEL, LARGEST_GAIN = 160.0, 32.0
USELESS_SNR, AMPLE_SNR = 2.0, 5.5
"""On NYUv2's training folds, colour falls below depth between the two."""
COARSE_PIXELS = 8
AMPLE_COVER = 0.7


def brightened(images: Tensor) -> Tensor:
    """A gain for images whose highlights are dim. It leaves well-lit ones as they are."""
    grey = images.float().mean(1).flatten(1)
    highlights = grey.mean(1) + 2 * grey.std(1)
    gain = (DIM_LEVEL / highlights.clamp(min=1)).clamp(1.0, LARGEST_GAIN)
    return (images * gain[:, None, None, None]).round().clamp(max=255).to(torch.uint8)


def colour_quality(images: Tensor) -> Tensor:
    """By the contrast between coarse patches, over the noise from one pixel to the next."""
    grey = images.float().mean(1, keepdim=True)
    signal = F.avg_pool2d(grey, COARSE_PIXELS).flatten(1).std(1)
    across = grey[..., 1:] - grey[..., :-1]
    noise = (across[..., 1:, :] - across[..., :-1, :]).abs().flatten(1).mean(1) / 2
    ratio = signal.clamp(min=1e-3) / noise.clamp(min=1e-3)
    return ((ratio / USELESS_SNR).log() / math.log(AMPLE_SNR / USELESS_SNR)).clamp(0, 1)


def depth_quality(images: Tensor, depth_input: str) -> Tensor:
    """By the share that is not holes, which are black in HHA and mid-grey in normals."""
    from_hole = images.float() - (0 if depth_input == "hha" else 127.5)
    cover = (from_hole.abs().amax(1) > 32).flatten(1).float().mean(1)
    return (cover / AMPLE_COVER).clamp(max=1)
