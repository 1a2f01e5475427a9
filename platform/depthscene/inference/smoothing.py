"""Steadies labels over time, from past frames alone, so a recording and a live camera agree."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from depthscene.inference.prediction import Prediction, Stretch, TimedPrediction

WINDOW_S = 2.0
LEAD = 1.5
"""A label takes over once it has this many times the votes of the present one.

Votes, unlike probabilities, do not let a room that the model is sure of outlast its end.
"""


class Smoother:
    """Give it one camera's predictions in order. It starts afresh after a gap or a step back."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, Prediction]] = deque()
        self._label, self._unknown = "", False

    def __call__(self, frame: Prediction, time: float) -> TimedPrediction:
        recent = self._recent
        while recent and not time - WINDOW_S < recent[0][0] <= recent[-1][0] <= time:
            recent.popleft()
        timed = TimedPrediction(**vars(frame), time=time, frame_label=frame.label)
        if not frame.sensors:
            return timed
        recent.append((time, frame))
        run = [t for t, _ in takewhile(lambda each: each[1].label == frame.label, reversed(recent))]
        # Where frames have slowed down, the many earlier votes must not hold out past the window.
        if len(run) > 1 and (time - run[-1]) + (time - run[1]) >= WINDOW_S:
            while len(recent) > len(run):
                recent.popleft()
        votes = Counter(each.label for _, each in recent)
        [(leader, most)] = votes.most_common(1)
        if most > LEAD * votes[self._label]:
            self._label = leader
        agreeing = sum(each.unknown == self._unknown for _, each in recent)
        self._unknown ^= len(recent) - agreeing > LEAD * agreeing
        shares = np.mean([list(each.probabilities.values()) for _, each in recent], axis=0)
        probabilities = dict(zip(frame.probabilities, shares.tolist(), strict=True))
        return replace(timed, label=self._label, probabilities=probabilities, unknown=self._unknown)


def stretches_of(recording: str, frames: Iterable[TimedPrediction]) -> Iterator[Stretch]:
    """Each ends where the next begins, unless the sensors were dead for long in between."""
    stay, dead_since = None, None
    for frame in frames:
        if not frame.sensors:
            dead_since = frame.time if dead_since is None else dead_since
            continue
        unbroken = dead_since is None or frame.time - dead_since < WINDOW_S
        if stay and unbroken:
            stay = replace(stay, end=frame.time)
        if not (stay and unbroken and _is_same_room(stay, frame)):
            yield from [stay] if stay else []
            stay = Stretch(recording, frame.label, frame.time, frame.time, frame.unknown)
        dead_since = None
    yield from [stay] if stay else []


def _is_same_room(stay: Stretch, frame: TimedPrediction) -> bool:
    """In an unknown room the label wanders."""
    return stay.unknown == frame.unknown and (stay.unknown or stay.label == frame.label)
