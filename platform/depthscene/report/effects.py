"""Which searched settings moved the score by more than the trials' own scatter explains."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

FEWEST_TRIALS = 10
FEWEST_SPARE = 4
"""Degrees of freedom that must be left over, to measure the scatter by."""
FALSE_ALARMS = 0.02
"""Shared among the settings. TPE's trials are not independent, so the true rate may be higher."""


def clear_effects(
    values: Mapping[str, Sequence[Any]], scores: Sequence[float]
) -> dict[str, bool | None]:
    """Whether each setting mattered, the clearest first. None where the trials cannot tell.

    This is a forward stepwise regression on ranks, with an F-test at each step. TPE settles on a
    value of every setting as scores rise, so each is judged after the clearer ones are allowed for.
    """
    if len(scores) < FEWEST_TRIALS:
        return dict.fromkeys(values)
    ranks, known = _ranks(scores), np.ones((len(scores), 1))
    left = {path: _columns(each) for path, each in values.items()}
    found: dict[str, bool | None] = {}
    while True:
        chances = {path: _chance(ranks, known, columns) for path, columns in left.items()}
        clear = {
            p: c for p, c in chances.items() if c is not None and c < FALSE_ALARMS / len(values)
        }
        if not clear:
            return found | {p: None if c is None else False for p, c in chances.items()}
        clearest = min(clear, key=clear.__getitem__)
        found[clearest], known = True, np.hstack([known, left.pop(clearest)])


def _columns(values: Sequence[Any]) -> NDArray:
    """A number may have a slope and a peak. Any other choice has a level of its own."""
    if all(isinstance(value, int | float) for value in values):
        return _ranks(values)[:, None] ** [1, 2]
    names = np.array(list(map(repr, values)))
    return names[:, None] == np.unique(names)


def _chance(ranks: NDArray, known: NDArray, columns: NDArray) -> float | None:
    """How often columns that mean nothing would improve the fit as much as these do."""
    (before, used), (after, now_used) = _fit(ranks, known), _fit(ranks, np.hstack([known, columns]))
    added, spare = now_used - used, len(ranks) - now_used
    if not added or spare < FEWEST_SPARE:
        return None
    return float(fdtrc(added, spare, max(before - after, 0) / added / (after / spare)))


def _fit(ranks: NDArray, columns: NDArray) -> tuple[float, int]:
    """The squared error, kept above rounding error, and the degrees of freedom that it took."""
    weights, _, used, _ = np.linalg.lstsq(columns, ranks, rcond=1e-9)
    return max(float(np.square(ranks - columns @ weights).sum()), 1e-9), int(used)


def _ranks(values: Sequence[float]) -> NDArray:
    """From 0 to 1. Ties share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places] / len(values)
