"""Validation in a run with `init`, whose first model may have trained on some of the frames."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from depthscene.numerics.folds import NEVER_HELD_OUT
from depthscene.runs.seen_frames import UNKNOWN_FRAMES, WITHOUT_INIT

Numbers = NDArray[np.int64]

LEFT_OUT = (
    "Validation leaves out {:,} frames, since the model that this run started from (init) had "
    "trained on them or on their rooms."
)


class Terms(NamedTuple):
    without_init: bool = False
    """Whether the validation models start from nothing."""
    left_out: int = 0
    notices: tuple[str, ...] = ()


def fair_folds(
    deals: Sequence[Callable[[Numbers, Numbers], Numbers]],
    labels: Numbers,
    groups: Numbers,
    seen: NDArray[np.bool_],
    *,
    whole: bool,
) -> tuple[Numbers, Terms]:
    """Folds of the groups with no `seen` frame, or of all groups if that would lose a class.

    The `deals` are tried in turn. A score on only some of the classes would mislead both the
    calibration and a search.
    """
    plain, new = deals[0](labels, groups), ~np.isin(groups, groups[seen])
    fair, left_out = np.full_like(plain, NEVER_HELD_OUT), int(np.sum(~new))
    for deal in deals if new.any() else ():
        fair[new] = deal(labels[new], groups[new])
        if np.isin(labels[plain != NEVER_HELD_OUT], labels[fair != NEVER_HELD_OUT]).all():
            notices = [LEFT_OUT.format(left_out)] if left_out else []
            return fair, Terms(False, left_out, (*notices, *([] if whole else [UNKNOWN_FRAMES])))
    return plain, Terms(without_init=True, notices=(WITHOUT_INIT,))
