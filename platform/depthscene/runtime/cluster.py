"""Joins the cluster that RAY_ADDRESS names, or starts a private Ray on this machine."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private.worker import print_to_stdstream

from depthscene.errors import UserError
from depthscene.runtime import cluster_address

TALKATIVE_LOGGERS = ("ray", "ray.data", "ray.train", "ray.tune")
OPTIONS = {"logging_level": logging.ERROR, "log_to_driver": False}
PRIVATE_CONFIG = {
    "enable_metrics_collection": False,
    # Idle workers load this while the driver is still checking its settings.
    "preload_python_modules": ["ray.train.v2.api.data_parallel_trainer"],
}
SECONDS_TO_ANSWER = 5


def connect() -> None:
    """A Ray that this starts lasts until the process ends, so later calls find it warm."""
    if ray.is_initialized():
        return
    ray._private.worker.print_to_stdstream = _print_to_stderr
    on_terminate = signal.getsignal(signal.SIGTERM)
    if address := cluster_address():
        _join(address)
    else:
        _start_private_ray()
    if on_terminate is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray's would leave a run marked as running


def _print_to_stderr(data: dict[str, Any], ignore_prefix: bool) -> None:
    """Ray announces a dead worker on stdout, where it would spoil the output of `--json`."""
    print_to_stdstream(data | {"is_err": True}, ignore_prefix)


def _join(address: str) -> None:
    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS begins with {address.partition('://')[0]}://, but the work must start on "
            "the cluster. Send it there with `ray job submit -- depthscene ...`. On one of the "
            "cluster's nodes, set RAY_ADDRESS=auto. To work on this machine, unset it."
        )
    try:
        if address != "auto":  # Ray would go on trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), SECONDS_TO_ANSWER).close()
        ray.init(address, **OPTIONS)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Could not join the cluster at RAY_ADDRESS={address}: {error}\n"
            "Set it to the head's HOST:PORT, or unset it to work on this machine."
        ) from None


def _start_private_ray() -> None:
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not (Path.home() / ".ray/auth_token").exists():
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # for this Ray's life alone
    with (
        on_loopback(),
        # The dashboard asks cloud metadata addresses who hosts it, and has no switch for that.
        # `include_dashboard=False` still starts its process, for usage statistics alone.
        patch("ray._private.services.start_api_server", return_value=("", None)),
        # Nothing here autoscales or reads the workers' logs and metrics.
        patch("ray._private.node.Node.start_monitor"),
        patch("ray._private.node.Node.start_log_monitor"),
        patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
    ):
        ray.init("local", include_dashboard=False, _system_config=dict(PRIVATE_CONFIG), **OPTIONS)


@contextmanager
def on_loopback() -> Iterator[None]:
    """Nodes started in this block, and their workers, listen on this machine alone."""
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    if sys.platform == "linux":
        for backend in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{backend}_SOCKET_IFNAME", "lo")
    # The variable comes too late for this process, in which Ray is already imported.
    with patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False):
        yield


def hush() -> None:
    """Ray's libraries reset their own log levels as they are imported."""
    for name in TALKATIVE_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
