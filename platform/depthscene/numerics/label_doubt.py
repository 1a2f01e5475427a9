"""How far to believe each frame's label, from held-out scores and the other labels of its group."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from depthscene.numerics.metrics import fit_temperature, log_softmax

BIAS_STEPS = 10


class Belief(NamedTuple):
    probability: NDArray[np.floating]
    """Of the label."""
    group_share: NDArray[np.floating]
    """Of the frames of its group that have that label, itself included."""
    suggested: NDArray[np.int64]


def believe(
    scores: NDArray[np.floating], labels: NDArray[np.int64], groups: NDArray[np.int64]
) -> Belief:
    """A group can only add doubt, since all of one may be labelled wrongly."""
    own, logs = (np.arange(len(labels)), labels), _calibrated(scores.astype(np.float64), labels)
    counts = np.zeros((groups.max() + 1, scores.shape[1]))
    np.add.at(counts, (groups, labels), 1)
    same = counts[groups, labels]
    suggested = (logs + np.log(np.maximum(counts[groups] / same[:, None], 1))).argmax(1)
    blind = np.ptp(scores, axis=1) == 0  # no sensor worked, which says nothing against a label
    shares = same / counts.sum(1)[groups]
    return Belief(np.exp(logs[own]), shares, np.where(blind, labels, suggested))


def _calibrated(scores: NDArray[np.floating], labels: NDArray[np.int64]) -> NDArray[np.floating]:
    """Log-probabilities under which each class is as common as it is among the labels.

    A model that balances its classes makes rare ones too likely, which hides their wrong labels.
    """
    logs = log_softmax(scores / fit_temperature(scores, labels))
    labelled = np.bincount(labels, minlength=scores.shape[1])
    for _ in range(BIAS_STEPS):
        logs = log_softmax(logs + np.log((labelled + 1) / (np.exp(logs).sum(0) + 1)))
    return logs
