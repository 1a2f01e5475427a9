"""A loaded model that takes what users have: files, their content, or arrays."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from depthscene.contracts import DepthNeed, Panel
from depthscene.data.decoding.camera import IntrinsicsLike, parse_intrinsics, parse_rotation
from depthscene.data.decoding.depth import (
    LIVE_MEDIAN_METRES,
    DepthUnit,
    parse_depth_unit,
)
from depthscene.data.decoding.doubts import Traits, doubts, doubts_of_turn
from depthscene.data.decoding.files import File
from depthscene.data.decoding.images import frame_from_arrays, read_frame, rotated
from depthscene.errors import UserError
from depthscene.frames import ASSUMED_FIELD_OF_VIEW_DEGREES, FRAME_MEDIAN_METRES, Frame
from depthscene.inference.bundle import Bundle
from depthscene.inference.novelty import NO_THRESHOLD, NOT_CHECKED
from depthscene.inference.prediction import Prediction, TimedPrediction
from depthscene.inference.smoothing import Smoother
from depthscene.numerics.dead_sensors import is_out_of_reach
from depthscene.numerics.metrics import log_softmax

log = logging.getLogger(__name__)

Picture = File | NDArray[Any]
"""A path, a file's content, or an array."""
Pair = tuple[Picture, Picture | None]

NO_DEPTH = "A frame has no depth, so it is classified by its colour image alone."
NO_COLOUR = "A frame's colour image is blank, so it is classified by its depth alone."
NO_SENSOR = "No sensor that this model reads shows anything in a frame, so its class is unknown."
OUT_OF_REACH = (
    "A frame's median depth is outside {:g} to {:g} m, so its depth is not used. The camera may "
    "face an obstacle. If not, check the depth unit."
).format(*FRAME_MEDIAN_METRES)
NO_INTRINSICS = (
    f"No intrinsics were given, so a field of view of {ASSUMED_FIELD_OF_VIEW_DEGREES:g} degrees "
    "is assumed. For another camera, give --intrinsics fx,fy,cx,cy."
)


@dataclass(frozen=True)
class Reading:
    """A frame that is ready to classify, with what was found in reading it."""

    frame: Frame
    traits: Traits
    notices: list[str]
    name: str | None = None


@dataclass(frozen=True)
class Sensor:
    """What depth files and arrays do not say of themselves."""

    depth_unit: DepthUnit | None = None
    intrinsics: IntrinsicsLike | None = None
    rotate: int = 0

    def __post_init__(self) -> None:
        parse_intrinsics(self.intrinsics)
        parse_rotation(self.rotate)
        if self.depth_unit is not None:
            parse_depth_unit(self.depth_unit)

    def overridden(self, depth_unit: str | None, intrinsics: str | None) -> "Sensor":
        return Sensor(depth_unit or self.depth_unit, intrinsics or self.intrinsics, self.rotate)

    def frame(self, rgb: Picture, depth: Picture | None) -> Frame:
        options: dict[str, Any] = {"depth_unit": self.depth_unit, "intrinsics": self.intrinsics}
        options["limits"] = LIVE_MEDIAN_METRES
        if isinstance(rgb, np.ndarray) and isinstance(depth, np.ndarray | None):
            return rotated(frame_from_arrays(rgb, depth, **options), self.rotate)
        if is_file(rgb) and (depth is None or is_file(depth)):
            return rotated(read_frame(rgb, depth, **options), self.rotate)  # type: ignore[arg-type]
        raise UserError(
            f"Got {type(rgb).__name__} for colour and {type(depth).__name__} for depth. "
            "Give both as NumPy arrays, or both as paths or the bytes of files."
        )


def is_file(picture: object) -> bool:
    return isinstance(picture, str | os.PathLike | bytes)


