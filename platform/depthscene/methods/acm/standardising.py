"""Summaries differ little beside what they all share, so the shared part is taken out."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from depthscene.contracts import World


class Standardise(nn.Module):
    centre_S: Tensor
    """The training frames' mean direction."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre_S", torch.zeros(width))

    def forward(self, summary_BS: Tensor) -> Tensor:
        centred_BS = F.normalize(summary_BS.float()) - self.centre_S
        return F.normalize(centred_BS) * len(self.centre_S) ** 0.5

    def restored(self, standard_BS: Tensor) -> Tensor:
        """A direction that lies as far from the centre as the training frames' do on average."""
        distance = (1 - self.centre_S.square().sum()).clamp(min=0).sqrt()
        return self.centre_S + distance * F.normalize(standard_BS.float())

    def centre_on(self, sum_S: Tensor, count: Tensor, world: World) -> None:
        self.centre_S.copy_(world.sum(sum_S) / world.sum(count).clamp(min=1))
