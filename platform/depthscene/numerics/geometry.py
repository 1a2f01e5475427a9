"""Surfaces in depth maps. Depth is [B,H,W] in metres with 0 at holes; intrinsics are [B,4].

The camera looks along z, with x to the right and y down. Pixels count from 1.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

SAME_SURFACE_TOLERANCE = 0.03
"""Interpolation that moves a depth by more than this share of it has crossed an edge."""
CELLS_ACROSS, PATCH_CELLS, FAR_RATIO, LEAST_SUPPORT = 80, 11, 1.25, 0.25
"""A far patch is under 11/80 of the image wide, and a quarter further than what surrounds it."""
TINY = 1e-30

Terms = list[tuple[Tensor, int]]
"""(images, power): asks for the sliding sum, along one axis, of pixel x offset ** power."""


def inverse_depth(depth: Tensor) -> Tensor:
    """1/depth, which is linear across a plane's image. It is 0 wherever depth is not a distance."""
    return depth.reciprocal().nan_to_num_(0, 0, 0).clamp_min_(0)


def pixel_offsets(depth: Tensor, intrinsics: Tensor, stride: int = 1) -> tuple[Tensor, Tensor]:
    """Each column's [B,1,W] and each row's [B,H,1] distance from the principal point, in pixels."""
    height, width = depth.shape[-2:]
    columns = torch.arange(1, width + 1, stride, device=depth.device)
    rows = torch.arange(1, height + 1, stride, device=depth.device)
    return columns - intrinsics[:, 2, None, None], rows[:, None] - intrinsics[:, 3, None, None]


