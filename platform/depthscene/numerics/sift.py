"""Upright SIFT on a regular grid (Lowe, IJCV 2004), and RootSIFT (Arandjelovic and Zisserman)."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from depthscene.numerics.constants import constant
from depthscene.numerics.products import LARGEST_BYTE

ORIENTATIONS = 8
BINS = 4
LENGTH = BINS * BINS * ORIENTATIONS
CLIP = 0.2
UNIT = 256
"""The norm of a descriptor in bytes."""
TINY = 1e-12


def patch_centres(
    height: int, width: int, patches: tuple[int, ...], step: int
) -> NDArray[np.float32]:
    """Each descriptor's (x, y), strictly between 0 and 1, in the order of `dense_sift`."""
    grids = []
    for patch in patches:
        ys, xs = (
            (np.array(_patch_starts(length, patch, step), np.float32) + patch / 2) / length
            for length in (height, width)
        )
        grids.append(np.stack(np.meshgrid(xs, ys), 2).reshape(-1, 2))
    return np.concatenate(grids)


def dense_sift(grey: Tensor, patches: Sequence[int], step: int) -> Tensor:
    """Raw histograms [B, N, 128] of images [B, H, W]. One sums to its patch's mean gradient.

    A NaN pixel is a hole: the gradients that touch it count as zero.
    """
    images, height, width = grey.shape
    margin = _overhang(max(patches))
    planes = _orientation_planes(grey, margin)
    histograms = []
    for patch in patches:
        window = constant(_bin_window, patch, device=grey.device)
        ys, xs = (_patch_starts(length, patch, step) for length in (height, width))
        skip = margin - _overhang(patch)
        # The window is separable: bin down the rows, then along the columns.
        rows = _bin(planes.flatten(1)[skip:], window, ys)
        cells = _bin(rows.view(-1, planes.shape[-1]).T[skip:], window, xs)
        cells = cells.view(len(xs), BINS, len(ys), BINS, images, ORIENTATIONS)
        histograms.append(cells.permute(4, 2, 0, 3, 1, 5).reshape(images, -1, LENGTH))
    return torch.cat(histograms, 1) if len(patches) > 1 else histograms[0]


def to_bytes(histograms: Tensor, *, root: bool, contrast_floor: float) -> Tensor:
    """Normalised descriptors as uint8. Those fainter than the floor shrink towards zero."""
    contrast = histograms.sum(-1, keepdim=True)
    clipped = torch.minimum(histograms, CLIP * histograms.norm(dim=-1, keepdim=True))
    if root:
        clipped.sqrt_()
    length = UNIT * (contrast / max(contrast_floor, TINY)).clamp(max=1)
    clipped *= length / clipped.norm(dim=-1, keepdim=True).clamp(min=TINY)
    return clipped.round_().clamp_(max=LARGEST_BYTE).to(torch.uint8)


def face_right(descriptors: Tensor) -> tuple[Tensor, Tensor]:
    """Mirror the descriptors whose gradient points left on the whole, and say which those were.

    A patch and its mirror image then share one descriptor.
    """
    cells = descriptors.unflatten(-1, (BINS, BINS, ORIENTATIONS))
    rightwards = torch.tensor([3.0, 2, 0, -2, -3, -2, 0, 2], device=cells.device)
    mirrored = descriptors.float() @ rightwards.repeat(BINS * BINS) < 0
    mirror = cells.flip(-2, -1).roll(ORIENTATIONS // 2 + 1, -1).flatten(-3)
    return torch.where(mirrored[..., None], mirror, descriptors), mirrored


def _patch_starts(length: int, patch: int, step: int) -> range:
    return range((length - patch) % step // 2, length - patch + 1, step)


def _overhang(patch: int) -> int:
    """The outer bins reach half a bin past the patch."""
    return math.ceil(patch / BINS / 2)


def _orientation_planes(grey: Tensor, margin: int) -> Tensor:
    """Gradient magnitude shared between the two nearest orientations: [H, B, 8, W], zero padded."""
    edged = F.pad(grey.float()[:, None], (1, 1, 1, 1), mode="replicate")[:, 0]
    dx, dy = (
        F.pad(difference.nan_to_num_().transpose(0, 1), (margin, margin, 0, 0, margin, margin))[
            :, :, None
        ]
        for difference in (
            edged[:, 1:-1, 2:] - edged[:, 1:-1, :-2],
            edged[:, 2:, 1:-1] - edged[:, :-2, 1:-1],
        )
    )
    half = ORIENTATIONS // 2
    turn = torch.atan2(dy, dx).mul_(half / math.pi)
    centres = torch.arange(ORIENTATIONS, device=grey.device, dtype=turn.dtype)[:, None]
    centres = torch.where(centres > half, centres - ORIENTATIONS, centres)
    # The distance round the circle is half - ||turn - centre| - half|; the weight is 1 less that.
    weights = (turn - centres).abs_().sub_(half).abs_().sub_(half - 1).relu_()
    return weights.mul_((dx * dx).addcmul_(dy, dy).sqrt_().mul_(0.5)).contiguous()


def _bin_window(patch: int) -> NDArray[np.float32]:
    """Each pixel's weight in each bin along one axis: a triangle under Lowe's Gaussian."""
    reach = patch / 2 + _overhang(patch)
    pixels = np.arange(0.5 - reach, reach) / (patch / BINS)
    centres = np.arange(BINS)[:, None] - (BINS - 1) / 2
    window = (1 - abs(pixels - centres)).clip(min=0) * np.exp(-0.5 * (pixels / (BINS / 2)) ** 2)
    return np.asarray(window / window.sum(), np.float32)


def _bin(lines: Tensor, window: Tensor, starts: range) -> Tensor:
    """[length, rest] to [patches, 4, rest], by one product over overlapping views."""
    views = lines[starts.start :].unfold(0, window.shape[1], starts.step)[: len(starts)]
    return torch.bmm(window.expand(len(starts), -1, -1), views.transpose(1, 2))
