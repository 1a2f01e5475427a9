"""Classify new frames with a trained model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from depthscene.errors import UserError

if TYPE_CHECKING:
    from depthscene.inference.classifier import Classifier, Pair, Picture, Prediction
    from depthscene.storage import Location

Device = Literal["auto", "cpu", "cuda"]
MOST_EXPLAINED = 200


@dataclass(frozen=True)
class Predicted:
    predictions: "list[Prediction]"


def load(
    run: str | os.PathLike[str],
    *,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    device: Device = "auto",
) -> "Classifier":
    """Load a run's model, or a bundle folder, once for many calls: `load(run)(rgb, depth)`."""
    from depthscene.inference.bundle import Bundle
    from depthscene.inference.classifier import Classifier, Sensor
    from depthscene.numerics.devices import local_device

    check_device(device)
    folder, sensor = find_bundle(run), Sensor(depth_unit, intrinsics, rotate)
    return Classifier(Bundle.load(folder, local_device(device)), sensor)


def predict(
    run: str | os.PathLike[str],
    rgb: "Picture | Sequence[Picture]",
    depth: "Picture | Sequence[Picture | None] | None" = None,
    *,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    explain: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    workers: int | None = None,
) -> Predicted:
    """Classify images, or folders of them, with a trained model.

    In Python, `rgb` and `depth` may also be bytes or arrays, or lists or stacks of them.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id, or a bundle folder.
    rgb
        A colour image, or a folder of them, which may hold their depth files too.
    depth
        The image's depth file, or a folder of depth files with matching names.
    depth_unit
        mm, cm, m or a number of units per metre.
    intrinsics
        fx,fy,cx,cy in pixels at the colour image's size.
    rotate
        Turn every frame clockwise by 90, 180 or 270 degrees, for a camera that was not upright.
    explain
        An HTML page to write, with pictures of where the model looked.
    device
        Where to compute.
    workers
        Ray Data workers, or 0 for this process. By default Ray is used past 2,000 frames.
    """
    check_device(device)
    if workers is not None and workers < 0:
        raise UserError(f"--workers is {workers}. Give 1 or more, or 0 for this process.")
    folder, pairs = find_bundle(run), _pairs(rgb, depth)
    if explain and not os.fspath(explain).lower().endswith(".html"):
        raise UserError(f"Explanations are a web page, so {explain} should end in .html.")
    if explain and len(pairs) > MOST_EXPLAINED:
        raise UserError(f"--explain takes up to {MOST_EXPLAINED} frames, not {len(pairs):,}.")

    from depthscene.inference.bundle import FRAMES_AT_ONCE
    from depthscene.inference.classifier import Sensor
    from depthscene.runtime.stages.predict import predict_files
    from depthscene.storage import Location

    if explain:
        from depthscene.outputs import check_replaceable
        from depthscene.report.page import is_explanation, write_explanations

        check_replaceable(Location.of(explain), "explanation", is_explanation)
    sensor = Sensor(depth_unit, intrinsics, rotate)
    on_disk = all(isinstance(part, Path | None) for pair in pairs for part in pair)
    if on_disk and not explain and (workers or len(pairs) > FRAMES_AT_ONCE):
        return Predicted(predict_files(folder, pairs, sensor, device, workers))  # type: ignore[arg-type]

    classifier = load(str(folder), **vars(sensor), device=device)
    predictions = classifier.many(pairs)
    if explain:
        panels = (classifier.explain(*pair) for pair in pairs)
        write_explanations(Location.of(explain), predictions, panels)
    return Predicted(predictions)


def check_device(device: str) -> None:
    if device not in get_args(Device):
        raise UserError(f"The device {device!r} is not known. Choose auto, cpu or cuda.")


def find_bundle(reference: str | os.PathLike[str]) -> "Location":
    """A bundle folder itself, or the bundle of a run."""
    from depthscene.api.lifecycle import open_run
    from depthscene.inference.bundle_files import HEADER, WEIGHTS
    from depthscene.storage import Location

    if "/" in os.fspath(reference) or Path(reference).is_dir():  # anything else is a run's name
        folder = Location.of(reference)
        if (folder / HEADER).exists() or (folder / WEIGHTS).exists():
            return folder
    run = open_run(reference)
    if not run.bundle.exists():
        raise UserError(
            f"The run {run.name} has no model yet. If it has stopped, continue it with: "
            f"depthscene resume {run.folder}"
        )
    return run.bundle


def _pairs(rgb: Any, depth: Any) -> "list[Pair]":
    from depthscene.data.layout.pairing import pair_files
    from depthscene.storage import local_path

    if isinstance(rgb, list | tuple) or getattr(rgb, "ndim", 0) == 4:
        depths = [None] * len(rgb) if depth is None else depth
        listed = isinstance(depths, list | tuple) or getattr(depths, "ndim", 0) > 2
        if not listed or len(depths) != len(rgb):
            raise UserError(f"There are {len(rgb)} colour images, so give as many depth maps.")
        return [pair for each in zip(rgb, depths, strict=True) for pair in _pairs(*each)]

    rgb, depth = (
        local_path(part, "An image") if isinstance(part, str | os.PathLike) else part
        for part in (rgb, depth)
    )
    for part in (rgb, depth):
        if isinstance(part, Path) and not part.exists():
            raise UserError(f"{part}: there is no such file or folder.")
    rgb_is_folder, depth_is_folder = (isinstance(p, Path) and p.is_dir() for p in (rgb, depth))
    if depth is not None and rgb_is_folder != depth_is_folder:
        raise UserError(
            f"Of {rgb} and {depth}, only one is a folder. Give two files or two folders."
        )
    return list(pair_files(rgb, depth)) if rgb_is_folder else [(rgb, depth)]
