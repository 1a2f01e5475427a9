"""Frames to dense SIFT, with each descriptor's place in the image and its depth."""

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.contracts import Batch, Encoder
from depthscene.methods.dmp.settings import SiftSettings
from depthscene.numerics import sift
from depthscene.numerics.constants import constant
from depthscene.numerics.dead_sensors import is_blank
from depthscene.numerics.raw_frames import RawFrames
from depthscene.numerics.resizing import resize_by_area

LUMA = (9798.0, 19235.0, 3735.0)
"""BT.601's weights in 15 bits, as OpenCV has them. Their sums are exact in float32."""
APPEARANCE, SHAPE = "", "shape_"
"""What the columns' names start with, for the grey image and for the depth map."""


class SiftEncoder(Encoder):
    """Gives `sift`, uint8 [B, N, 128], and `places`, float32 [B, N, 3], and the same for shape.

    A place is x and y from 0 to 1, then the depth or 0. A mirrored descriptor's x is negative.
    Padding has y = 0, which tells it from a blank patch. `rgb_present` is false for a dead camera.
    """

    def __init__(self, appearance: SiftSettings, shape: SiftSettings | None) -> None:
        super().__init__()
        self.appearance, self.shape = appearance, shape

    def prepare_raw(self, frames: RawFrames) -> Batch:
        descriptors, places = _describe(_grey(frames, self.appearance), frames, self.appearance)
        # SIFT would turn a dead camera's noise into descriptors like any others.
        prepared = {"sift": descriptors, "places": places, "rgb_present": ~is_blank(frames.rgb)}
        if self.shape:
            descriptors, places = _describe(_log_depth(frames, self.shape), frames, self.shape)
            places *= descriptors.amax(2, keepdim=True) > 0  # A patch of holes is no patch.
            prepared |= {f"{SHAPE}sift": descriptors, f"{SHAPE}places": places}
        return prepared


def _describe(images: Tensor, frames: RawFrames, settings: SiftSettings) -> tuple[Tensor, Tensor]:
    histograms = sift.dense_sift(images, settings.patches, settings.step)
    descriptors = sift.to_bytes(
        histograms, root=settings.root, contrast_floor=settings.contrast_floor
    )
    grid = *images.shape[1:], settings.patches, settings.step
    x, y = constant(sift.patch_centres, *grid, device=images.device).T
    depths = torch.zeros_like(histograms[..., 0])
    if frames.depth is not None:
        height, width = frames.depth.shape[1:]
        pixels = (y * height).long() * width + (x * width).long()
        depths = frames.depth.flatten(1).index_select(1, pixels)
    if settings.mirror:
        descriptors, mirrored = sift.face_right(descriptors)
        x = torch.where(mirrored, -x, x)
    return descriptors, torch.stack([x.expand_as(depths), y.expand_as(depths), depths], 2)


def _grey(frames: RawFrames, settings: SiftSettings) -> Tensor:
    grey = frames.rgb.float() @ torch.tensor(LUMA, device=frames.rgb.device)
    grey = grey.add_(2**14).div_(2**15).floor_()
    return resize_by_area(grey, _working_size(frames, settings)).round_()


def _log_depth(frames: RawFrames, settings: SiftSettings) -> Tensor:
    """In per cent, so that a surface has one descriptor at any distance. Holes are NaN."""
    size = _working_size(frames, settings)
    if frames.depth is None:
        return torch.full((len(frames.rgb), *size), torch.nan, device=frames.rgb.device)
    depth = frames.depth / frames.depth.sign()
    if depth.shape[2] > size[1] or depth.shape[1:] == size:
        return 100 * resize_by_area(depth, size).log()
    return 100 * F.interpolate(depth[:, None], size, mode="bilinear")[:, 0].log()


def _working_size(frames: RawFrames, settings: SiftSettings) -> tuple[int, int]:
    """Height and width. A side shorter than a patch is stretched to hold one."""
    shape = frames.rgb.shape[1:3]
    scale = min(settings.image_side / max(shape), 1)
    height, width = (max(round(side * scale), *settings.patches) for side in shape)
    return height, width
