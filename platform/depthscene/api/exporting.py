"""Write a trained model in a form that other tools run."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args

from depthscene.errors import UserError
from depthscene.notebook import Tabular

Format = Literal["onnx", "mlflow"]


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


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: Format,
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
        An MLflow model takes image files. An ONNX graph takes prepared tensors.
    register
        Also add the MLflow model to the registry, under this name.
    overwrite
        Replace an earlier export.
    """
    import torch

    from depthscene.api.predicting import find_bundle
    from depthscene.inference.bundle import Bundle

    if format not in get_args(Format):
        raise UserError(f"The format {format!r} is not known. Choose onnx or mlflow.")
    if register and format != "mlflow":
        raise UserError("--register needs --format mlflow.")
    folder, target = find_bundle(run), _target(out, format, overwrite)
    bundle, registered = Bundle.load(folder, torch.device("cpu")), None
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging = TemporaryDirectory(".partial", ".export-", target.parent)
    except OSError as error:
        raise UserError(f"{target} cannot be written: {error}") from None

    with staging as scratch:
        staged = Path(scratch, "new", target.name)
        staged.parent.mkdir()
        if format == "onnx":
            from depthscene.inference.onnx_graph import write_onnx

            inputs = write_onnx(bundle, staged)
        else:
            from depthscene.runs.folder import Run
            from depthscene.tracking import run_id
            from depthscene.tracking.model import register_model, write_model

            with folder.as_local_folder() as local:
                inputs = write_model(local, staged)
            if register:
                source = Run.find(str(folder.parent))
                registered = register_model(staged, register, run_id(source) if source else None)
        if target.is_dir():
            target.rename(Path(scratch, "old"))
        for written in staged.parent.iterdir():  # past 2 GB, ONNX keeps weights in a second file
            written.replace(target.with_name(written.name))
    return Exported(str(target), format, inputs, list(bundle.classes), registered)


def _target(out: str | os.PathLike[str], format: Format, overwrite: bool) -> Path:
    from depthscene.inference.onnx_graph import is_exported_graph
    from depthscene.storage import Location
    from depthscene.tracking.model import is_exported_model

    if not (location := Location.of(out)).is_local:
        raise UserError(f"{out} is not on a disk. Export to a path, then copy the result.")
    target = Path(location.path).resolve()
    if format == "onnx" and target.is_dir():
        target /= "model.onnx"
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return target
    if not (is_exported_graph if format == "onnx" else is_exported_model)(target):
        raise UserError(f"{target} exists and is not an exported model. Choose another path.")
    if not overwrite:
        raise UserError(f"{target} exists. Choose another path, or give --overwrite.")
    return target
