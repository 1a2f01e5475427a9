"""MLflow's own server, on this machine's loopback address and on the configured store."""

import atexit
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile

import psutil

from depthscene.errors import RunError, UserError
from depthscene.ports import free_port
from depthscene.tracking.scores_view import runs_page
from depthscene.tracking.store import Store

LOOPBACK = "127.0.0.1"
STARTING_SECONDS = 120
ONLY_TRACKING = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # several more processes, for LLM features
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",  # fetched from the internet otherwise
}


def start_ui(store: Store, port: int) -> tuple[str, Callable[[], None]]:
    """The address of the runs' page, once it answers, and a function that stops the server."""
    if store.is_server:
        return str(store), lambda: None
    port = free_port(LOOPBACK, port)
    try:
        client = store.client()
        page = runs_page(client, store.experiment_id(client))
    except Exception as error:  # each database driver raises its own kinds
        cause = store.without_secrets(str(error))
        raise UserError(f"Could not open MLflow's store at {store}: {cause}") from None
    options = ["--host", LOOPBACK, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    with TemporaryFile("w+") as output:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlflow", "server", *options],
            # Not as an argument, where any user of the machine could read a password.
            env=os.environ
            | ONLY_TRACKING
            | {
                "MLFLOW_BACKEND_STORE_URI": store.uri,
                "MLFLOW_DEFAULT_ARTIFACT_ROOT": str(store.artifacts),
            },
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        atexit.register(_stop, server)
        deadline = time.monotonic() + STARTING_SECONDS
        while not _answers(port):
            if server.poll() is not None or time.monotonic() > deadline:
                _stop(server)
                output.seek(0)
                last_words = store.without_secrets(output.read())[-1000:]
                raise RunError(f"MLflow's server did not start:\n{last_words}")
            time.sleep(0.2)
    return f"http://{LOOPBACK}:{port}/#/{page}", lambda: _stop(server)


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _stop(server: subprocess.Popen) -> None:
    if server.poll() is not None:
        return
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(server.pid).children(recursive=True):
            child.terminate()
    server.terminate()
    server.wait()
