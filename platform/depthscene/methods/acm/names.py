"""Lets the classes' names vote, as far as the training frames bear them out.

Shapes: B frames, C classes, E channels of the embedding.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from depthscene.contracts import World

SHARPNESS = 100.0
"""Of the cosines: about what CLIP and SigLIP each learnt."""
LEAST_SEPARATION = 1.25
"""Standard deviations by which a name must fit its class's frames better than the other classes'.
NYUv2's rooms reach 1.9 to 5.7, `others` -0.5, and names such as `c0` at most 1.2."""


class Names(nn.Module):
    embeddings_CE: Tensor
    trusted_C: Tensor
    usual_best: Tensor
    """The best trusted name's mean score on frames of the other classes."""

    def __init__(self, classes: int, width: int, weight: float) -> None:
        super().__init__()
        self.weight = weight
        self.register_buffer("embeddings_CE", torch.zeros(classes, width))
        self.register_buffer("trusted_C", torch.ones(classes, dtype=torch.bool))
        self.register_buffer("usual_best", torch.zeros(()))

    def forward(self, learnt_BC: Tensor, embedding_BE: Tensor) -> Tensor:
        """Classes whose names mean nothing gain what the best of the others does, as a rule."""
        likeness_BC = self.weight * self._centred(self.likeness(embedding_BE))
        named_BC = learnt_BC + likeness_BC
        gain_B1 = self._best(named_BC) - self._best(learnt_BC)
        unnamed_BC = learnt_BC + (gain_B1 + self.weight * self.usual_best) / 2
        return torch.where(self.trusted_C, named_BC, unnamed_BC)

    def likeness(self, embedding_BE: Tensor) -> Tensor:
        with torch.autocast(embedding_BE.device.type, enabled=False):  # cosines differ by little
            # With the names first, no export lowers their precision either.
            return SHARPNESS * (self.embeddings_CE @ F.normalize(embedding_BE.float()).T).T

    def validate(self, likeness_BC: Tensor, labels_B: Tensor, world: World) -> None:
        """The names have seen no frame, so every training frame is validation data for them."""

        def class_means(values: Tensor) -> Tensor:
            """A row for each class, which is NaN where the class has no frame."""
            sums = values.new_zeros(len(self.trusted_C), values.shape[1] + 1, dtype=torch.float64)
            sums.index_add_(0, labels_B, F.pad(values.double(), (0, 1), value=1))
            return (world.sum(sums)[:, :-1] / sums[:, -1:]).float()

        relative_BC = likeness_BC - likeness_BC.mean(1, keepdim=True)
        means_CC, squares_CC = class_means(relative_BC), class_means(relative_BC.square())
        own_C = means_CC.diagonal().clone()
        others_C, squares_C = (
            each.fill_diagonal_(torch.nan).nanmean(0) for each in (means_CC, squares_CC)
        )
        spread_C = (squares_C - others_C.square()).clamp(min=0).sqrt()
        self.trusted_C.copy_(own_C - others_C > LEAST_SEPARATION * spread_C)
        best_C = class_means(self._best(self._centred(likeness_BC)))[:, 0]
        usable = self.trusted_C.any() & best_C[~self.trusted_C].isfinite().any()
        self.usual_best.copy_(torch.where(usable, best_C[~self.trusted_C].nanmean(), 0))

    def _centred(self, likeness_BC: Tensor) -> Tensor:
        trusted_C = self.trusted_C.float()
        mean_B1 = (likeness_BC * trusted_C).sum(1, keepdim=True) / trusted_C.sum().clamp(min=1)
        return likeness_BC - mean_B1

    def _best(self, scores_BC: Tensor) -> Tensor:
        return scores_BC.masked_fill(~self.trusted_C, -1e4).amax(1, keepdim=True)
