"""A figure's mean over seeds, with an interval that covers the seeds as well as the rooms."""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit

from depthscene.numerics.intervals import TAIL
from depthscene.results import Interval


def mean_over_seeds(
    rooms: Interval | None, values: Sequence[float], baseline: Sequence[float] = ()
) -> tuple[float, Interval | None]:
    """The mean of `values`, less that of any `baseline`. `rooms` is its interval over rooms alone.

    Resampling three seeds would understate their doubt, so each mean has Student's margin. Margins
    from separate sources add in squares.
    """
    mean = statistics.fmean(values) - statistics.fmean(baseline or [0])
    margins = [_margin(each) for each in (values, baseline) if len(each) > 1]
    if not (rooms and margins):
        return mean, rooms
    below, above = (math.hypot(end - mean, *margins) for end in rooms)
    return mean, (max(mean - below, -1.0 if baseline else 0.0), min(mean + above, 1.0))


def _margin(values: Sequence[float]) -> float:
    error = statistics.stdev(values) / math.sqrt(len(values))
    return float(stdtrit(len(values) - 1, 1 - TAIL) * error)
