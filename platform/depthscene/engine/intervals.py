"""95% bootstrap intervals over groups (rooms), since the frames of one room are not independent."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from depthscene.engine.predictions import Predictions

RESAMPLES, AT_ONCE = 2000, 100

Interval = tuple[float, float]


@dataclass(frozen=True)
class Intervals:
    mean_class: Interval
    overall: Interval
    groups: int


def accuracy_intervals(predictions: Predictions) -> Intervals:
    return intervals_of_mean(predictions, predictions.predicted == predictions.labels)


def intervals_of_mean(frames: Predictions, values: NDArray) -> Intervals:
    """For the mean of one value a frame: a hit or, between two runs, the difference in hits."""
    groups = np.unique(frames.groups, return_inverse=True)[1]
    count = int(groups.max()) + 1
    # Sparse [group, class] sums: a room usually has one class.
    sums, sizes = (
        sparse.csr_array((weights.astype(float), (groups, frames.labels)))
        for weights in (values, np.ones(len(values)))
    )
    random = np.random.default_rng(0)
    mean_class, overall = [], []
    for _ in range(RESAMPLES // AT_ONCE):
        drawn = random.multinomial(count, np.full(count, 1 / count), AT_ONCE)
        total, size = drawn @ sums, drawn @ sizes
        with np.errstate(invalid="ignore"):  # a class that was not drawn is left out
            mean_class.append(np.nanmean(total / size, axis=1))
        overall.append(total.sum(1) / size.sum(1))
    return Intervals(_middle(mean_class), _middle(overall), count)


def _middle(samples: list[NDArray]) -> Interval:
    low, high = np.quantile(np.concatenate(samples), [0.025, 0.975])
    return float(low), float(high)
