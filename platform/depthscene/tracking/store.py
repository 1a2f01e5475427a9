"""Which MLflow store is meant, and how to open it safely."""

import atexit
import logging
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from depthscene.storage import home

SQLITE = "sqlite:///"
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # The mirror tries again by itself, and MLflow's own retries last for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
NOT_FOR_LLMS = {"mlflow.experimentKind": "custom_model_development"}
"""Makes the UI open on runs, and not on traces."""
CREDENTIALS = r"(?<=://)([^/?:]*:\d*[^\d/?].*@|[^?]*@)"
"""A user with a password, which may hold any character, or a user alone."""
SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "AWS_SECRET_ACCESS_KEY")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Store:
    uri: str = field(repr=False)
    """It may hold a password: show `str(store)` instead."""
    folder: Path
    """On this machine, for the default database and for artifacts that no server takes."""
    experiment: str

    @classmethod
    def configured(cls) -> "Store":
        for name, value in QUIET_MLFLOW.items():
            os.environ.setdefault(name, value)
        folder = Path(home().path) if home().is_local else Path.home() / ".depthscene"
        uri = os.environ.get("MLFLOW_TRACKING_URI")
        if not uri and not home().is_local:
            _tell_of_local_database(folder)
        experiment = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "depthscene"
        return cls(uri or f"{SQLITE}{folder}/mlflow.db", folder, experiment)

    def __str__(self) -> str:
        if self.uri.startswith(SQLITE):
            return self.uri
        return re.sub(CREDENTIALS, "", self.uri, count=1).partition("?")[0]

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://", "databricks"))

    @property
    def artifacts(self) -> str | None:
        """MLflow's default is under the working folder, which a Ray job throws away."""
        return None if self.is_server else (self.folder / "mlartifacts").as_uri()

    def without_secrets(self, text: str) -> str:
        credentials = re.search(CREDENTIALS, self.uri)
        password = credentials[0][:-1].partition(":")[2] if credentials else ""
        in_uri = (password, re.sub(CREDENTIALS, "", self.uri, count=1).partition("?")[2])
        for secret in filter(None, [*in_uri, *map(os.environ.get, SECRET_VARIABLES)]):
            text = text.replace(secret, "***")
        return re.sub(r"(?<=://)[^/\s]*@", "", text)

    def client(self) -> Any:
        if self.uri.startswith(SQLITE):
            _create_database(Path(self.uri.removeprefix(SQLITE).partition("?")[0]).absolute())
        from mlflow import MlflowClient

        return MlflowClient(self.uri)

    def experiment_id(self, client: Any) -> str:
        from mlflow import MlflowException

        if not client.get_experiment_by_name(self.experiment):
            try:
                client.create_experiment(self.experiment, self.artifacts, NOT_FOR_LLMS)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another run was quicker
                    raise
        return str(client.get_experiment_by_name(self.experiment).experiment_id)


def _create_database(file: Path) -> None:
    """MLflow's first migration survives neither a kill nor a rival, so it runs under another name.

    It gets a process of its own, since it would hold this one's interpreter lock for seconds.
    """
    if file.exists():
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_name(f".{file.name}.lock")):
        if file.exists():
            return
        for abandoned in file.parent.glob(".mlflow-*.partial*"):
            abandoned.unlink(missing_ok=True)
        partial = file.with_name(f".mlflow-{os.getpid()}.partial")
        script = "import sys, mlflow; mlflow.MlflowClient(sys.argv[1]).search_experiments()"
        command = [sys.executable, "-P", "-c", script, f"{SQLITE}{partial}"]
        with subprocess.Popen(
            command, cwd=file.parent, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as migration:
            atexit.register(migration.kill)
            last_words = migration.communicate()[1].strip().rpartition("\n")[2]
        if migration.returncode:
            raise OSError(f"could not create {file}: {last_words}")
        partial.replace(file)


@cache
def _tell_of_local_database(folder: Path) -> None:
    log.warning(
        "SQLite cannot live in object storage, so MLflow's database is %s on this machine. "
        "To share one, set MLFLOW_TRACKING_URI.",
        folder / "mlflow.db",
    )
