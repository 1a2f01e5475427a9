"""The part of a bundle that ONNX can hold: prepared frames in, calibrated scores out."""

from functools import reduce

import torch
from torch import Tensor, nn

from depthscene.contracts import Batch, Encoder, Model


class Network(nn.Module):
    def __init__(self, encoder: Encoder, model: Model, temperature: float) -> None:
        super().__init__()
        self.encoder, self.model, self.temperature = encoder, model, temperature

    def forward(self, prepared: Batch) -> Tensor:
        return self.classify(self.encoder(prepared))

    def classify(self, encoded: Batch) -> Tensor:
        """A frame in which no sensor works gets the same score for every class."""
        seen = reduce(torch.logical_or, self.model.sensors(encoded).values())
        return self.model(encoded) / self.temperature * seen[:, None]
