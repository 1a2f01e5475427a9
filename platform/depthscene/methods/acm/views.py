"""Crops and mirror images, made on the device. Both modalities of a frame get the same view."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.methods.acm.settings import AcmSettings, Modality

WIDEST_ASPECT = 4 / 3


def central_share(settings: AcmSettings) -> float:
    """The share of the frame's side that a prediction sees."""
    return settings.crop_size / settings.image_size


def random_windows(settings: AcmSettings, frames: int, device: torch.device) -> Tensor:
    """For each frame: the (x, y) size and centre of a window, in a frame that spans -1 to 1.

    A negative width is a mirror image.
    """
    area, aspect, mirror, *place = torch.rand(5, frames, device=device)
    place_B2 = torch.stack(place, 1)
    if settings.zoom:
        side = (settings.zoom + (1 - settings.zoom) * area).sqrt()
        stretch = ((aspect - 0.5) * math.log(WIDEST_ASPECT)).exp()
        size_B2 = torch.stack([side * stretch, side / stretch], 1).clamp(max=1)
    else:
        spare = settings.image_size - settings.crop_size
        place_B2 = (place_B2 * (spare + 1)).floor() / max(spare, 1)  # whole pixels: no blur
        size_B2 = torch.full_like(place_B2, central_share(settings))
    centre_B2 = (2 * place_B2 - 1) * (1 - size_B2)
    if settings.flip:
        size_B2[:, 0] *= torch.where(mirror < 0.5, -1, 1)
    return torch.cat([size_B2, centre_B2], 1)


def central_windows(settings: AcmSettings, like: Tensor) -> list[Tensor]:
    """The views that a prediction averages, for as many frames as `like` has."""
    share = central_share(settings)
    ones = torch.ones(like.shape[0], 1, device=like.device)
    return [
        torch.cat([ones * width, ones * share, ones * 0, ones * 0], 1)
        for width in ((share, -share) if settings.flip else (share,))
    ]


def crop(
    settings: AcmSettings,
    modality: Modality,
    images: Tensor,
    windows_B4: Tensor,
    *,
    whole_pixels: bool = False,
) -> Tensor:
    """Views at the backbone's size. Windows of whole pixels stay bytes, which is faster."""
    side = settings.side_of(modality)
    steps = (2 * torch.arange(side, device=images.device) + 1) / side - 1
    width, height, x, y = windows_B4[:, :, None, None].unbind(1)
    xs, ys = x + width * steps, y + height * steps[:, None]
    if whole_pixels:
        frames, channels, _, stored = images.shape
        columns, rows = (((at[:, None] + 1) * stored / 2).long() for at in (xs, ys))
        # Whole rows are copied several times faster than they are gathered.
        planes = torch.arange(frames * channels, device=images.device).view(frames, channels, 1)
        view = images.flatten(0, 2).index_select(0, (planes * stored + rows[..., 0]).flatten())
        view = view.view(frames, channels, side, stored)
        view = view.gather(3, columns.expand(frames, channels, side, side))
    else:
        grid = torch.stack(torch.broadcast_tensors(xs, ys), 3)
        view = F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
    if modality == "depth" and settings.depth_input == "normals":
        sideways = torch.where(width < 0, 255 - view[:, 0], view[:, 0])  # as the mirror turns them
        view = torch.cat([sideways[:, None], view[:, 1:]], 1)
    return view
