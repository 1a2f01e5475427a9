"""Fits the SVM, choosing its C by grouped cross-validation on the training frames."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.numerics import svm
from depthscene.numerics.folds import NEVER_HELD_OUT, assign_folds
from depthscene.numerics.ranks import Share

C_CHOICES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
UNVALIDATED_C = 1.0
FOLDS = 5
SMALLEST_SPREAD = 1e-3
SOFTNESS = 0.2
"""The margin, as a share of the scores' spread, over which a frame goes from wrong to right."""


class Verdict(NamedTuple):
    """How one C did on the frames that were held out."""

    merit: float
    """Mean-class accuracy that counts near misses in part: steadier, and it has no ties."""
    accuracy: float
    c: float
    centre: Tensor
    spread: Tensor
    """Scores grow with C. Less `centre` and over `spread`, they are comparable between fits."""


class Problem:
    """The labels of this rank's frames, as one-vs-rest SVM problems."""

    def __init__(
        self, labels: Tensor, groups: Tensor, classes: int, share: Share, seed: int
    ) -> None:
        self.share, self.seed, self.groups = share, seed, groups
        self.labels = labels
        self.members = (labels[:, None] == torch.arange(classes, device=labels.device)).float()
        self.signs = 2 * self.members - 1

    def fit(self, kernel: svm.Kernel, c: float) -> tuple[Tensor, Tensor]:
        costs = c * self._balanced(torch.ones_like(self.signs[:, :1])).expand_as(self.signs)
        return kernel.hyperplanes(svm.solve(kernel, self.signs, costs))

    def deal_folds(self) -> Tensor | None:
        """Whether each frame is held out in each fold. None if no frame can be."""
        labels, groups = (self.share.gather(x).cpu().numpy() for x in (self.labels, self.groups))
        folds = torch.from_numpy(assign_folds(labels, groups, FOLDS, self.seed))
        if (folds == NEVER_HELD_OUT).all():
            return None
        mine = folds.to(self.labels.device)[self.share.positions]
        return (mine[:, None] == torch.arange(FOLDS, device=mine.device)).float()

    def cross_validate(
        self, kernel: svm.Kernel, held: Tensor, cs: Sequence[float], *, balance: bool
    ) -> list[Verdict]:
        classes = self.signs.shape[1]
        signs = self.signs.repeat(1, FOLDS)
        costs = self._balanced(1 - held).repeat_interleave(classes, 1)
        weights = self._balanced(held.sum(1, keepdim=True))
        weights /= kernel.total(weights)

        def mean(values: Tensor) -> Tensor:
            return kernel.total(weights * values)

        # A class that is never held out has only shown its low scores, so it takes the average.
        judged = mean(self.members) > 0
        own = judged if balance and judged.sum() > 1 else torch.zeros_like(judged)
        verdicts, beta = [], None
        for c in cs:
            beta = svm.solve(kernel, signs, c * costs, beta)
            scores = ((kernel @ beta).unflatten(1, (FOLDS, classes)) * held[..., None]).sum(1)
            centre = mean(scores)
            centre = torch.where(own, centre, centre[judged].mean())
            spread = mean((scores - centre).square()).sqrt().clamp(min=SMALLEST_SPREAD)
            typical = spread[judged].mean()
            spread = torch.where(own, (spread * typical).sqrt(), typical)
            scores = (scores - centre) / spread
            rival = scores.masked_fill(self.members > 0, -torch.inf).amax(1, keepdim=True)
            margin = (scores * self.members).sum(1, keepdim=True) - rival
            merit, accuracy = mean(F.sigmoid(margin / SOFTNESS)), mean(margin > 0)
            verdicts.append(Verdict(float(merit), float(accuracy), c, centre, spread))
        return verdicts

    def _balanced(self, used: Tensor) -> Tensor:
        """Weights of mean 1 that give each class the same total, for each column of `used`.

        A frame keeps its weight in every one-vs-rest problem, so that their scores are comparable.
        """
        sizes = self.share.sum(self.members.T @ used)
        by_class = sizes.sum(0) / (sizes > 0).sum(0).clamp(min=1) / sizes.clamp(min=1)
        return used * by_class[self.labels]
