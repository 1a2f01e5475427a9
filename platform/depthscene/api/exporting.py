"""Write a trained model in a form that other tools run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, get_args

from depthscene.errors import UserError
from depthscene.notebook import Tabular

if TYPE_CHECKING:
    from depthscene.inference.onnx.checking import ExportCheck

Format = Literal["onnx", "mlflow"]
Precision = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class Exported(Tabular):
    path: str
    format: Format
    inputs: dict[str, str]
    """Each input's type and, for ONNX, its shape."""
    classes: list[str]
    """In the order of the probabilities."""
    registered: str | None
    """The model's address in MLflow's registry, as in models:/NAME/3."""
    validation: "ExportCheck | None" = None
    """An ONNX file beside its bundle, where the run's data set is at hand."""


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: Format,
    precision: Precision = "fp32",
    size: str | Sequence[int] | None = None,
    depth_size: str | Sequence[int] | None = None,
    intrinsics: str | Sequence[float] | None = None,
    register: str | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write a trained model as an ONNX graph or an MLflow model.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id, or a bundle folder.
    out
        The ONNX file, or the MLflow model's folder.
    format
        An MLflow model takes image files. An ONNX graph takes one camera's raw frames.
    precision
        Of the ONNX graph's layers. int8 is the smallest, and the fastest on a CPU.
    size
        The camera's colour frames, as WIDTHxHEIGHT. By default as in training.
    depth_size
        Its depth frames, where they are not of that size.
    intrinsics
        Its fx,fy,cx,cy, or a camera file. HHA's windows are sized for this lens.
    register
        Also add the MLflow model to the registry, under this name.
    overwrite
        Replace an earlier export.
    """
    import torch

    from depthscene.api.predicting import find_bundle
    from depthscene.inference.bundle import Bundle
    from depthscene.runs.folder import Run

    if format not in get_args(Format):
        raise UserError(f"The format {format!r} is not known. Choose onnx or mlflow.")
    if register and format != "mlflow":
        raise UserError("--register needs --format mlflow.")
    if precision not in get_args(Precision):
        raise UserError(f"The precision {precision!r} is not known. Choose fp32, fp16 or int8.")
    if format != "onnx" and (precision != "fp32" or size or depth_size or intrinsics):
        raise UserError("--precision, --size, --depth-size and --intrinsics need --format onnx.")
    folder, target = find_bundle(run), _target(out, format, overwrite)
    bundle, registered, validation = Bundle.load(folder, torch.device("cpu")), None, None
    source = Run.holding(folder)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = TemporaryDirectory(".partial", ".export-", target.parent)
    except OSError as error:
        raise UserError(f"{target} cannot be written: {error}") from None

    with staging as scratch:
        staged = Path(scratch, "new", target.name)
        staged.parent.mkdir()
        if format == "onnx":
            from depthscene.api.onnx_export import CameraOptions, export_onnx

            camera = CameraOptions(size, depth_size, intrinsics)
            inputs, validation = export_onnx(bundle, source, camera, precision, staged)
        else:
            from depthscene.tracking import run_id
            from depthscene.tracking.model import register_model, write_model

            with folder.as_local_folder() as local:
                inputs = write_model(local, staged)
            if register:
                registered = register_model(staged, register, run_id(source) if source else None)
        if target.is_dir():
            target.rename(Path(scratch, "old"))
        for written in staged.parent.iterdir():  # past 2 GB, ONNX keeps weights in a second file
            written.replace(target.with_name(written.name))
    return Exported(str(target), format, inputs, list(bundle.classes), registered, validation)


def _target(out: str | os.PathLike[str], format: Format, overwrite: bool) -> Path:
    from depthscene.storage import Location

    if format == "onnx":
        from depthscene.api.onnx_export import is_exported_graph as is_exported
    else:
        from depthscene.tracking.model import is_exported_model as is_exported  # type: ignore[assignment]

    if not (location := Location.of(out)).is_local:
        raise UserError(f"{out} is not on a disk. Export to a path, then copy the result.")
    target = Path(location.path).resolve()
    if format == "onnx" and target.is_dir():
        target /= "model.onnx"
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return target
    if not is_exported(target):
        raise UserError(f"{target} exists and is not an exported model. Choose another path.")
    if not overwrite:
        raise UserError(f"{target} exists. Choose another path, or give --overwrite.")
    return target
