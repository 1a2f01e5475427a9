"""Which of a recording's frames are worth keeping."""

import numpy as np

from depthscene.data.recordings.base import Recording
from depthscene.frames import BLANK_SPREAD

LOOK_EVERY_S, LEAST_LOOKS = 2.0, 50
KEPT_WHOLE = 10
"""Up to this many frames were picked by hand."""
LEAST_CHANGE = 0.4
"""About what a shift by a fiftieth of the image does to a room."""
LEVELS_IN_A_CHANGE = 160
"""Of mean colour, which exposure alone moves by a few dozen."""


def step_for(recording: Recording, seconds: float) -> float:
    """The time between the frames that are compared, in a stretch of this length."""
    step = min(LOOK_EVERY_S, seconds / LEAST_LOOKS)
    return step if step * recording.frames > recording.seconds else 0


def change_between(first: bytes, second: bytes) -> float:
    """Of two thumbnails: 0 for one view, whatever its noise and gain, and about 1.4 for any two."""
    both = np.frombuffer(first + second, np.uint8).reshape(2, -1).astype(np.float32)
    grey, tints = both[:, :-3], both[:, -3:]
    spread = np.maximum(grey.std(1, keepdims=True), 2 * BLANK_SPREAD)
    one, other = (grey - grey.mean(1, keepdims=True)) / spread
    return max(float((one - other).std()), float(np.ptp(tints, axis=0).max()) / LEVELS_IN_A_CHANGE)