def resize_depth(depth: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize to (height, width). Planes stay flat, holes stay holes and edges stay sharp."""
    if depth.shape[-2:] == tuple(size):
        return depth
    inverse = inverse_depth(depth).reshape(-1, 1, *depth.shape[-2:])
    nearest = F.interpolate(inverse, size, mode="nearest-exact")
    coverage = F.interpolate(inverse.sign(), size, mode="bilinear")
    smooth = F.interpolate(inverse, size, mode="bilinear") / coverage
    on_one_surface = (smooth - nearest).abs() < SAME_SURFACE_TOLERANCE * nearest
    resized = inverse_depth(torch.where(on_one_surface, smooth, nearest))
    return resized.reshape(*depth.shape[:-2], *size)


def without_far_patches(inverse: Tensor) -> Tensor:
    """Inverse depth, with holes where a small patch lies far behind all that is around it.

    Stereo mismatches and shiny floors give such patches. This is a morphological opening, which
    leaves planes at any slant as they are.
    """
    height, width = inverse.shape[1:]
    cell = max(1, round(max(height, width) / CELLS_ACROSS))
    nearest = F.max_pool2d(inverse[:, None], cell, ceil_mode=True)
    span = max(1, round(max(nearest.shape[2:]) * PATCH_CELLS / CELLS_ACROSS))
    rows, columns = (min(span, side) for side in nearest.shape[2:])

    def over_windows(cells: Tensor, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
        return reduce(reduce(cells.unfold(2, rows, 1), -1).unfold(3, columns, 1), -1)

    # A window that is nearly all holes vouches for nothing in it.
    lonely = over_windows(nearest.sign(), torch.mean) < LEAST_SUPPORT
    by_window = over_windows(nearest, torch.amax).masked_fill(lonely, math.inf)
    padded = F.pad(by_window, (columns - 1, columns - 1, rows - 1, rows - 1), value=math.inf)
    least = over_windows(padded, torch.amin) / FAR_RATIO
    least = F.interpolate(least, scale_factor=cell)[:, 0, :height, :width]
    return inverse * (inverse >= least)


def surface_normals(depth: Tensor, intrinsics: Tensor, radius: int, stride: int = 1) -> Tensor:
    """Unit normals [B,3,H,W] that point away from the camera, at every `stride`-th pixel.

    Each is that of the least-squares plane through the inverse depths in a square window: zero
    at a hole, and where the window's valid pixels lie on one line.
    """
    intrinsics = intrinsics.to(depth)
    inverse = inverse_depth(depth)
    valid = inverse.sign()
    window_sums: Callable = _window_sums_by_convolution if depth.is_cuda else _window_sums_by_shifts
    window_sums = _window_sums_apart if torch.compiler.is_exporting() else window_sums

    # Sums of 1, x, y and inverse depth w, with x and y measured from each window's own centre.
    # Measured from the image's corner they would cancel, and float32 would not do.
    n, y, yy, w, yw = window_sums(
        [(valid, 0), (valid, 1), (valid, 2), (inverse, 0), (inverse, 1)], radius, stride, axis=1
    )
    n, x, xx, y, xy, yy, w, xw, yw = window_sums(
        [(n, 0), (n, 1), (n, 2), (y, 0), (y, 1), (yy, 0), (w, 0), (w, 1), (yw, 0)],
        radius,
        stride,
        axis=2,
    )
    # In place, since a fresh image costs more than the arithmetic: n² times each covariance.
    for product, first, second in ((xx, x, x), (xy, x, y), (yy, y, y), (xw, x, w), (yw, y, w)):
        product.mul_(n).addcmul_(first, second, value=-1)

    # Cramer's rule without its division: only the direction matters.
    x_slope = (xw * yy).addcmul_(yw, xy, value=-1)
    y_slope = yw.mul_(xx).addcmul_(xw, xy, value=-1)
    spread = xx.mul_(yy)
    determinant = torch.addcmul(spread, xy, xy, value=-1, out=yy)
    at_centre = torch.mul(w, determinant, out=xw)
    at_centre.addcmul_(x_slope, x, value=-1).addcmul_(y_slope, y, value=-1).div_(n)

    defined = determinant.sub_(spread, alpha=1e-5).sign_().clamp_min_(0)
    orientation = defined.mul_(valid[:, ::stride, ::stride]).mul_(at_centre.sign())
    columns, rows = pixel_offsets(depth, intrinsics, stride)
    at_centre.addcmul_(x_slope, columns, value=-1).addcmul_(y_slope, rows, value=-1)
    x_slope.mul_(intrinsics[:, 0, None, None])
    y_slope.mul_(intrinsics[:, 1, None, None])
    scale = w.mul_(n).mul_(n).mul_(n).add_(TINY).reciprocal_()  # or the squares could overflow
    for component in (x_slope, y_slope, at_centre):
        component.mul_(scale)
    squared_length = torch.mul(x_slope, x_slope, out=xx)
    squared_length.addcmul_(y_slope, y_slope).addcmul_(at_centre, at_centre)
    orientation.mul_(squared_length.add_(TINY).rsqrt_())
    return (
        torch.stack([x_slope, y_slope, at_centre], 1)
        .mul_(orientation[:, None])
        .nan_to_num_(0, 0, 0)
    )


def _window_sums_apart(terms: Terms, radius: int, stride: int, axis: int) -> list[Tensor]:
    """For ONNX, where the number of frames is open and writing into part of a tensor is slow."""
    offsets = range(-radius, radius + 1)
    shape = (1, 1, -1, 1) if axis == 1 else (1, 1, 1, -1)
    taps = [torch.tensor([float(at**power) for at in offsets]).view(shape) for power in range(3)]
    strides, padding = ((stride, 1), (radius, 0)) if axis == 1 else ((1, stride), (0, radius))
    return [
        F.conv2d(images[:, None], taps[power], None, strides, padding).squeeze(1).clone()
        for images, power in terms
    ]


def _window_sums_by_convolution(terms: Terms, radius: int, stride: int, axis: int) -> Tensor:
    """One launch. A depthwise convolution runs in full float32, whatever the TF32 switches say."""
    # Every image is a channel, so that each term's sums come out contiguous.
    channels = torch.cat([images for images, _ in terms])
    offsets = torch.arange(-radius, radius + 1, dtype=channels.dtype, device=channels.device)
    powers = (torch.ones_like(offsets), offsets, offsets * offsets)
    taps = torch.cat([powers[power].expand(len(images), 1, -1) for images, power in terms])
    strides, padding = ((stride, 1), (radius, 0)) if axis == 1 else ((1, stride), (0, radius))
    with torch.autocast(channels.device.type, enabled=False):
        sums = F.conv2d(channels, taps.unsqueeze(4 - axis), None, strides, padding, 1, len(taps))
    return sums.unflatten(0, (len(terms), -1))


def _window_sums_by_shifts(terms: Terms, radius: int, stride: int, axis: int) -> Tensor:
    """On a CPU this beats a convolution, which pads so few channels out to a vector's width."""
    shape = list(terms[0][0].shape)
    length = shape[axis]
    shape[axis] = -(-length // stride)
    sums = terms[0][0].new_zeros((len(terms), *shape))
    before = (slice(None),) * axis
    for total, (images, power) in zip(sums, terms, strict=True):
        for offset in range(-min(radius, length - 1), min(radius, length - 1) + 1):
            if weight := offset**power:
                first = max(0, -(offset // stride))  # the first window that has this offset in view
                shifted = images[(*before, slice(first * stride + offset, None, stride))]
                count = min(shifted.shape[axis], shape[axis] - first)
                total.narrow(axis, first, count).add_(shifted.narrow(axis, 0, count), alpha=weight)
    return sums
