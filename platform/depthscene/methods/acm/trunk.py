"""One face for CNNs and ViTs: images in, a grid of cells and a whole-frame summary out."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from depthscene.errors import UserError
from depthscene.methods.acm.backbones import BUILT_IN, build_backbone
from depthscene.methods.acm.settings import AcmSettings

IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class Features(NamedTuple):
    cells_BNC: Tensor
    """The last feature map, in raster order."""
    summary_BS: Tensor
    """What the global layer reads."""


class TrunkShape(NamedTuple):
    cells: int
    channels: int
    summary: int


class Trunk(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, backbone: str, side: int, pool: bool, weights: str) -> None:
        super().__init__()
        self.network = build_backbone(backbone, side, weights)
        self.pool = pool
        statistics = getattr(self.network, "pretrained_cfg", IMAGENET_STATISTICS)
        mean, std = (torch.tensor(statistics[key]).view(3, 1, 1) for key in ("mean", "std"))
        self.register_buffer("scale", 1 / (255 * std))
        self.register_buffer("shift", -mean / std)

    @classmethod
    def of(cls, settings: AcmSettings, *, pretrained: bool) -> "Trunk":
        weights = settings.weights if pretrained else "random"
        trunk = cls(settings.backbone, settings.crop_size, settings.pool, weights)
        if settings.drop_path and not settings.frozen:
            from timm.layers import DropPath

            for i, block in enumerate(trunk.network.blocks):
                rate = settings.drop_path
                block.drop_path1, block.drop_path2 = DropPath(rate), DropPath(rate)
        return trunk

    def forward(self, images: Tensor) -> Features:
        """`images` run from 0 to 255."""
        images = torch.addcmul(self.shift, images, self.scale)
        output = self.network.forward_features(images)
        class_tokens = []
        if output.ndim == 3:
            prefix = getattr(self.network, "num_prefix_tokens", 0)
            cells, class_tokens = output[:, prefix:], [output[:, 0]] if prefix else []
        elif getattr(self.network, "output_fmt", None) == "NHWC":
            cells = output.flatten(1, 2)
        else:
            cells = output.flatten(2).transpose(1, 2)
        whole = cells.mean(1) if self.pool else cells.flatten(1)
        return Features(cells, torch.cat([*class_tokens, whole], 1))

    @property
    def blocks(self) -> list[nn.Module]:
        """A ViT's repeated blocks. A CNN has none."""
        return (
            list(self.network.blocks)
            if hasattr(self.network, "patch_embed") and hasattr(self.network, "blocks")
            else []
        )

    def compile_parts(self) -> None:
        """A ViT's blocks share one compilation, which takes a fraction of the whole network's."""
        for part in self.blocks or [self]:
            part.compile(dynamic=False)

    def parameters_by_depth(self) -> Iterator[tuple[int, nn.Parameter]]:
        """Each parameter, with the number of blocks between it and the output."""
        blocks = len(self.blocks)
        for name, parameter in self.network.named_parameters():
            part, _, rest = name.partition(".")
            if blocks and part == "blocks":
                yield blocks - 1 - int(rest.partition(".")[0]), parameter
            else:
                yield (0 if part == "norm" else blocks), parameter


def trunk_shape(settings: AcmSettings) -> TrunkShape:
    return _measure(settings.backbone, settings.crop_size, settings.pool)


@cache
def _measure(backbone: str, side: int, pool: bool) -> TrunkShape:
    # Meta tensors spare a large network's arithmetic, but take a second to import.
    device = torch.device("cpu" if backbone in BUILT_IN else "meta")
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad(), device:
            trunk = Trunk(backbone, side, pool, "random").eval()
            cells, summary = trunk(torch.empty(1, 3, side, side))
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"{backbone} cannot take method.crop_size={side}: {error}") from None
    return TrunkShape(cells.shape[1], cells.shape[2], summary.shape[1])
