"""What a model says of a frame, and of a recording."""

from dataclasses import dataclass

from depthscene.notebook import Tabular


@dataclass(frozen=True)
class Prediction(Tabular):
    rgb: str | None
    """The colour image's path, where it has one."""
    label: str
    probabilities: dict[str, float]
    """Calibrated on the run's validation predictions."""
    unknown: bool
    """The room is unlike every class, or no sensor worked. `label` is still the likeliest class."""
    sensors: list[str]
    """Those of `rgb` and `depth` that were used."""
    notice: str | None
    """What was assumed or looks wrong."""


@dataclass(frozen=True)
class TimedPrediction(Prediction):
    """Its `label`, `probabilities` and `unknown` are smoothed over the frames before it."""

    time: float
    """In seconds."""
    frame_label: str
    """What this frame alone looks like."""


@dataclass(frozen=True)
class Stretch:
    """A stay in one kind of room."""

    recording: str
    label: str
    start: float
    end: float
    unknown: bool = False
    """The room is unlike every class. `label` is the likeliest as the stay began."""
