"""Runs a written graph in ONNX Runtime, beside the bundle that it came from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from depthscene.errors import RunError, UserError
from depthscene.frames import Frame
from depthscene.inference.bundle import Bundle
from depthscene.inference.camera import Camera
from depthscene.inference.onnx.graph import INPUTS
from depthscene.numerics.metrics import log_softmax

TOLERANCE = 0.02
LARGEST_LOSS = 0.01
GENERATED_FRAMES, GENERATED_SHAPE = 3, (48, 64)


@dataclass(frozen=True)
class ExportCheck:
    """The file beside its bundle, on the run's validation frames."""

    frames: int
    bundle_accuracy: float
    file_accuracy: float
    same_labels: float
    bundle_unknown: float
    """The share of the frames that it calls unknown."""
    file_unknown: float


class Comparison:
    def __init__(self, bundle: Bundle, camera: Camera, file: Path) -> None:
        self.bundle, self.camera = bundle, camera
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Its threads would otherwise spin while torch works.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def check_generated_frames(self, *, exactly: bool) -> None:
        """These need no data. One may differ, where two cells tie for a place among the nodes."""
        found, _, expected, _ = self._run(self._generated_frames())
        gap = np.median(np.abs(found - expected).max(1))
        if not np.isfinite(found).all():
            raise RunError("The ONNX graph's probabilities are not finite. Try more precision.")
        if exactly and gap > TOLERANCE:
            raise RunError(f"The ONNX graph's probabilities are off by {gap:.2g}.")

    def score(self, frames: Iterable[Frame], labels: NDArray[np.int64]) -> ExportCheck:
        found, unknown, expected, expected_unknown = self._run(frames)
        right, were_right = (int((each.argmax(1) == labels).sum()) for each in (found, expected))
        count = len(labels)
        check = ExportCheck(
            count,
            were_right / count,
            right / count,
            float(np.mean(found.argmax(1) == expected.argmax(1))),
            float(expected_unknown.mean()),
            float(unknown.mean()),
        )
        if were_right - right > LARGEST_LOSS * count:
            raise UserError(
                f"On {count} validation frames the file is right on {check.file_accuracy:.1%} and "
                f"the bundle on {check.bundle_accuracy:.1%}. That is a loss of over a point, so "
                "nothing was written. Choose a higher --precision, or the training frames' --size."
            )
        return check

    def _generated_frames(self) -> Iterator[Frame]:
        random, shape = np.random.default_rng(0), GENERATED_SHAPE
        for _ in range(GENERATED_FRAMES):
            rgb = random.integers(0, 256, (*shape, 3), dtype=np.uint8)
            depth = 2 + random.normal(0, 0.02, shape).cumsum(0).astype(np.float32)
            yield Frame(rgb, depth, self.camera.intrinsics.resized(self.camera.rgb, shape))

    def _run(self, frames: Iterable[Frame]) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Probabilities and `unknown`: the file's, a frame at a time, and then the bundle's."""
        outputs = []

        def seen_by_both() -> Iterator[Frame]:
            for frame in map(self.camera.view, frames):
                arrays: tuple = frame.rgb, frame.depth, np.array(frame.intrinsics, np.float32)
                feed = {name: np.stack([each]) for name, each in zip(INPUTS, arrays, strict=True)}
                outputs.append(self.session.run(["probabilities", "unknown"], feed))
                yield frame

        scores, novelty, _ = self.bundle.judge(seen_by_both())
        probabilities, flags = map(np.concatenate, zip(*outputs, strict=True))
        return probabilities, flags, np.exp(log_softmax(scores)), np.array(novelty) > 0
