"""The product's learners and fit loop, with no run folder, and the accuracy of their scores."""

from functools import lru_cache

import numpy as np
import torch

from depthscene.cache.blocks import Blocks
from depthscene.config import Experiment
from depthscene.contracts import Learner, Method, World
from depthscene.numerics.metrics import accuracies, confusion_matrix
from depthscene.training.feeds import BaseShard, ResidentShard, open_shard
from depthscene.training.fit import Fit, Phase, Round

Scores = torch.Tensor | np.ndarray


def fitted(method: Method, shard: ResidentShard, classes: int, seed: int) -> Learner:
    learner = method.learner(shard, classes, World(shard.device), seed)
    for index in range(method.rounds):
        learner.advance(index)
    return learner


def finished(
    experiment: Experiment, blocks: Blocks, world: World, phase: Phase
) -> tuple[Learner, Round]:
    """A phase's first learner and last round. Fits on the same blocks share one shard."""
    shard = training_shard(blocks, world, experiment.scaling.resident_gb)
    fit = Fit(experiment, blocks.dataset, world, lambda _: shard)
    *_, last = fit.rounds(phase)
    return fit.learners[0], last


@lru_cache(maxsize=1)
def training_shard(blocks: Blocks, world: World, resident_gb: float | None) -> BaseShard:
    return open_shard(blocks, blocks.dataset.rows("train"), world, resident_gb)


def confusion(labels: np.ndarray, scores: Scores) -> np.ndarray:
    predicted = torch.as_tensor(scores).argmax(1).cpu().numpy()
    return confusion_matrix(labels, predicted, scores.shape[1])


def percentages(matrix: np.ndarray) -> tuple[float, float]:
    """Mean-class and overall accuracy, from a confusion matrix."""
    shares = accuracies(matrix)
    return 100 * shares["mean_class_accuracy"], 100 * shares["overall_accuracy"]


def mean_class_percent(labels: np.ndarray, scores: Scores) -> float:
    return percentages(confusion(labels, scores))[0]
