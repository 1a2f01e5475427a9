"""Accuracy and calibration."""

from bisect import bisect_left
from functools import cache

import numpy as np
from numpy.typing import NDArray

TEMPERATURES = np.geomspace(1e-3, 1e2, 241)


def confusion_matrix(
    labels: NDArray[np.int64], predicted: NDArray[np.int64], classes: int
) -> NDArray[np.int64]:
    """Counts by true class (rows) and predicted class (columns)."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def class_accuracies(confusion: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each class's recall, NaN where it has no frame. Leading axes are kept."""
    with np.errstate(invalid="ignore"):
        return confusion.diagonal(axis1=-2, axis2=-1) / confusion.sum(-1)


def accuracies(confusion: NDArray[np.int64]) -> dict[str, float]:
    if not confusion.any():
        return dict.fromkeys(("mean_class_accuracy", "overall_accuracy"), np.nan)
    return {
        "mean_class_accuracy": float(np.nanmean(class_accuracies(confusion))),
        "overall_accuracy": float(confusion.trace() / confusion.sum()),
    }


def log_softmax(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    shifted = scores - scores.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def fit_temperature(scores: NDArray[np.floating], labels: NDArray[np.int64]) -> float:
    """The divisor of the scores under which the labels are likeliest.

    As in Platt scaling, the targets stop short of 1, so that a small validation set with no
    mistakes does not yield certainty.
    """
    doubt = 1 / (len(labels) + 2)
    right, mean = scores[np.arange(len(labels)), labels].mean(dtype=float), scores.mean(dtype=float)
    top = scores.max(1, keepdims=True)
    parts = np.array_split(scores - top, max(1, scores.size >> 18))  # each stays in the CPU's cache

    @cache
    def loss(place: int) -> float:
        scale = 1 / float(TEMPERATURES[place])
        spread = sum(np.log(np.exp(np.maximum(p * scale, -80)).sum(1, float)).sum() for p in parts)
        target = (1 - doubt) * right + doubt * mean
        return float(spread / len(labels) + scale * (top.mean(dtype=float) - target))

    # The loss is convex in the scale, so it falls to its least value and then rises.
    rising = bisect_left(range(len(TEMPERATURES) - 1), True, key=lambda n: loss(n) <= loss(n + 1))
    return float(TEMPERATURES[rising])
