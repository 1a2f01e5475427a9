"""Fits the threshold for unknown rooms, on the rooms that validation held out."""

import logging
from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from depthscene.inference.novelty import Novelty, Threshold, nearness
from depthscene.numerics.folds import NEVER_HELD_OUT
from depthscene.training.fit import Fit

FRAMES_AT_ONCE = 256

log = logging.getLogger(__name__)


class Distances(NamedTuple):
    centres_CE: Tensor
    nearness_V: Tensor
    """Each validation frame's, to centres that leave its fold out. 0 where its sensor is dead."""


@torch.no_grad()
def measure_distances(fit: Fit) -> Distances | None:
    """None for a model with no frozen features. Every rank must call this."""
    model, world, partition = fit.learners[0].model.eval(), fit.world, fit.partition
    if (example := model.frozen_features(next(fit.shard.batches(1)))) is None:
        return None
    shards = {
        fold: fit.shard.subset(partition.fold[fit.own] == fold)
        for fold in np.unique(partition.fold).tolist()
    }

    def features(fold: int) -> Iterator[tuple[Tensor, Tensor]]:
        for batch in shards[fold].batches(FRAMES_AT_ONCE):
            yield batch["label"], cast(Tensor, model.frozen_features(batch)).double()

    sums = {}
    for fold in shards:
        sums_CE = example.double().new_zeros(len(fit.dataset.classes), example.shape[1])
        for labels_B, features_BE in features(fold):
            sums_CE.index_add_(0, labels_B, features_BE)
        sums[fold] = world.sum(sums_CE)
    total_CE = torch.stack(list(sums.values())).sum(0)

    validation = partition.rows[partition.fold != NEVER_HELD_OUT]
    nearness_V = total_CE.new_zeros(len(validation))
    for fold in partition.folds:
        centres_CE = F.normalize(total_CE - sums[fold])
        if parts := [nearness(each, centres_CE) for _, each in features(fold)]:
            nearness_V[np.searchsorted(validation, shards[fold].rows)] = torch.cat(parts)
    return Distances(F.normalize(total_CE).float().cpu(), world.sum(nearness_V).float().cpu())


def fit_novelty(
    scores: NDArray[np.float32] | None, distances: Distances | None, false_alarms: float
) -> Novelty | None:
    """From the validation frames' calibrated scores, their distances, or both."""
    frames = len(distances.nearness_V) if distances else 0
    scores_VC = torch.zeros(frames, 1) if scores is None else torch.tensor(scores)
    centres_CE, nearness_V = None, torch.zeros(len(scores_VC))
    if distances:
        alive = distances.nearness_V != 0
        centres_CE, nearness_V = distances.centres_CE, distances.nearness_V[alive]
        scores_VC = scores_VC[alive]
    if not (threshold := Threshold.fitted(scores_VC, nearness_V, false_alarms)):
        return None
    if threshold.false_alarms > 2 * false_alarms:
        log.warning(
            "With %d validation frames, about %.1f%% of known rooms will be called unknown. "
            "For fewer, add rooms or set validation.folds.",
            len(scores_VC),
            100 * threshold.false_alarms,
        )
    return Novelty(threshold, centres_CE)
