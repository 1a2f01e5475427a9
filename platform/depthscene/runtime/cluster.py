"""Joins the cluster that RAY_ADDRESS names, or starts a private Ray on this machine."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import ray

from depthscene.errors import UserError

TALKATIVE_LOGGERS = ("ray", "ray.data", "ray.train", "ray.tune")


def connect() -> None:
    """A Ray that this starts lasts until the process ends, so later calls find it warm."""
    if ray.is_initialized():
        return
    options = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address := os.environ.get("RAY_ADDRESS"):
        try:
            ray.init(address, **options)
        except (ConnectionError, ValueError) as error:
            raise UserError(
                f"Could not join the cluster at RAY_ADDRESS={address}: {error}"
            ) from None
        return
    if sys.platform == "linux":
        for backend in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{backend}_SOCKET_IFNAME", "lo")
    with without_dashboard():
        ray.init("local", include_dashboard=False, **options)


@contextmanager
def without_dashboard() -> Iterator[None]:
    """Ray's dashboard process asks cloud metadata addresses who hosts it, and has no switch for that.

    `include_dashboard=False` still starts the process, for usage statistics alone.
    """
    with (
        patch("ray._private.services.start_api_server", return_value=("", None)),
        # The variable of the same meaning comes too late where the user imported Ray first.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        yield


def hush() -> None:
    """Ray's libraries reset their own log levels as they are imported."""
    for name in TALKATIVE_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
