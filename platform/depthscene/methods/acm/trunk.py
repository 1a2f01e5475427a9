"""One face for CNNs and ViTs: images in, a grid of cells and a whole-frame summary out."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from depthscene.errors import UserError
from depthscene.methods.acm.backbones.blueprint import Blueprint, library_of
from depthscene.methods.acm.backbones.from_transformers import TransformersBackbone, describe
from depthscene.methods.acm.backbones.loading import build_backbone
from depthscene.methods.acm.settings import AcmSettings, Modality, TrunkShape
from depthscene.numerics.precision import is_reduced
from depthscene.numerics.products import quickest_products

IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Features(NamedTuple):
    cells_BNC: Tensor
    """The last feature map, in raster order."""
    summary_BS: Tensor
    """What the global layer reads."""


class Trunk(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, blueprint: Blueprint, pool: bool, weights: str) -> None:
        super().__init__()
        self.network = build_backbone(blueprint, weights)
        self.pool, self.side = pool, blueprint.side
        self.embeds = getattr(self.network, "embeds", False) is True
        statistics = getattr(self.network, "pretrained_cfg", IMAGENET_STATISTICS)
        mean, std = (torch.tensor(statistics[key]).view(3, 1, 1) for key in ("mean", "std"))
        self.register_buffer("scale", 1 / (255 * std))
        self.register_buffer("shift", -mean / std)

    @classmethod
    def of(cls, settings: AcmSettings, modality: Modality, *, pretrained: bool) -> "Trunk":
        weights = settings.weights_of(modality) if pretrained else "random"
        return cls(blueprint_of(settings, modality), settings.pool, weights)

    def forward(self, images: Tensor) -> Features:
        """`images` run from 0 to 255."""
        images = torch.addcmul(self.shift, images.float(), self.scale)
        if is_reduced(images):
            images = images.to(torch.bfloat16, memory_format=torch.channels_last)
        with quickest_products(images):
            output, prefix, embedding = self._run(images)
        class_tokens = []
        if output.ndim == 3:
            cells, class_tokens = output[:, prefix:], [output[:, 0]] if prefix else []
        elif getattr(self.network, "output_fmt", None) == "NHWC":
            cells = output.flatten(1, 2)
        else:
            cells = output.flatten(2).transpose(1, 2)
        if embedding is not None:
            return Features(cells, embedding)
        whole = cells.mean(1) if self.pool else cells.flatten(1)
        return Features(cells, torch.cat([*class_tokens, whole], 1))

    def _run(self, images: Tensor) -> tuple[Tensor, int, Tensor | None]:
        """The last layer's output, how many of its tokens are no cells, and any embedding."""
        network = self.network
        if isinstance(network, TransformersBackbone):
            output, embedding = network(images)
            return output, network.prefix_tokens(output), embedding
        output = network.forward_features(images)
        embedding = network.forward_head(output) if self.embeds else None
        return output, getattr(network, "num_prefix_tokens", 0), embedding

    def compile_parts(self) -> None:
        """A ViT's blocks share one compilation, which takes a fraction of the whole network's."""
        is_vit = hasattr(self.network, "num_prefix_tokens") and hasattr(self.network, "blocks")
        for part in self.network.blocks if is_vit else [self]:
            part.compile(dynamic=False)

    def freeze_unused(self) -> None:
        """Some backbones keep layers for their own classifier, whose gradients DDP would await."""
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        summary = self.eval()(self.scale.new_zeros(1, 3, self.side, self.side)).summary_BS
        gradients = torch.autograd.grad(summary.sum(), parameters, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(gradient is not None)
        self.train()


def blueprint_of(settings: AcmSettings, modality: Modality) -> Blueprint:
    name, embedding = settings.backbone_of(modality), settings.pool and settings.embedding
    config = next((shape.config for shape in settings.shapes if shape.modality == modality), None)
    if settings.depth_backbone:
        return Blueprint(name, settings.side_of(modality), False, embedding, config)
    return Blueprint(name, settings.crop_size, settings.depth_scale < 1, embedding, config)


def trunks_of(module: nn.Module) -> list[Trunk]:
    return [part for part in module.modules() if isinstance(part, Trunk)]


def trunk_shape(settings: AcmSettings, modality: Modality) -> TrunkShape:
    if stored := [shape for shape in settings.shapes if shape.modality == modality]:
        return stored[0]
    blueprint, side = blueprint_of(settings, modality), settings.side_of(modality)
    blueprint = blueprint._replace(or_less=side < blueprint.side)
    if library_of(blueprint.name) == "transformers":
        blueprint = blueprint._replace(config=describe(blueprint.name))
    return TrunkShape(modality, *_measure(blueprint, side, settings.pool), blueprint.config)


@cache
def _measure(blueprint: Blueprint, side: int, pool: bool) -> tuple[int, int, int, bool]:
    # Meta tensors spare a large network's arithmetic, but take a second to import.
    device = torch.device(
        "meta" if library_of(blueprint.name) in ("timm", "transformers") else "cpu"
    )
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad(), device:
            trunk = Trunk(blueprint, pool, "random").eval()
            cells, summary = trunk(torch.empty(1, 3, side, side))
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(f"{blueprint.name} cannot take method.crop_size={side}: {error}") from None
    return cells.shape[1], cells.shape[2], summary.shape[1], trunk.embeds
