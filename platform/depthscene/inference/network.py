"""A bundle's networks: prepared frames in, calibrated scores and novelty out."""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from depthscene.contracts import Batch, Encoder, Model
from depthscene.inference.novelty import Novelty


class Verdicts(NamedTuple):
    scores: Tensor
    novelty: Tensor
    """Above 0 where the room is unknown."""


class Network(nn.Module):
    def __init__(
        self, encoder: Encoder, model: Model, temperature: float, novelty: Novelty | None = None
    ) -> None:
        super().__init__()
        self.encoder, self.model = encoder, model
        self.temperature, self.novelty = temperature, novelty

    def forward(self, prepared: Batch) -> Verdicts:
        return self.classify(self.encoder(prepared))

    def classify(self, encoded: Batch) -> Verdicts:
        """A frame in which no sensor works is unknown, with the same score for every class."""
        sensors = list(self.model.sensors(encoded).values())
        seen = reduce(torch.logical_or, sensors)
        scores = self.model(encoded) / self.temperature * seen[:, None]
        novelty = torch.full_like(scores[:, 0], -torch.inf)
        if self.novelty:
            novelty = self.novelty(scores, self.model.frozen_features(encoded), sensors)
        return Verdicts(scores, torch.where(seen, novelty, torch.inf))
