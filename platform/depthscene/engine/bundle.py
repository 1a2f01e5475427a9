"""A trained model with all of its preprocessing. It predicts without Ray, MLflow or a download."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from depthscene.contracts import Batch, Encoder, Method, Model
from depthscene.engine.tensor_files import read_checked, read_tensors, write_tensors
from depthscene.errors import UserError
from depthscene.frames import Frame
from depthscene.methods import method_class
from depthscene.storage import Location, read_versioned

if TYPE_CHECKING:
    from depthscene.engine.estimator import DepthEstimator

FORMAT_VERSION = 1
HEADER, WEIGHTS, ESTIMATOR = "bundle.json", "weights.safetensors", "estimator"
FRAMES_AT_ONCE = 16


class Network(nn.Module):
    """Prepared frames in, calibrated scores out: the part of a bundle that ONNX can hold."""

    def __init__(self, encoder: Encoder, model: Model, temperature: float) -> None:
        super().__init__()
        self.encoder, self.model, self.temperature = encoder, model, temperature

    def forward(self, prepared: Batch) -> Tensor:
        return self.model(self.encoder(prepared)) / self.temperature


@dataclass(frozen=True)
class Bundle:
    method: Method
    classes: tuple[str, ...]
    network: Network
    device: torch.device
    estimator: "DepthEstimator | None" = None

    def prepare(self, frames: Sequence[Frame]) -> Batch:
        if self.estimator:
            frames = self.estimator(frames)
        return self.network.encoder.prepare(frames, self.device)

    @torch.no_grad()
    def scores(self, frames: Sequence[Frame]) -> NDArray[np.float32]:
        """Calibrated logits, in full float32 so that every device and batch gives the same labels."""
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            scores = [
                self.network(self.prepare(frames[start : start + FRAMES_AT_ONCE]))
                for start in range(0, len(frames), FRAMES_AT_ONCE)
            ]
        return torch.cat(scores).cpu().numpy()

    def save(self, folder: Location) -> None:
        """The header is written last, so a bundle with a header is whole."""
        files = {WEIGHTS: write_tensors(folder / WEIGHTS, self.network.state_dict())}
        if self.estimator:
            with TemporaryDirectory() as scratch:
                self.estimator.save(Path(scratch))
                for file in Path(scratch).iterdir():
                    name, content = f"{ESTIMATOR}/{file.name}", file.read_bytes()
                    (folder / name).write_bytes(content)
                    files[name] = hashlib.sha256(content).hexdigest()
        (folder / HEADER).write_json(
            {
                "format_version": FORMAT_VERSION,
                "classes": self.classes,
                "temperature": self.network.temperature,
                "method": self.method.model_dump(mode="json"),
                "sha256": files,
            }
        )

    @classmethod
    def load(cls, folder: Location, device: torch.device) -> "Bundle":
        header = read_versioned(folder / HEADER, "bundle", FORMAT_VERSION)
        try:
            method = method_class(header["method"]["name"])(**header["method"])
            classes, files = tuple(header["classes"]), dict(header["sha256"])
            weights = read_tensors(folder / WEIGHTS, files.pop(WEIGHTS), "bundle")
            encoder, model = method.encoder(pretrained=False), method.model(len(classes))
            network = Network(encoder, model, float(header["temperature"]))
            network.load_state_dict(weights)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise UserError(f"The bundle at {folder} is damaged: {HEADER}: {cause}") from None
        estimator = None
        if files:
            from depthscene.engine.estimator import DepthEstimator

            for name, sha256 in files.items():
                read_checked(folder / name, sha256, "bundle")
            with (folder / ESTIMATOR).as_local_folder() as local:
                estimator = DepthEstimator.load(str(local), device)
        return cls(method, classes, network.eval().to(device), device, estimator)


def read_classes(folder: Location) -> tuple[str, ...]:
    return tuple(read_versioned(folder / HEADER, "bundle", FORMAT_VERSION)["classes"])
