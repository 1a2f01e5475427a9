"""A loaded model that takes what users have: files, their content, or arrays."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from depthscene.contracts import DataFacts, Panel
from depthscene.data.camera import IntrinsicsLike, parse_intrinsics
from depthscene.data.depth import DepthUnit, parse_depth_unit
from depthscene.data.files import File
from depthscene.data.images import frame_from_arrays, read_frame
from depthscene.engine.bundle import Bundle
from depthscene.errors import UserError
from depthscene.frames import ASSUMED_FIELD_OF_VIEW_DEGREES, Frame
from depthscene.numerics.metrics import log_softmax

log = logging.getLogger(__name__)

Picture = File | NDArray[Any]
"""A path, a file's content, or an array."""
Pair = tuple[Picture, Picture | None]

NO_DEPTH = "A frame has no depth, so it is classified by its colour image alone."
NO_INTRINSICS = (
    f"No intrinsics were given, so a field of view of {ASSUMED_FIELD_OF_VIEW_DEGREES:g} degrees "
    "is assumed. For another camera, give --intrinsics fx,fy,cx,cy."
)


@dataclass(frozen=True)
class Prediction:
    rgb: str | None
    """The colour image's path, where it has one."""
    label: str
    probabilities: dict[str, float]
    """Calibrated on the run's validation predictions."""


@dataclass(frozen=True)
class Sensor:
    """What depth files and arrays do not say of themselves."""

    depth_unit: DepthUnit | None = None
    intrinsics: IntrinsicsLike | None = None

    def __post_init__(self) -> None:
        parse_intrinsics(self.intrinsics)
        if self.depth_unit is not None:
            parse_depth_unit(self.depth_unit)

    def overridden(self, depth_unit: str | None, intrinsics: str | None) -> "Sensor":
        return Sensor(depth_unit or self.depth_unit, intrinsics or self.intrinsics)

    def frame(self, rgb: Picture, depth: Picture | None) -> Frame:
        if isinstance(rgb, np.ndarray) and isinstance(depth, np.ndarray | None):
            return frame_from_arrays(rgb, depth, **vars(self))
        if is_file(rgb) and (depth is None or is_file(depth)):
            return read_frame(rgb, depth, **vars(self))  # type: ignore[arg-type]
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
        """What has been assumed so far. Each is logged once, unless `quiet`."""
        self._quiet = quiet

    def __call__(self, rgb: Picture, depth: Picture | None = None) -> Prediction:
        return self.many([(rgb, depth)])[0]

    def many(self, pairs: Iterable[Pair]) -> list[Prediction]:
        """Classify (colour, depth) pairs in batches."""
        names: list[str | None] = []

        def read(rgb: Picture, depth: Picture | None) -> Frame:
            names.append(os.fspath(rgb) if isinstance(rgb, str | os.PathLike) else None)
            return self.read(rgb, depth)

        probabilities = self.probabilities(read(*pair) for pair in pairs)
        return list(map(self.prediction, names, probabilities))

    def prepare(self, rgb: Picture, depth: Picture | None = None) -> dict[str, NDArray[Any]]:
        """The inputs of the exported ONNX graph, as a batch of one."""
        prepared = self.bundle.prepare([self.read(rgb, depth)])
        return {name: tensor.cpu().numpy() for name, tensor in prepared.items()}

    def explain(self, rgb: Picture, depth: Picture | None = None) -> list[Panel]:
        """Where the model looks, as images with points on them and as histograms."""
        return self.bundle.explain(self.read(rgb, depth))[0]

    def read(self, rgb: Picture, depth: Picture | None, sensor: Sensor | None = None) -> Frame:
        sensor = sensor or self.sensor
        frame = sensor.frame(rgb, depth)
        if depth is None and self._depth_need == "required":
            raise UserError("This model was trained on depth alone, and a frame has none.")
        notice = self.notice(depth is not None, sensor)
        if notice and notice not in self.notices:
            self.notices.append(notice)
            if not self._quiet:
                log.warning(notice)
        return frame

    def notice(self, has_depth: bool, sensor: Sensor) -> str | None:
        """What the user should know of how such a frame is classified."""
        if self._depth_need == "none":
            return None
        if not has_depth:
            return NO_DEPTH
        return NO_INTRINSICS if sensor.intrinsics is None else None

    def probabilities(self, frames: Iterable[Frame]) -> NDArray[np.floating]:
        return np.exp(log_softmax(self.bundle.scores(frames).astype(np.float64)))

    def prediction(self, name: str | None, probabilities: NDArray[np.floating]) -> Prediction:
        by_class = dict(zip(self.classes, probabilities.tolist(), strict=True))
        return Prediction(name, self.classes[probabilities.argmax()], by_class)

    @cached_property
    def _depth_need(self) -> Literal["none", "wanted", "required"]:
        """Found from what the method would say to a data set with no depth."""
        if self.bundle.estimator:
            return "none"
        changes: list[str] = []
        try:
            self.bundle.method.suited_to(DataFacts(1, len(self.classes), "none"), changes.append)
        except UserError:
            return "required"
        return "wanted" if changes else "none"
