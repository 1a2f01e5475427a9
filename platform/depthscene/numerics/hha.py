"""HHA: disparity, height above the floor and angle with gravity (Gupta et al., ECCV 2014)."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from depthscene.frames import FARTHEST_METRES, Intrinsics
from depthscene.numerics.geometry import (
    inverse_depth,
    pixel_offsets,
    surface_normals,
    without_far_patches,
)
from depthscene.numerics.replay import Replayed

PAPER_FOCAL_LENGTH = 518.0
PAPER_ANGLE_RADIUS = 3
PAPER_GRAVITY_RADIUS = 10
GRAVITY_THRESHOLDS_DEGREES = (45,) * 5 + (15,) * 5
GRAVITY_POWER = 64

DISPARITY_AT_ONE_METRE = 310
ANGLE_OFFSET_DEGREES = 38
LEAST_CAMERA_HEIGHT_CM = 90
"""Where nothing lies this far below the camera, the floor is taken to be out of view."""
ASSUMED_CAMERA_HEIGHT_CM = 130

GPU_CHUNK_PIXELS = 32 * 640 * 480
LAUNCH_BOUND_PIXELS = 4 * 640 * 480


def hha(
    depth: Tensor, intrinsics: Tensor, *, robust: bool = True, lens: Intrinsics | None = None
) -> Tensor:
    """Encode depth [B,H,W] in metres as uint8 [B,3,H,W]. Holes (0) come out black.

    `intrinsics` is [B,4]: fx, fy, cx, cy at this size. Left on the CPU, it spares a GPU one wait.
    `robust` finds gravity and the floor without patches that lie far behind their surroundings.
    `lens` sizes every frame's windows in place of its own focal length, as an export must.
    """
    frames, height, width = depth.shape
    depth = depth.detach().float()
    depth = depth.masked_fill(depth > FARTHEST_METRES, 0) if robust else depth
    if lens:
        radii = window_radii(math.sqrt(lens.fx * lens.fy), max(height, width))
        return _encode(depth, intrinsics.to(depth), radii=radii, robust=robust)
    by_radii = defaultdict(list)
    for index, (fx, fy, _, _) in enumerate(intrinsics.tolist()):
        by_radii[window_radii(math.sqrt(fx * fy), max(height, width))].append(index)
    intrinsics = intrinsics.to(depth.device, torch.float32, non_blocking=depth.is_cuda)

    # One frame at a time stays in a CPU's cache.
    chunk = max(1, GPU_CHUNK_PIXELS // (height * width)) if depth.is_cuda else 1
    encode = _replayed if depth.is_cuda and depth.numel() <= LAUNCH_BOUND_PIXELS else _encode
    encoded = depth.new_empty((frames, 3, height, width), dtype=torch.uint8)
    for radii, indices in by_radii.items():
        for start in range(0, len(indices), chunk):
            part = _as_slice(indices[start : start + chunk])
            encoded[part] = encode(depth[part], intrinsics[part], radii=radii, robust=robust)
    return encoded


def window_radii(focal_length: float, longer_side: int) -> tuple[int, int]:
    """The radii for angle and for gravity that span the same field of view as the paper's."""
    # The cap, a field of view of 14 degrees, bounds the work for any focal length.
    scale = min(focal_length, 4 * longer_side) / PAPER_FOCAL_LENGTH
    angle, gravity = (
        max(1, round(radius * scale)) for radius in (PAPER_ANGLE_RADIUS, PAPER_GRAVITY_RADIUS)
    )
    return angle, gravity


def estimate_gravity(normals: Tensor) -> Tensor:
    """The direction [B,3] most nearly along the floors' normals and across the walls'."""
    normals = normals.flatten(2).double()  # so that the order of a sum cannot show in the result
    outer = (normals[:, :, None] * normals[:, None]).flatten(1, 2)
    outer /= normals.square().sum((1, 2), keepdim=True).clamp_min(1)
    identity = torch.eye(3, dtype=normals.dtype, device=normals.device)
    gravity = identity[1].expand(normals.shape[0], 1, 3)
    for threshold in map(math.radians, GRAVITY_THRESHOLDS_DEGREES):
        alignment = torch.bmm(gravity, normals).abs_()
        floors, walls = alignment > math.cos(threshold), alignment < math.sin(threshold)
        agreement = (outer * (floors.int() - walls.int())).sum(2).view(-1, 3, 3) + identity
        # Power iteration finds the paper's eigenvector without making the host wait. Where the
        # scene leaves a direction open, as a lone wall does, it stays at the camera's down.
        gravity = torch.linalg.matrix_power(agreement, GRAVITY_POWER)[:, 1:2]
        gravity = gravity / torch.linalg.vector_norm(gravity, dim=2, keepdim=True)
    return gravity[:, 0].float()


def _encode(depth: Tensor, intrinsics: Tensor, *, radii: tuple[int, int], robust: bool) -> Tensor:
    angle_radius, gravity_radius = radii
    inverse = inverse_depth(depth)
    trusted = without_far_patches(inverse) if robust else inverse
    # Neighbouring windows overlap so far that a grid of them gives the same gravity.
    grid = math.ceil(gravity_radius / 2)
    gravity = estimate_gravity(surface_normals(1 / trusted, intrinsics, gravity_radius, grid))
    gx, gy, gz = gravity[:, :, None, None].unbind(1)

    columns, rows = pixel_offsets(depth, intrinsics)
    fx, fy = intrinsics[:, :2, None, None].unbind(1)
    slope = 100 * gx / fx * columns + 100 * (gy / fy * rows + gz)
    # A hole is never the floor.
    drop_cm, trusted_drop_cm = (
        (slope / each).nan_to_num_(-1e9, -1e9, -1e9) for each in (inverse, trusted)
    )
    floor_cm = _floor_drop(trusted_drop_cm, run=angle_radius + 2)
    height = drop_cm.neg_().add_(floor_cm)

    nx, ny, nz = surface_normals(depth, intrinsics, angle_radius).unbind(1)
    cosine = (nx * gx).addcmul_(ny, gy).addcmul_(nz, gz)
    undefined = (nx * nx).addcmul_(ny, ny).addcmul_(nz, nz).round_().neg_().add_(1)
    angle = cosine.sub_(undefined).clamp_(-1, 1).acos_().rad2deg_().add_(ANGLE_OFFSET_DEGREES)

    valid = inverse.sign()
    channels = inverse.mul_(DISPARITY_AT_ONE_METRE), height.mul_(valid), angle.mul_(valid)
    return torch.stack([each.add_(0.5).clamp_(0, 255).to(torch.uint8) for each in channels], 1)


_replayed = Replayed(_encode)


def _floor_drop(drop_cm: Tensor, run: int) -> Tensor:
    """How far [B,1,1] the floor lies below the camera.

    The paper takes the lowest pixel, which one stray reading moves. This takes the lowest level
    that a whole run of pixels in a row reaches.
    """
    first, *others = drop_cm.unfold(2, min(run, drop_cm.shape[2]), 1).unbind(-1)
    reached = first.clone()
    for shifted in others:
        reached.clamp_max_(shifted)
    lowest = reached.amax((1, 2), keepdim=True)
    return lowest.masked_fill_(lowest < LEAST_CAMERA_HEIGHT_CM, ASSUMED_CAMERA_HEIGHT_CM)


def _as_slice(indices: list[int]) -> slice | list[int]:
    """Neighbouring frames are a view; any others have to be gathered."""
    first, last = indices[0], indices[-1]
    return slice(first, last + 1) if last - first + 1 == len(indices) else indices
