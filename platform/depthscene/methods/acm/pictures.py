"""Raw frames to square pictures, uint8 [B,3,S,S], and whether each frame's sensor works."""

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.methods.acm.settings import AcmSettings
from depthscene.numerics.dead_sensors import is_blank
from depthscene.numerics.geometry import resize_depth, surface_normals
from depthscene.numerics.hha import hha
from depthscene.numerics.raw_frames import RawFrames
from depthscene.numerics.resizing import resize_by_area

NORMAL_RADIUS_SHARE = 3 / 640
"""Of the longer side: HHA's window, so that any resolution gives the same picture."""
LEAST_DEPTH_COVER = 0.05
"""A depth image with a smaller share of valid pixels comes from a dead sensor."""


def colour_pictures(settings: AcmSettings, frames: RawFrames) -> tuple[Tensor, Tensor]:
    side = settings.image_size
    resized = resize_by_area(frames.rgb, (side, side)).round_().to(torch.uint8)
    return resized.permute(0, 3, 1, 2).contiguous(), ~is_blank(resized)


def depth_pictures(settings: AcmSettings, frames: RawFrames) -> tuple[Tensor, Tensor]:
    side, depth = settings.image_size, frames.depth
    if depth is None:
        black = frames.rgb.new_zeros(len(frames.rgb), 3, side, side)
        return black, black[:, 0, 0, 0].bool()
    present = depth.sign().mean((1, 2)) >= LEAST_DEPTH_COVER
    height, width = depth.shape[1:]
    if (scale := settings.depth_side / max(height, width)) < 1:
        depth = resize_depth(depth, (round(height * scale), round(width * scale)))
    picture = _picture(settings, depth, frames)
    resized = F.interpolate(picture, (side, side), mode="bilinear", antialias=True)
    return (resized.round_() * present[:, None, None, None]).to(torch.uint8), present


def _picture(settings: AcmSettings, depth: Tensor, frames: RawFrames) -> Tensor:
    shape = depth.shape[1:]
    intrinsics = frames.intrinsics_at(shape)
    if settings.depth_input == "hha":
        lens = frames.lens and frames.lens.resized(frames.rgb.shape[1:], shape)
        return hha(depth, intrinsics, robust=settings.hha_floor == "robust", lens=lens).float()
    radius = max(1, round(NORMAL_RADIUS_SHARE * max(shape)))
    return surface_normals(depth, intrinsics, radius).add_(1).mul_(127.5)
