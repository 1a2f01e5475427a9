"""A bundle as an MLflow model. It carries depthscene's source, and holds no pickle."""

import os
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from depthscene.errors import RunError
from depthscene.inference.bundle import Bundle
from depthscene.inference.bundle_files import read_header
from depthscene.inference.classifier import Classifier, Sensor
from depthscene.numerics.devices import local_device
from depthscene.storage import Location
from depthscene.tracking.store import QUIET_MLFLOW, Store

ENTRIES = {"MLmodel", "code", "data", "conda.yaml", "python_env.yaml", "requirements.txt"}
INPUTS = {"rgb": "binary", "depth": "binary", "depth_unit": "string", "intrinsics": "string"}
REMARKS = {"unknown": "boolean", "sensors": "string", "notice": "string"}
REQUIREMENTS = (
    "filelock",
    "mlflow",
    "numpy",
    "opencv-python-headless",
    "pandas",
    "pillow",
    "psutil",
    "pyarrow",
    "pydantic",
    "rich",
    "safetensors",
    "timm",
    "torch",
    "torchvision",
    "transformers",
)
"""What prediction needs. Neither Ray nor an installed depthscene is among them."""


def write_model(bundle: Path, folder: Path) -> dict[str, str]:
    """Returns each input column's type."""
    for name, value in QUIET_MLFLOW.items():
        os.environ.setdefault(name, value)
    from mlflow import pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    inputs = [ColSpec(kind, name, required=name == "rgb") for name, kind in INPUTS.items()]
    shares = [
        ColSpec("double", name) for name in _columns(read_header(Location.of(bundle)).classes)
    ]
    outputs = [ColSpec("string", "label"), *shares, *(ColSpec(k, n) for n, k in REMARKS.items())]
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    pyfunc.save_model(
        str(folder),
        loader_module=__name__,
        data_path=str(bundle),
        code_paths=[str(Path(__file__).parents[1])],
        signature=ModelSignature(Schema(inputs), Schema(outputs)),
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
    )
    return INPUTS


def is_exported_model(folder: Path) -> bool:
    """Whether the folder holds a model that `write_model` wrote, and nothing of the user's."""
    card, entries = folder / "MLmodel", {entry.name for entry in folder.glob("[!.]*")}
    return card.is_file() and __name__.encode() in card.read_bytes() and entries <= ENTRIES


def register_model(folder: Path, name: str, run_id: str | None) -> str:
    """Upload a written model, and make it the next version of `name`. Returns its address."""
    store = Store.configured()
    client = store.client()
    from mlflow import MlflowException

    try:
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        logged = client.create_logged_model(store.experiment_id(client), source_run_id=run_id)
        client.log_model_artifacts(logged.model_id, str(folder))
        client.finalize_logged_model(logged.model_id, "READY")
        added = client.create_model_version(
            name, logged.artifact_location, run_id, model_id=logged.model_id
        )
    except MlflowException as error:
        cause = store.without_secrets(str(error))[:300]
        raise RunError(f"MLflow at {store} did not register {name!r}: {cause}") from None
    return f"models:/{name}/{added.version}"


class _TableModel:
    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def predict(self, table: Any, params: None = None) -> Any:
        import pandas as pd

        classifier = self.classifier
        rows = table.reindex(columns=list(INPUTS)).astype(object)
        predictions = classifier.classify(
            classifier.read(rgb, depth, Sensor(unit, intrinsics))
            for rgb, depth, unit, intrinsics in rows.where(rows.notna(), None).to_numpy()
        )
        cells = [
            [p.label, *p.probabilities.values(), p.unknown, "+".join(p.sensors), p.notice or ""]
            for p in predictions
        ]
        return pd.DataFrame(cells, table.index, ["label", *_columns(classifier.classes), *REMARKS])


def _columns(classes: Sequence[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def _load_pyfunc(bundle: str) -> _TableModel:
    """MLflow calls this by name."""
    return _TableModel(Classifier(Bundle.load(Location.of(bundle), local_device()), Sensor()))
