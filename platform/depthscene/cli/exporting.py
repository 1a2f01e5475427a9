"""The `export` command."""

from depthscene.api import exporting
from depthscene.cli.output import AsJson, print_table, show


def export(
    run: str,
    out: str,
    /,
    *,
    format: exporting.Format,
    register: str | None = None,
    overwrite: bool = False,
    as_json: AsJson = False,
) -> None:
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
    result = exporting.export(run, out, format=format, register=register, overwrite=overwrite)
    show(result, as_json, _render)


def _render(result: exporting.Exported) -> None:
    print_table(["input", "type"], result.inputs.items())
    print(f"Wrote {result.path}")
    if result.registered:
        print(f"Registered as {result.registered}")
