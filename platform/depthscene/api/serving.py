"""Serve a trained model over HTTP."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Self

from depthscene.api.predicting import Device, check_device, find_bundle
from depthscene.errors import UserError, missing_extra

EXTRA_MODULES = ("fastapi", "python_multipart", "uvicorn", "watchfiles")


@dataclass(frozen=True)
class Server:
    """It serves until `stop` is called, its `with` block ends or the process does."""

    url: str
    stop: Callable[[], None] = field(repr=False)
    is_ours: bool = True
    """False for a tracking server that was running already."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def serve(
    run: str | os.PathLike[str],
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    replicas: int = 1,
    device: Device = "auto",
) -> Server:
    """Serve a trained model over HTTP with Ray Serve.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id, or a bundle folder.
    port
        The port to listen on, or 0 for any free one.
    host
        The address to listen on. The server asks for no password.
    depth_unit
        For requests that give none: mm, cm, m or a number of units per metre.
    intrinsics
        For requests that give none: fx,fy,cx,cy at the colour image's size, or a camera file.
    rotate
        Turn every frame clockwise by 90, 180 or 270 degrees, for a camera that was not upright.
    replicas
        Copies of the model, each in a process of its own.
    device
        Where to compute.
    """
    if not all(map(find_spec, EXTRA_MODULES)):
        raise missing_extra("Serving", "serve")
    if replicas < 1:
        raise UserError(f"--replicas is {replicas}. Give 1 or more.")
    check_device(device)
    import torch

    from depthscene.data.decoding.camera_files import read_intrinsics
    from depthscene.inference.bundle import Bundle
    from depthscene.inference.classifier import Sensor
    from depthscene.runtime.serve.deployment import start_server

    folder, sensor = find_bundle(run), Sensor(depth_unit, read_intrinsics(intrinsics), rotate)
    Bundle.load(folder, torch.device("cpu"))  # Serve would retry a damaged one for minutes
    return Server(*start_server(folder, sensor, host, port, replicas, device))
