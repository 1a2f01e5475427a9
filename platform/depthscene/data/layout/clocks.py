"""Pairs colour with depth by time. All times here are whole nanoseconds."""

import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from depthscene.data.decoding.files import BadFileError

SECOND = 10**9
TOLERANCE_LIMITS = (SECOND // 50, SECOND * 12 // 100)
CLOCKS_APART = SECOND * 9 // 10
"""No pipeline holds one stream back for this long, so its clock must be off."""


class Stamped(NamedTuple):
    stamp: int
    """When it was taken."""
    arrival: int
    is_depth: bool
    content: Any


def interval_of(stamps: Iterable[int]) -> int | None:
    steps = [later - earlier for earlier, later in pairwise(sorted(set(stamps)))]
    return statistics.median_low(steps) if steps else None


def tolerance_for(*streams: Iterable[int]) -> int:
    """Two thirds of the faster stream's interval: more than free-running cameras need."""
    least, most = TOLERANCE_LIMITS
    return max(
        least, min([most, *(2 * step // 3 for step in filter(None, map(interval_of, streams)))])
    )


def check_clocks(shifts: Sequence[float]) -> None:
    """Refuse where every measure, such as at the start and at the end, puts depth well off."""
    if min(shifts) > CLOCKS_APART or max(shifts) < -CLOCKS_APART:
        raise BadFileError(
            f"has depth stamped {abs(shifts[0]) / SECOND:,.1f} s "
            f"{'after' if shifts[0] > 0 else 'before'} its colour, so the two clocks disagree and "
            "frames cannot be paired. Stamp both from one clock."
        )


def nearest_pairs(
    frames: Iterable[Stamped], tolerance: int
) -> Iterator[tuple[Stamped, Stamped | None]]:
    """Each colour frame, with a depth frame where each is the other's nearest.

    Frames come in the order of their arrival, and only the last second's are held.
    """
    colours: deque[Stamped] = deque()
    depths: deque[Stamped] = deque()
    previous: list[int] = []

    def settle() -> tuple[Stamped, Stamped | None]:
        colour = colours.popleft()
        rivals = [*previous, *(other.stamp for other in colours)]
        previous[:] = [colour.stamp]
        depth = min(depths, key=lambda depth: abs(depth.stamp - colour.stamp), default=None)
        if depth is None or (gap := abs(depth.stamp - colour.stamp)) > tolerance:
            return colour, None
        # A tie goes to the later colour frame, as it went to the earlier depth frame above.
        beaten = any((abs(depth.stamp - rival), -rival) < (gap, -colour.stamp) for rival in rivals)
        return colour, None if beaten else depth

    def is_ready(now: int) -> bool:
        passed = bool(depths) and min(depths[-1].stamp, colours[-1].stamp) > colours[0].stamp
        return passed or now - colours[0].arrival > SECOND

    for frame in frames:
        (depths if frame.is_depth else colours).append(frame)
        while colours and is_ready(frame.arrival):
            yield settle()
        while len(depths) > 1 and (
            frame.arrival - depths[0].arrival > 2 * SECOND
            or (previous and depths[0].stamp < depths[1].stamp <= previous[0])
        ):
            depths.popleft()
    while colours:
        yield settle()
