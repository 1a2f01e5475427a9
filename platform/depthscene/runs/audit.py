"""Which labels look wrong: by a model that never saw the frame, and by its near copies."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from depthscene.data.dataset import Dataset
from depthscene.data.leaks import copy_sets
from depthscene.data.splits import TRAIN
from depthscene.notebook import Tabular
from depthscene.numerics.label_doubt import believe
from depthscene.runs.predictions import Predictions


@dataclass(frozen=True)
class Suspect:
    rgb: str
    """The frame's name in the data set."""
    label: str
    suggested: str
    """The likeliest class. It is the label itself where nothing disputes that."""
    score: float
    """1 - `probability` x `group_share`."""
    probability: float
    """Of the label, by a model that never saw the frame's group."""
    group_share: float
    """Of the frames of its group that have this label."""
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
    groups = np.unique(held_out.groups, return_inverse=True)[1]
    belief = believe(held_out.scores, held_out.labels, groups)
    trust = belief.probability * belief.group_share
    return [
        Suspect(
            held_out.names[place],
            held_out.classes[held_out.labels[place]],
            held_out.classes[belief.suggested[place]],
            float(1 - trust[place]),
            float(belief.probability[place]),
            float(belief.group_share[place]),
            held_out.groups[place],
            int(held_out.rows[place]),
        )
        for place in np.argsort(trust, kind="stable").tolist()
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
