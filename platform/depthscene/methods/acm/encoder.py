"""Frames to square RGB and depth images and, under a frozen backbone, on to its features."""

import torch
from torch import nn

from depthscene.contracts import Batch, Encoder
from depthscene.methods.acm.backbones.blueprint import library_of
from depthscene.methods.acm.graph import strongest_cells
from depthscene.methods.acm.pictures import colour_pictures, depth_pictures
from depthscene.methods.acm.quality import brightened, colour_quality, depth_quality
from depthscene.methods.acm.settings import AcmSettings, Modality
from depthscene.methods.acm.trunk import Trunk, trunk_shape
from depthscene.methods.acm.views import central_windows, crop
from depthscene.numerics.precision import is_reduced
from depthscene.numerics.raw_frames import RawFrames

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

    def prepare_raw(self, frames: RawFrames) -> Batch:
        prepared = {}
        if "rgb" in self.settings.modalities:
            prepared["rgb"], prepared["rgb_present"] = colour_pictures(self.settings, frames)
        if "depth" in self.settings.modalities:
            prepared["depth"], prepared["depth_present"] = depth_pictures(self.settings, frames)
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
