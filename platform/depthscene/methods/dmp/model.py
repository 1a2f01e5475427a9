"""A fitted DMP: its codebook, depth planes and SVMs."""

import torch
from torch import Tensor, nn

from depthscene.contracts import Batch, Model
from depthscene.methods.dmp.encoder import APPEARANCE, SHAPE
from depthscene.methods.dmp.features import Coder, Codes, pooled_features
from depthscene.methods.dmp.settings import DmpSettings
from depthscene.numerics.sift import LENGTH

LEAST_MEASURED = 0.1
"""A frame with depth under a smaller share of its patches, as from a dead sensor, has none."""


class Hyperplanes(nn.Module):
    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.weight, self.bias)


class DmpModel(Model):
    """A frame with no depth is unlike any that the planes saw, so it has an SVM of its own."""

    codebook: Tensor
    feature_centres: Tensor | None
    shape_codebook: Tensor | None
    planes: Tensor | None

    def __init__(self, settings: DmpSettings, classes: int) -> None:
        super().__init__()
        self.settings = settings
        planes, clusters = settings.depth_clusters or 1, settings.feature_clusters

        def centres(count: int) -> Tensor:
            return torch.zeros((count, LENGTH), dtype=torch.int8)

        def hyperplanes(planes: int) -> Hyperplanes:
            weight = torch.zeros(classes, settings.dimensions(planes))
            return Hyperplanes(weight, torch.zeros(classes))

        has_shape = planes > 1 and settings.shape.enabled
        self.register_buffer("codebook", centres(settings.codewords))
        self.register_buffer("feature_centres", centres(clusters) if clusters > 1 else None)
        self.register_buffer("shape_codebook", centres(settings.codewords) if has_shape else None)
        self.register_buffer("planes", torch.zeros(planes) if planes > 1 else None)
        self.without_depth = hyperplanes(1)
        self.with_depth = hyperplanes(planes) if planes > 1 else None

    def coders(self) -> list[Coder]:
        coders = [Coder(APPEARANCE, self.codebook, self.feature_centres)]
        if self.shape_codebook is not None:
            coders.append(Coder(SHAPE, self.shape_codebook))
        return coders

    def forward(self, encoded: Batch) -> Tensor:
        return self.classify(*(coder(encoded) for coder in self.coders()))

    def embed(self, encoded: Batch) -> Tensor:
        """The pooled codes that the SVM reads, or 0 where the camera is dead."""
        codes = (coder(encoded) for coder in self.coders())
        return pooled_features(self.settings, self.planes, *codes) * encoded["rgb_present"][:, None]

    def classify(self, appearance: Codes, shape: Codes | None = None) -> Tensor:
        scores = self.without_depth(pooled_features(self.settings, None, appearance))
        if self.with_depth is None:
            return scores
        by_depth = self.with_depth(pooled_features(self.settings, self.planes, appearance, shape))
        measured = _has_depth(appearance.depths, appearance.xy[..., 1])
        return torch.where(measured[:, None], by_depth, scores)

    def sensors(self, batch: Batch) -> Batch:
        """Depth only sorts and adds to what the image shows, so it is no use alone."""
        sensors = {"rgb": batch["rgb_present"]}
        if self.with_depth is not None:
            _, y, depths = batch["places"].unbind(-1)
            sensors["depth"] = sensors["rgb"] & _has_depth(depths, y)
        return sensors

    def attend(self, encoded: Batch) -> Batch:
        places = encoded["places"]
        planes = places.new_zeros(1) if self.planes is None else self.planes
        return {"planes": planes.repeat(len(places), 1)}


def _has_depth(depths: Tensor, y: Tensor) -> Tensor:
    return (depths > 0).float().sum(1) > LEAST_MEASURED * (y > 0).float().sum(1)
