"""Frames to square RGB and depth images and, under a frozen backbone, on to its features."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from depthscene.contracts import Batch, Encoder
from depthscene.frames import Frame, is_blank
from depthscene.methods.acm.backbones.blueprint import library_of
from depthscene.methods.acm.graph import strongest_cells
from depthscene.methods.acm.quality import brightened, colour_quality, depth_quality
from depthscene.methods.acm.settings import AcmSettings, Modality
from depthscene.methods.acm.trunk import Trunk, trunk_shape
from depthscene.methods.acm.views import central_windows, crop
from depthscene.numerics.geometry import resize_depth, surface_normals
from depthscene.numerics.hha import hha
from depthscene.numerics.precision import is_reduced

LONGEST_DEPTH_SIDE = 640
"""Depth beyond this adds time and memory, and nothing that survives resizing."""
NORMAL_RADIUS_SHARE = 3 / 640
"""Of the longer side: HHA's window, so that any resolution gives the same picture."""
LEAST_DEPTH_COVER = 0.05
"""A depth image with a smaller share of valid pixels comes from a dead sensor."""
LEAST_CACHED_NODES = 36
"""One cache then serves every node count that a search is likely to try."""


def cached_nodes(settings: AcmSettings, modality: Modality) -> int:
    return min(max(settings.graph_nodes, LEAST_CACHED_NODES), trunk_shape(settings, modality).cells)


class AcmEncoder(Encoder):
    def __init__(self, settings: AcmSettings, *, pretrained: bool) -> None:
        super().__init__()
        self.settings = settings
        self.trunk_names = {
            m: "depth_trunk" if m == "depth" and settings.depth_backbone else "trunk"
            for m in settings.modalities
            if settings.frozen
        }
        self.counts = {m: cached_nodes(settings, m) for m in self.trunk_names}
        for modality, name in self.trunk_names.items():
            if not hasattr(self, name):  # one backbone may serve both streams
                self.add_module(name, Trunk.of(settings, modality, pretrained=pretrained))

    def prepare(self, frames: Sequence[Frame], device: torch.device) -> Batch:
        prepared = {}
        if "rgb" in self.settings.modalities:
            prepared["rgb"], prepared["rgb_present"] = self._rgb_images(frames, device)
        if "depth" in self.settings.modalities:
            prepared["depth"], prepared["depth_present"] = self._depth_images(frames, device)
        return prepared

    def forward(self, prepared: Batch) -> Batch:
        settings = self.settings
        prepared = self._with_quality(prepared) if settings.by_quality else prepared
        if not settings.frozen:
            return prepared
        encoded = {k: v for k, v in prepared.items() if k not in settings.modalities}
        for modality in settings.modalities:
            images, views = prepared[modality], []
            trunk, count = self.get_submodule(self.trunk_names[modality]), self.counts[modality]
            for windows in central_windows(settings, images):
                cells, summary = trunk(crop(settings, modality, images, windows))
                nodes, places = strongest_cells(cells, count, settings.node_score)
                views.append({"summary": summary, "nodes": nodes, "places": places})
            for name in views[0]:
                encoded[f"{modality}_{name}"] = torch.stack([view[name] for view in views], 1)
        if is_reduced(images):  # for the cache, at half the size
            return {k: v.half() if v.is_floating_point() else v for k, v in encoded.items()}
        return encoded

    def hold_in_bf16(self) -> None:
        """For a few frames, casting a large ViT's weights takes as long as multiplying by them."""
        for modality, name in self.trunk_names.items():
            if library_of(self.settings.backbone_of(modality)) != "plug-in":
                for layer in self.get_submodule(name).modules():
                    if isinstance(layer, nn.Linear):
                        layer.bfloat16()

    def _with_quality(self, prepared: Batch) -> Batch:
        added = {}
        if "rgb" in self.settings.modalities:
            added["rgb_quality"] = colour_quality(prepared["rgb"])
            added["rgb"] = brightened(prepared["rgb"])
        if "depth" in self.settings.modalities:
            added["depth_quality"] = depth_quality(prepared["depth"], self.settings.depth_input)
        return prepared | added

    def _rgb_images(self, frames: Sequence[Frame], device: torch.device) -> tuple[Tensor, Tensor]:
        side = self.settings.image_size
        resized = [cv2.resize(f.rgb, (side, side), interpolation=cv2.INTER_AREA) for f in frames]
        present = [not is_blank(image) for image in resized]
        images = torch.from_numpy(np.stack(resized)).to(device).permute(0, 3, 1, 2).contiguous()
        return images, torch.tensor(present, device=device)

    def _depth_images(self, frames: Sequence[Frame], device: torch.device) -> tuple[Tensor, Tensor]:
        side = self.settings.image_size
        images = torch.zeros(len(frames), 3, side, side, dtype=torch.uint8, device=device)
        present = [False] * len(frames)
        by_shape = defaultdict(list)
        for index, frame in enumerate(frames):
            if frame.depth is not None and (frame.depth > 0).mean() >= LEAST_DEPTH_COVER:
                present[index] = True
                by_shape[frame.depth.shape].append((index, frame.depth))
        for shape, members in by_shape.items():
            indices = [index for index, _ in members]
            depth = torch.from_numpy(np.stack([depth for _, depth in members])).to(device)
            if (scale := LONGEST_DEPTH_SIDE / max(shape)) < 1:
                depth = resize_depth(depth, (round(shape[0] * scale), round(shape[1] * scale)))
            cameras = [
                frames[i].intrinsics.resized(frames[i].rgb.shape, depth.shape[1:]) for i in indices
            ]
            picture = self._picture(depth, torch.tensor(cameras))
            resized = F.interpolate(picture, (side, side), mode="bilinear", antialias=True)
            images[indices] = resized.round().to(torch.uint8)
        return images, torch.tensor(present, device=device)

    def _picture(self, depth: Tensor, intrinsics: Tensor) -> Tensor:
        if self.settings.depth_input == "hha":
            return hha(depth, intrinsics, robust=self.settings.hha_floor == "robust").float()
        radius = max(1, round(NORMAL_RADIUS_SHARE * max(depth.shape[1:])))
        return 127.5 * (1 + surface_normals(depth, intrinsics, radius))
