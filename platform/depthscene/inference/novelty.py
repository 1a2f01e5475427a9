"""How unlike every known class a frame is. Past a threshold, its room is unknown.

Two signs count equally: the top score's small lead over the mean score and, under a frozen
backbone, the distance to the nearest class. Shapes: B frames, C classes, E features.
"""

import math
from functools import reduce
from typing import Self

import torch
from pydantic import BaseModel, FiniteFloat
from torch import Tensor, nn

LEAST_FRAMES = 9
"""With fewer, even the least familiar of them would give over 10% false alarms."""
NO_THRESHOLD = (
    "This model has no threshold for unknown rooms, so it names one of its classes for any room. "
    f"Training fits one where at least {LEAST_FRAMES} new frames are held out for validation."
)
NOT_CHECKED = "With a sensor missing, this model cannot tell whether a room is unknown."


class Threshold(BaseModel):
    lead_weight: FiniteFloat
    nearness_weight: FiniteFloat
    least_familiarity: FiniteFloat
    least_nearness: FiniteFloat = 0
    """For a frame that is judged by its distance alone."""
    false_alarms: FiniteFloat
    """The share of new frames of the known classes that is expected to fall below it."""

    @classmethod
    def fitted(cls, scores_BC: Tensor, nearness_B: Tensor, false_alarms: float) -> Self | None:
        """From frames that neither the scores' model nor the classes' centres have seen."""
        if (frames := len(scores_BC)) < LEAST_FRAMES:
            return None
        signs_B2 = torch.stack([lead(scores_BC), nearness_B], 1).double()
        weights = (1 / signs_B2.std(0)).nan_to_num(posinf=0)
        # A new frame is as likely to take any place among these (split conformal prediction).
        rank = max(1, math.floor(false_alarms * (frames + 1)))
        return cls(
            lead_weight=float(weights[0]),
            nearness_weight=float(weights[1]),
            least_familiarity=float((signs_B2 @ weights).kthvalue(rank).values),
            least_nearness=float(nearness_B.kthvalue(rank).values),
            false_alarms=rank / (frames + 1),
        )


class Novelty(nn.Module):
    """Above 0 for an unknown room."""

    centres_CE: Tensor | None

    def __init__(self, threshold: Threshold, centres_CE: Tensor | None) -> None:
        super().__init__()
        self.threshold = threshold
        self.register_buffer("centres_CE", centres_CE)

    def forward(
        self, scores_BC: Tensor, features_BE: Tensor | None, sensors: list[Tensor]
    ) -> Tensor:
        """-inf where it cannot tell. `sensors` says for each whether it works, the main one first.

        Without a sensor the scores come from another head, for which no threshold was fitted.
        """
        threshold, whole_B = self.threshold, reduce(torch.logical_and, sensors)
        novelty_B = threshold.least_familiarity - threshold.lead_weight * lead(scores_BC)
        if self.centres_CE is None or features_BE is None:
            return torch.where(whole_B, novelty_B, -torch.inf)
        nearness_B = nearness(features_BE, self.centres_CE)
        # Weighted alike, so that such frames can be ranked among the others.
        far_B = threshold.nearness_weight * (threshold.least_nearness - nearness_B)
        far_B = torch.where(sensors[0], far_B, -torch.inf)
        return torch.where(whole_B, novelty_B - threshold.nearness_weight * nearness_B, far_B)


def lead(scores_BC: Tensor) -> Tensor:
    """Unlike the top probability, it stays high for a room between two known classes."""
    return scores_BC.amax(1) - scores_BC.mean(1)


def nearness(features_BE: Tensor, centres_CE: Tensor) -> Tensor:
    """The cosine with the nearest centre. With the centres first, no export quantises them."""
    return (centres_CE @ features_BE.T).amax(0)
