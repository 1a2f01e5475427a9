"""ACM as the engine sees it."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch

from depthscene.contracts import Batch, DataFacts, DepthNeed, Method, Model, Panel, Shard, World
from depthscene.frames import Frame
from depthscene.methods.acm.backbones.loading import weights_digest
from depthscene.methods.acm.encoder import AcmEncoder, cached_nodes
from depthscene.methods.acm.graph import ROLE_NAMES, roles
from depthscene.methods.acm.learner import AcmLearner
from depthscene.methods.acm.measuring import embed_names
from depthscene.methods.acm.model import AcmModel
from depthscene.methods.acm.settings import AcmSettings
from depthscene.methods.acm.suiting import suited
from depthscene.methods.acm.trunk import blueprint_of, trunk_shape
from depthscene.methods.acm.views import central_share

log = logging.getLogger(__name__)

NAMES_ALONE = {"modalities": ("rgb",), "frozen": True, "graph_nodes": 0, "global_width": 1}
NAMES_ALONE |= {"name_weight": 1.0, "depth_backbone": None}
DESIGN = {"backbone", "depth_backbone", "frozen", "modalities", "depth_input", "hha_floor"}
DESIGN |= {"image_size", "crop_size", "depth_scale", "by_quality", "pool", "embedding"}
DESIGN |= {"depth_side", "graph_nodes", "node_score", "graph_width", "standardise", "global_width"}


class Acm(AcmSettings, Method):
    name: str = "acm"

    @property
    def rounds(self) -> int:
        return self.epochs

    @property
    def depth_need(self) -> DepthNeed:
        if "depth" not in self.modalities:
            return "none"
        return "wanted" if "rgb" in self.modalities else "required"

    def suited_to(self, data: DataFacts, tell: Callable[[str], None]) -> Self:
        return suited(self, data, tell)

    def for_classes(self, names: Sequence[str]) -> Self:
        return self.model_copy(update={"class_names": tuple(names)})

    def from_names(self, names: Sequence[str]) -> tuple[Self, Model]:
        if not self.name_weight:
            return super().from_names(names)
        alone = self.model_copy(update=NAMES_ALONE).for_classes(names)
        alone = suited(alone, DataFacts(0, len(names), "none", tuple(names)), log.warning)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model = alone.model(len(names))  # its heads are zero, so only the names speak
        embed_names(model)
        return alone, model

    def design(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=DESIGN)

    def for_bundle(self) -> dict[str, Any]:
        return super().for_bundle() | {"shapes": [trunk_shape(self, m) for m in self.modalities]}

    def fetch(self) -> dict[str, str]:
        digests = {}
        for modality in self.modalities if self.weights != "random" else ():
            weights = self.weights_of(modality)
            source = self.backbone_of(modality) if weights == "pretrained" else weights
            digests[source] = weights_digest(blueprint_of(self, modality), weights)
        return digests

    def encoding(self) -> dict[str, Any]:
        images = {"name", "modalities", "depth_input", "hha_floor", "image_size", "by_quality"}
        images |= {"depth_side"}
        if not self.frozen:
            return self.model_dump(mode="json", include=images)
        features = {"backbone", "crop_size", "depth_scale", "flip", "pool", "node_score"}
        features |= {"depth_backbone", "embedding"}
        return self.model_dump(mode="json", include=images | features) | {
            "cached_nodes": [cached_nodes(self, modality) for modality in self.modalities],
            "central_share": central_share(self),
        }

    def encoder(self, *, pretrained: bool) -> AcmEncoder:
        return AcmEncoder(self, pretrained=pretrained)

    def model(self, classes: int) -> AcmModel:
        return AcmModel(self, classes, pretrained=False)

    def learner(self, shard: Shard, classes: int, world: World, seed: int) -> AcmLearner:
        torch.manual_seed(seed)
        with world.device:  # initialising on a GPU saves a tenth of a second in every trial
            model = AcmModel(self, classes, pretrained=True)
        if self.name_weight:
            embed_names(model)
        return AcmLearner(self, model, shard, world, seed)

    def search_space(self) -> dict[str, Any]:
        cells = min(trunk_shape(self, modality).cells for modality in self.modalities)
        heads = (*self.modalities, "fused")
        return {
            "method.graph_nodes": [k for k in (4, 9, 16, 25, 36) if k <= cells] or [0],
            **{f"method.loss_weights.{h}": {"low": 0.25, "high": 4.0, "log": True} for h in heads},
            "method.learning_rate": {
                "low": self.learning_rate / 4,
                "high": self.learning_rate * 4,
                "log": True,
            },
        }

    def explain(self, frame: Frame, prepared: Batch, attention: Batch) -> list[Panel]:
        panels = []
        for modality in self.modalities:
            title = "RGB" if modality == "rgb" else self.depth_input.replace("hha", "HHA")
            image = prepared[modality][0].permute(1, 2, 0).numpy()
            if not self.graph_nodes or not prepared[f"{modality}_present"][0]:
                panels.append(Panel(title, image))
                continue
            side = math.isqrt(trunk_shape(self, modality).cells)
            rows, columns = np.divmod(attention[modality][0].numpy(), side)
            in_crop = (np.stack([columns, rows], 1) + 0.5) / side
            points = 0.5 + (in_crop - 0.5) * central_share(self)
            panels.append(Panel(f"Nodes on {title}", image, points, roles(len(points)), ROLE_NAMES))
        return panels
