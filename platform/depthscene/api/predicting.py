"""Classify new frames with a trained model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from depthscene.errors import UserError
from depthscene.notebook import Tabular

if TYPE_CHECKING:
    from depthscene.inference.classifier import Classifier, Pair, Picture
    from depthscene.inference.prediction import Prediction, Stretch
    from depthscene.storage import Location

Device = Literal["auto", "cpu", "cuda"]
MOST_EXPLAINED = 200


@dataclass(frozen=True)
class Predicted(Tabular):
    predictions: "list[Prediction]"
    stretches: "list[Stretch]" = field(default_factory=list)
    """The time that each recording spends in each room, in order."""


def load(
    run: str | os.PathLike[str],
    *,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    device: Device = "auto",
) -> "Classifier":
    """Load a run's model, or a bundle folder, once for many calls: `load(run)(rgb, depth)`."""
    from depthscene.data.decoding.camera_files import read_intrinsics
    from depthscene.inference.bundle import Bundle
    from depthscene.inference.classifier import Classifier, Sensor
    from depthscene.numerics.devices import local_device

    check_device(device)
    folder, sensor = find_bundle(run), Sensor(depth_unit, read_intrinsics(intrinsics), rotate)
    return Classifier(Bundle.load(folder, local_device(device)), sensor)


def predict(
    run: str | os.PathLike[str],
    rgb: "Picture | Sequence[Picture]",
    depth: "Picture | Sequence[Picture | None] | None" = None,
    *,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    every: float | None = None,
    rgb_topic: str | None = None,
    depth_topic: str | None = None,
    explain: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    workers: int | None = None,
) -> Predicted:
    """Classify images, recordings, a manifest or a data set with a trained model.

    In Python, `rgb` and `depth` may also be bytes or arrays, or lists or stacks of them.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id, or a bundle folder.
    rgb
        A colour image, a folder that may hold depth files too, a bag, a video, a manifest or a
        data set.
    depth
        The image's depth file, or a folder of depth files for a folder or a video.
    depth_unit
        mm, cm, m or a number of units per metre.
    intrinsics
        fx,fy,cx,cy in pixels at the colour image's size, or a camera file.
    rotate
        Turn every frame clockwise by 90, 180 or 270 degrees, for a camera that was not upright.
    every
        Classify a recording's frames this many seconds apart. By default all of them.
    rgb_topic
        A bag's colour topic, where it has several.
    depth_topic
        A bag's depth topic, where it has several, or none for colour alone.
    explain
        An HTML page to write, with pictures of where the model looked.
    device
        Where to compute.
    workers
        Ray Data workers, or 0 for this process. By default Ray is used past 2,000 frames.
    """
    check_device(device)
    check_workers(workers)
    folder, pairs = find_bundle(run), _pairs(rgb, depth)
    if explain and not os.fspath(explain).lower().endswith(".html"):
        raise UserError(f"Explanations are a web page, so {explain} should end in .html.")

    from depthscene.data.decoding.camera_files import read_intrinsics
    from depthscene.data.ingest.task_frames import frames_of
    from depthscene.data.ingest.tasks import tasks_for
    from depthscene.data.sources.base import Choices
    from depthscene.data.sources.rows import is_table
    from depthscene.data.sources.unlabelled import list_frames
    from depthscene.inference.classifier import Sensor
    from depthscene.runtime.stages.predict import predict_entries
    from depthscene.storage import Location

    if explain:
        from depthscene.outputs import check_replaceable
        from depthscene.report.page import is_explanation, write_explanations

        check_replaceable(Location.of(explain), "explanation", is_explanation)
    sensor = Sensor(depth_unit, camera := read_intrinsics(intrinsics), rotate)
    parts = [part for pair in pairs for part in pair]
    if parts and all(isinstance(part, Path | None) or is_table(part) for part in parts):
        choices = Choices(every=every, rgb_topic=rgb_topic, depth_topic=depth_topic)
        entries = list_frames(pairs, choices, depth_unit, camera)  # type: ignore[arg-type]
        _check_explainable(explain, sum(not entry.recording for entry in entries))
        reads = [Location(str(part.absolute())) for part in pairs[0] if isinstance(part, Path)]
        result = Predicted(
            *predict_entries(folder, entries, reads, every or 0, rotate, device, workers)
        )
        tasks = (tasks_for([entry], every or 0, 1) for entry in entries)
        frames = (
            each.frame for own in tasks for task in own for each in frames_of(task, rotate, [])
        )
    else:
        _check_explainable(explain, len(pairs))
        result = Predicted(load(str(folder), **vars(sensor), device=device).many(pairs))
        frames = (sensor.frame(*pair) for pair in pairs)
    if explain:
        _check_explainable(explain, len(result.predictions))
        classifier = load(str(folder), device=device)
        used = (classifier.examine(frame, None, True).frame for frame in frames)
        panels = (classifier.bundle.explain(frame)[0] for frame in used)
        write_explanations(Location.of(explain), folder, result.predictions, panels)
    return result


def _check_explainable(explain: object, frames: int) -> None:
    if explain and frames > MOST_EXPLAINED:
        raise UserError(f"--explain takes up to {MOST_EXPLAINED} frames, not {frames:,}.")


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 0:
        raise UserError(f"--workers is {workers}. Give 1 or more, or 0 for this process.")


def check_device(device: str) -> None:
    if device not in get_args(Device):
        raise UserError(f"The device {device!r} is not known. Choose auto, cpu or cuda.")


def find_bundle(reference: str | os.PathLike[str]) -> "Location":
    """A bundle folder itself, or the bundle of a run."""
    from depthscene.api.lifecycle import open_run
    from depthscene.runs.folder import bundle_at

    if folder := bundle_at(reference):
        return folder
    run = open_run(reference)
    if not run.bundle.exists():
        raise UserError(
            f"The run {run.name} has no model yet. If it has stopped, continue it with: "
            f"depthscene resume {run.folder}"
        )
    return run.bundle


def _pairs(rgb: Any, depth: Any) -> "list[Pair]":
    from depthscene.bucket_path import readable_path
    from depthscene.data.sources.rows import is_table

    if is_table(rgb) and depth is None:
        return [(rgb, None)]
    if isinstance(rgb, list | tuple) or getattr(rgb, "ndim", 0) == 4:
        depths = [None] * len(rgb) if depth is None else depth
        listed = isinstance(depths, list | tuple) or getattr(depths, "ndim", 0) > 2
        if not listed or len(depths) != len(rgb):
            raise UserError(f"There are {len(rgb)} colour images, so give as many depth maps.")
        return [pair for each in zip(rgb, depths, strict=True) for pair in _pairs(*each)]

    rgb, depth = (
        readable_path(part) if isinstance(part, str | os.PathLike) else part
        for part in (rgb, depth)
    )
    for part in (rgb, depth):
        if isinstance(part, Path) and not part.exists():
            raise UserError(f"{part}: there is no such file or folder.")
    return [(rgb, depth)]
