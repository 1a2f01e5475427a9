"""The training loss (Eq. 10), and the alignment of depth to colour."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from depthscene.contracts import Batch
from depthscene.methods.acm.model import AcmModel


class Objective(nn.Module):
    """A module, so that DistributedDataParallel can wrap the whole of the loss."""

    def __init__(self, model: AcmModel, class_counts: Tensor) -> None:
        super().__init__()
        self.model = model
        log_prior = (class_counts.clamp(min=1) / class_counts.sum()).log()
        self.offsets = log_prior if model.settings.balance_classes else torch.zeros_like(log_prior)

    def forward(self, batch: Batch) -> Tensor:
        settings = self.model.settings
        streams, usable = self.model.random_view(batch), self.model.usable(batch)
        weights = settings.loss_weights.model_dump()
        losses = []
        for head, scores in self.model.head_scores(streams).items():
            loss_B = F.cross_entropy(
                scores + self.offsets * (settings.depth_balance if head == "depth" else 1),
                batch["label"],
                reduction="none",
                label_smoothing=settings.label_smoothing,
            )
            losses.append(weights[head] * usable[head] * loss_B)
        if self.model.aligns:
            target = self.model.global_input("rgb", streams["rgb"]).detach().float()
            likeness_B = F.cosine_similarity(self.model.colour_from_depth(streams["depth"]), target)
            losses.append(settings.alignment * usable["fused"] * (1 - likeness_B))
        return torch.stack(losses).sum(0).mean()