class Classifier:
    """Call it with a colour image and its depth. Threads may share one."""

    def __init__(self, bundle: Bundle, sensor: Sensor, *, quiet: bool = False) -> None:
        self.bundle, self.sensor, self.classes = bundle, sensor, bundle.classes
        self.notices: list[str] = []
        """What has been assumed or doubted so far. Each is logged once, unless `quiet`."""
        self._quiet = quiet

    def __call__(self, rgb: Picture, depth: Picture | None = None) -> Prediction:
        return self.many([(rgb, depth)])[0]

    def smoothed(self) -> Callable[..., TimedPrediction]:
        """For one camera's loop: a function of `rgb`, `depth` and `time` whose label is steady."""
        smoother = Smoother()

        def classify(
            rgb: Picture, depth: Picture | None = None, time: float | None = None
        ) -> TimedPrediction:
            time = monotonic() if time is None else float(time)
            return smoother(self(rgb, depth), time)

        return classify

    def many(self, pairs: Iterable[Pair]) -> list[Prediction]:
        """Classify (colour, depth) pairs in batches."""
        return self.classify(self.read(*pair) for pair in pairs)

    def embed(self, rgb: Picture, depth: Picture | None = None) -> NDArray[np.float32]:
        """The frame's features, as one vector."""
        reading = self.read(rgb, depth)
        self._tell(reading.notices)
        return self.bundle.embed([reading.frame])[0]

    def explain(self, rgb: Picture, depth: Picture | None = None) -> list[Panel]:
        """Where the model looks, as images with points on them and as histograms."""
        return self.bundle.explain(self.read(rgb, depth).frame)[0]

    def read(self, rgb: Picture, depth: Picture | None, sensor: Sensor | None = None) -> Reading:
        sensor = sensor or self.sensor
        name = os.fspath(rgb) if isinstance(rgb, str | os.PathLike) else None
        return self.examine(sensor.frame(rgb, depth), name, sensor.intrinsics is not None)

    def examine(self, frame: Frame, name: str | None, calibrated: bool) -> Reading:
        if frame.depth is None and self._depth_need == "required":
            raise UserError("This model was trained on depth alone, and a frame has none.")
        traits, notices = Traits.of_frame(frame), []
        if frame.depth is not None and self._depth_need != "none":
            if is_out_of_reach(torch.from_numpy(frame.depth)[None]):  # ingest lets none in
                frame, notices = replace(frame, depth=None), [OUT_OF_REACH]
            else:
                notices = [] if calibrated else [NO_INTRINSICS]
                notices += doubts([traits], self.bundle.depth_range)
        return Reading(frame, traits, notices, name)

    def classify(self, readings: Iterable[Reading]) -> list[Prediction]:
        found: list[tuple[str | None, list[str], Traits]] = []

        def frames() -> Iterator[Frame]:
            for reading in readings:
                found.append((reading.name, reading.notices, reading.traits))
                yield reading.frame

        scores, novelties, sensors = self.bundle.judge(frames())
        probabilities = np.exp(log_softmax(scores.astype(np.float64)))
        predictions = []
        rows = zip(found, probabilities, novelties, sensors, strict=True)
        for (name, notices, _), shares, novelty, used in rows:
            notices = notices + self._of_dead_sensors(used, notices)
            notices += self.bundle.notices
            notices += [NOT_CHECKED] * (novelty == -np.inf and NO_THRESHOLD not in notices)
            self._tell(notices)
            by_class = dict(zip(self.classes, shares.tolist(), strict=True))
            label, notice = self.classes[shares.argmax()], " ".join(notices) or None
            predictions.append(Prediction(name, label, by_class, novelty > 0, used, notice))
        if self._depth_need != "none":  # many frames together show what one alone may not
            self._tell(doubts_of_turn([traits for _, _, traits in found]))
        return predictions

    def _of_dead_sensors(self, used: list[str], notices: list[str]) -> list[str]:
        if not used:
            return [NO_SENSOR]
        if self._depth_need != "wanted" or OUT_OF_REACH in notices:
            return []
        return [NO_DEPTH] if "depth" not in used else [NO_COLOUR] if "rgb" not in used else []

    def _tell(self, notices: list[str]) -> None:
        for notice in notices:
            if notice not in self.notices:
                self.notices.append(notice)
                if not self._quiet:
                    log.warning(notice)

    @property
    def _depth_need(self) -> DepthNeed:
        return "none" if self.bundle.estimator else self.bundle.method.depth_need
