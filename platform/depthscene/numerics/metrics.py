"""Accuracy and calibration."""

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


def log_softmax(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    shifted = scores - scores.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def fit_temperature(scores: NDArray[np.floating], labels: NDArray[np.int64]) -> float:
    """The divisor of the scores under which the labels are likeliest.

    As in Platt scaling, the targets stop short of 1, so that a small validation set with no
    mistakes does not yield certainty.
    """
    doubt = 1 / (len(labels) + 2)
    rows = np.arange(len(labels))

    def loss(temperature: float) -> float:
        log_probabilities = log_softmax(scores.astype(np.float64) / temperature)
        right = log_probabilities[rows, labels].mean()
        return -float((1 - doubt) * right + doubt * log_probabilities.mean())

    return float(min(TEMPERATURES, key=loss))
