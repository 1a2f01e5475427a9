"""Intervals of the difference between two runs in each class."""

import numpy as np
from numpy.typing import NDArray

from depthscene.numerics.intervals import intervals_of_mean
from depthscene.results import Interval
from depthscene.runs.predictions import Predictions


def class_intervals(gain: NDArray, frames: Predictions) -> dict[str, Interval]:
    """From the gain in hits on each frame. A class with too few groups is left out."""
    groups, found = np.array(frames.groups), {}
    for label in np.unique(frames.labels):
        own = frames.labels == label
        one_class = np.zeros(own.sum(), np.int64)
        if interval := intervals_of_mean(gain[own], one_class, groups[own].tolist(), -1).overall:
            found[frames.classes[label]] = interval
    return found
