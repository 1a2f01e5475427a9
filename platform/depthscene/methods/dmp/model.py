"""A fitted DMP: its codebook, depth planes and SVMs."""

import torch
from torch import Tensor, nn

from depthscene.contracts import Batch, Model
from depthscene.methods.dmp.features import Coder, Codes, pooled_features
from depthscene.methods.dmp.settings import DmpSettings
from depthscene.numerics.sift import LENGTH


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
    """A frame with no depth at all is unlike any that the planes saw, so it has an SVM of its own."""

    codebook: Tensor
    feature_centres: Tensor
    planes: Tensor

    def __init__(self, settings: DmpSettings, classes: int) -> None:
        super().__init__()
        self.settings = settings
        planes = settings.depth_clusters or 1
        for name, count in [
            ("codebook", settings.codewords),
            ("feature_centres", settings.feature_clusters),
        ]:
            self.register_buffer(name, torch.zeros((count, LENGTH), dtype=torch.int8))
        self.register_buffer("planes", torch.zeros(planes))

        def blank(planes: int) -> Hyperplanes:
            return Hyperplanes(
                torch.zeros(classes, settings.dimensions(planes)), torch.zeros(classes)
            )

        self.without_depth = blank(1)
        self.with_depth = blank(planes) if planes > 1 else None

    def forward(self, encoded: Batch) -> Tensor:
        return self.classify(Coder(self.codebook, self.feature_centres)(encoded))

    def classify(self, codes: Codes) -> Tensor:
        scores = self.without_depth(pooled_features(codes, self.settings, None))
        if self.with_depth is None:
            return scores
        by_depth = self.with_depth(pooled_features(codes, self.settings, self.planes))
        return torch.where(codes.depths.amax(1, keepdim=True) > 0, by_depth, scores)

    def attend(self, encoded: Batch) -> Batch:
        return {"planes": self.planes.repeat(len(encoded["places"]), 1)}
