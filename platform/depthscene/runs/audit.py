"""Which labels look wrong: by a model that never saw the frame, and by its near copies."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from depthscene.data.dataset import Dataset
from depthscene.data.leaks import copy_sets
from depthscene.data.splits import TRAIN
from depthscene.notebook import Tabular
from depthscene.numerics.metrics import fit_temperature, log_softmax
from depthscene.runs.predictions import Predictions


@dataclass(frozen=True)
class Suspect:
    rgb: str
    """The frame's name in the data set."""
    label: str
    suggested: str
    """The likeliest class. It is the label itself where the model agrees."""
    score: float
    """One minus the probability of the label."""
    group: str
    row: int
    """Its place in the data set."""


@dataclass(frozen=True)
class Copy:
    rgb: str
    label: str
    split: str
    row: int


@dataclass(frozen=True)
class Audit(Tabular):
    suspects: list[Suspect]
    """Every training frame that could be held out, the most doubtful first."""
    duplicates: list[list[Copy]]
    """Each is a set of near copies whose labels differ, from any split."""
    notices: list[str]
    csv: str
    page: str

    @property
    def disputed(self) -> list[Suspect]:
        return [each for each in self.suspects if each.suggested != each.label]


def ranked_suspects(held_out: Predictions) -> list[Suspect]:
    labels, scores = held_out.labels, held_out.scores.astype(np.float64)
    logs = log_softmax(scores / fit_temperature(scores, labels))
    own = logs[np.arange(len(labels)), labels]
    # Where no sensor works every class ties, which says nothing against the label.
    suggested = np.where(own == logs.max(1), labels, logs.argmax(1))
    return [
        Suspect(
            held_out.names[place],
            held_out.classes[labels[place]],
            held_out.classes[suggested[place]],
            float(-np.expm1(own[place])),
            held_out.groups[place],
            int(held_out.rows[place]),
        )
        for place in np.argsort(own, kind="stable").tolist()
    ]


def conflicting_copies(dataset: Dataset) -> list[list[Copy]]:
    sets, labels = copy_sets(dataset), dataset.index["label"].to_numpy()
    first_of_set = np.unique(sets, return_index=True)[1][sets]
    rows = np.flatnonzero(np.isin(sets, sets[labels != labels[first_of_set]]))
    frames = dataset.index.select(["name", "split"]).take(rows).to_pylist()
    copies = defaultdict(list)
    for row, frame in zip(rows.tolist(), frames, strict=True):
        copies[sets[row]].append(
            Copy(frame["name"], dataset.classes[labels[row]], frame["split"], row)
        )
    return list(copies.values())


def unranked_notices(dataset: Dataset, held_out: Predictions) -> list[str]:
    if not len(rows := np.setdiff1d(dataset.rows(TRAIN), held_out.rows)):
        return []
    labels = np.unique(dataset.index["label"].to_numpy()[rows])
    return [
        f"{len(rows):,} training frames of {', '.join(dataset.classes[n] for n in labels)} are not "
        "ranked. Their group cannot be held out, since some class would have nothing left to "
        "train on. Give each class a second group (room)."
    ]
