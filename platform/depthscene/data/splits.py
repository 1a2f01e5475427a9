"""Split names, and the split that is made for data that has none."""

import numpy as np
from numpy.typing import NDArray

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {name: name for name in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}
TEST_SHARE = 0.2


def choose_test_rows(
    labels: NDArray[np.int64], groups: NDArray[np.int64], seed: int, share: float = TEST_SHARE
) -> NDArray[np.bool_]:
    """Hold out whole groups, as near to `share` of each class as they allow.

    Every class keeps a frame for training, and gets one for testing where that leaves room.
    """
    classes = int(labels.max()) + 1
    group_of_row = np.unique(groups, return_inverse=True)[1]
    contents: list[dict[int, int]] = [{} for _ in range(group_of_row.max() + 1)]
    for group, label in zip(group_of_row.tolist(), labels.tolist(), strict=True):
        contents[group][label] = contents[group].get(label, 0) + 1
    totals, held = np.bincount(labels).tolist(), [0] * classes
    chosen = np.zeros(len(contents), bool)

    def hold_out(group: int) -> None:
        if all(held[label] + count < totals[label] for label, count in contents[group].items()):
            chosen[group] = True
            for label, count in contents[group].items():
                held[label] += count

    def gain(label: int, count: int) -> float:
        shortfall = share - held[label] / totals[label]
        return float(abs(shortfall) - abs(shortfall - count / totals[label]))

    order = np.random.default_rng(seed).permutation(len(contents)).tolist()
    for group in order:
        if sum(gain(label, count) for label, count in contents[group].items()) > 0:
            hold_out(group)
    for group in sorted(order, key=lambda group: sum(contents[group].values())):
        if any(held[label] == 0 for label in contents[group]):
            hold_out(group)
    return np.asarray(chosen[group_of_row])
