"""Stratified folds that never part a group."""

import numpy as np
from numpy.typing import NDArray

NEVER_HELD_OUT = -1


def assign_folds(
    labels: NDArray[np.int64], groups: NDArray[np.int64], folds: int, seed: int
) -> NDArray[np.int64]:
    """The fold in which each row is held out.

    Every class keeps a group in each training part, which scikit-learn's StratifiedGroupKFold does
    not promise. A group that would break that rule in every fold is NEVER_HELD_OUT.
    """
    group_of_row = np.unique(groups, return_inverse=True)[1]
    classes = int(labels.max()) + 1
    pairs, sizes = np.unique(group_of_row * classes + labels, return_counts=True)
    starts = np.flatnonzero(np.diff(pairs // classes)) + 1
    classes_of, sizes_of = np.split(pairs % classes, starts), np.split(sizes, starts)

    totals = np.bincount(labels)
    held = np.zeros((folds, classes), np.int64)
    fold_of_group = np.full(len(classes_of), NEVER_HELD_OUT)
    random = np.random.default_rng(seed)
    # Large groups go first so that small ones can even the folds out; jitter varies that by seed.
    weights = np.bincount(group_of_row) * random.uniform(0.5, 1, len(classes_of))
    for group in np.argsort(-weights):
        present, counts = classes_of[group], sizes_of[group]
        allowed = (held[:, present] + counts < totals[present]).all(1)
        if allowed.any():
            crowding = np.where(allowed, (held[:, present] / totals[present]).sum(1), np.inf)
            fold = np.lexsort((held.sum(1), crowding))[0]
            fold_of_group[group] = fold
            held[fold, present] += counts
    return fold_of_group[group_of_row]
