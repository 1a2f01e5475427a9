"""Which training frames each fold holds out, and which worker has them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from depthscene.config.experiment import Experiment, Validation
from depthscene.data.dataset import Dataset
from depthscene.data.leaks import numbered
from depthscene.data.splits import TRAIN
from depthscene.errors import UserError
from depthscene.numerics.folds import NEVER_HELD_OUT, assign_folds
from depthscene.runs.seen_frames import frames_behind
from depthscene.training.fair_folds import Numbers, Terms, fair_folds
from depthscene.training.first_model import FirstModel

HOLD_OUT_FOLDS = 5


def labels_and_groups(
    dataset: Dataset, rows: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    groups = numbered(dataset.index["group"])
    return dataset.index["label"].to_numpy()[rows].astype(np.int64), groups[rows]


def _deal(
    validation: Validation, labels: Numbers, groups: Numbers, parts: int = HOLD_OUT_FOLDS
) -> Numbers:
    """Into the folds that were asked for, or else into `parts` of which one is held out."""
    fold = assign_folds(labels, groups, validation.folds or parts, validation.seed)
    return fold if validation.folds else np.where(fold == 0, 0, NEVER_HELD_OUT)


@dataclass(frozen=True)
class Partition:
    rows: NDArray[np.int64]
    fold: NDArray[np.int64]
    rank: NDArray[np.int64]
    terms: Terms

    @classmethod
    def of_run(cls, experiment: Experiment, dataset: Dataset, workers: int) -> "Partition":
        return cls.of(dataset, experiment.validation, workers, FirstModel.of(experiment))

    @classmethod
    @lru_cache(maxsize=4)
    def of(
        cls, dataset: Dataset, validation: Validation, workers: int, first: FirstModel | None = None
    ) -> "Partition":
        rows = dataset.rows(TRAIN)
        labels, groups = labels_and_groups(dataset, rows)
        if len(np.unique(labels)) < 2:
            raise UserError(f"The training split of {dataset.location} has only one class.")
        deal = partial(_deal, validation)
        if first:
            behind = frames_behind(first.init)
            seen = behind.among(dataset, rows)
            # Where new rooms are few, a larger share of them may be needed to cover the classes.
            larger = (partial(deal, parts=parts) for parts in range(HOLD_OUT_FOLDS - 1, 1, -1))
            fold, terms = fair_folds([deal, *larger], labels, groups, seen, whole=behind.whole)
            if not terms.without_init:
                doubts = behind.doubts_of_rooms(dataset, rows[fold != NEVER_HELD_OUT])
                terms = terms._replace(notices=(*terms.notices, *doubts))
        else:
            fold, terms = deal(labels, groups), Terms()
        if (fold == NEVER_HELD_OUT).all():
            raise UserError(
                "No training group can be held out for validation, since every class must keep "
                "one to train on. Give at least one class a second group (room). Near copies "
                "count as one group."
            )
        # An even run of each fold: ranks stay level whichever is held out, and read few blocks.
        rank = np.empty_like(rows)
        for value in np.unique(fold):
            members = np.flatnonzero(fold == value)
            rank[members] = np.arange(len(members)) * workers // len(members)
        partition = cls(rows, fold, rank, terms)
        for held_out in partition.folds:
            if len(np.unique(rank[fold != held_out])) < workers:
                raise UserError(
                    f"{workers} workers cannot share the {np.sum(fold != held_out)} frames that "
                    "are left to train on beside validation. Lower scaling.workers."
                )
        return partition

    @cached_property
    def folds(self) -> list[int]:
        return np.unique(self.fold[self.fold != NEVER_HELD_OUT]).tolist()
