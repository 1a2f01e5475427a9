"""An ONNX export: chooses the camera, writes the file, and scores it against its bundle."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from depthscene.data.dataset import Dataset
from depthscene.data.decoding.camera import parse_intrinsics, same_aspect
from depthscene.data.decoding.camera_files import read_intrinsics
from depthscene.data.decoding.files import UPRIGHT, naming
from depthscene.data.decoding.images import upright_camera
from depthscene.errors import UserError, missing_extra
from depthscene.inference.bundle import FRAMES_AT_ONCE, Bundle
from depthscene.inference.camera import VGA, Camera, parse_size, usual_camera
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions

try:
    from depthscene.inference.onnx.checking import Comparison, ExportCheck
    from depthscene.inference.onnx.writing import is_exported_graph, write_onnx
except ModuleNotFoundError:
    raise missing_extra("Export to ONNX", "onnx") from None

__all__ = ["CameraOptions", "export_onnx", "is_exported_graph"]

MOST_SCORED = 500

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraOptions:
    size: str | Sequence[int] | None
    depth_size: str | Sequence[int] | None
    intrinsics: str | Sequence[float] | None

    def applied_to(self, usual: Camera) -> Camera:
        sizes = parse_size(self.size, "--size"), parse_size(self.depth_size, "--depth-size")
        camera = usual.resized(*sizes)
        if not same_aspect(camera.rgb, camera.depth):
            raise UserError(
                "Colour of {1}x{0} and depth of {3}x{2} cannot show the same view. Register the "
                "depth to the colour image, and give both --size and --depth-size.".format(
                    *camera.rgb, *camera.depth
                )
            )
        if (lens := parse_intrinsics(read_intrinsics(self.intrinsics))) is None:
            return camera
        with naming(None, "The camera's image"):
            return camera._replace(intrinsics=upright_camera(lens, camera.rgb, UPRIGHT))


def export_onnx(
    bundle: Bundle, run: Run | None, options: CameraOptions, precision: str, file: Path
) -> tuple[dict[str, str], ExportCheck | None]:
    dataset = _training_data(run)
    camera = options.applied_to(bundle.camera or (usual_camera(dataset) if dataset else VGA))
    for notice in bundle.notices:
        log.warning(notice)
    log.info("Tracing the model")
    inputs = write_onnx(bundle, camera, precision, file)
    comparison = Comparison(bundle, camera, file)
    comparison.check_generated_frames(exactly=precision == "fp32")
    if not (run and dataset):
        if precision != "fp32":
            log.warning("No validation frames are at hand, so the file's accuracy is not checked.")
        return inputs, None
    validation = Predictions.load(run.validation)
    count = len(validation.rows)
    places = np.linspace(0, count - 1, min(count, MOST_SCORED), dtype=int)
    log.info("Scoring the file and its bundle on %d validation frames", len(places))
    parts = np.array_split(validation.rows[places], -(-len(places) // FRAMES_AT_ONCE))
    frames = (frame for rows in parts for frame in dataset.read_rows(rows))
    return inputs, comparison.score(frames, validation.labels[places])


def _training_data(run: Run | None) -> Dataset | None:
    """If it is still as the run found it."""
    if not (run and (record := run.record()).settings["data"]):
        return None
    try:
        dataset = Dataset.open(record.settings["data"])
    except UserError:
        return None
    return dataset if dataset.fingerprint == record.data_fingerprint else None
