"""Fused AdamW whose rates live on the device, so that a CUDA graph follows the schedule."""

import math
import warnings
from collections import defaultdict

import torch
from torch import Tensor, nn

from depthscene.methods.acm.model import AcmModel

WARM_UP_SHARE = 0.1

# The steps before a capture are meant to run outside a graph.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


class Optimiser:
    def __init__(self, model: AcmModel, device: torch.device) -> None:
        self.settings = settings = model.settings
        self.parameters = dict(model.named_parameters())
        groups: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
        for name, parameter in self.parameters.items():
            rate = settings.learning_rate
            rate *= settings.backbone_rate if name.startswith("trunks.") else 1
            rate *= settings.depth_rate if ".depth." in name else 1
            decay = settings.weight_decay if parameter.ndim in (2, 4) else 0.0
            groups[rate, decay].append(parameter)
        self.peak_rates = torch.tensor([rate for rate, _ in groups], device=device)
        self.rates = self.peak_rates.clone()
        self.adam = torch.optim.AdamW(
            [
                {"params": members, "lr": rate, "weight_decay": decay}
                for rate, ((_, decay), members) in zip(self.rates, groups.items(), strict=True)
            ],
            fused=True,
            capturable=device.type == "cuda",
        )

    def set_progress(self, progress: float) -> None:
        """`progress` runs from 0 to 1 over the whole fit."""
        if self.settings.schedule == "cosine":
            decayed = max(0.0, progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)
            share = min(progress / WARM_UP_SHARE, (1 + math.cos(math.pi * decayed)) / 2)
            torch.mul(self.peak_rates, share, out=self.rates)

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}:{key}": value
            for name, parameter in self.parameters.items()
            for key, value in self.adam.state[parameter].items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        for path, saved in state.items():
            name, _, key = path.partition(":")
            parameter = self.parameters[name]
            # The fused kernel needs the moments laid out as their parameter is.
            like = parameter.new_empty(()) if key == "step" else torch.empty_like(parameter)
            self.adam.state[parameter][key] = like.copy_(saved)
