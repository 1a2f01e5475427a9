"""A trained model with all of its preprocessing. It predicts without Ray, MLflow or a download."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from depthscene.contracts import Batch, Method, Panel
from depthscene.frames import Frame
from depthscene.inference.bundle_files import (
    ESTIMATOR,
    FORMAT_VERSION,
    HEADER,
    WEIGHTS,
    load_network,
    read_bundle,
)
from depthscene.inference.camera import Camera
from depthscene.inference.network import Network, Verdicts
from depthscene.inference.novelty import NO_THRESHOLD
from depthscene.numerics.full_precision import full_precision
from depthscene.numerics.replay import Replayed
from depthscene.results import UNVALIDATED
from depthscene.storage import Location
from depthscene.tensor_files import read_checked, write_tensors

if TYPE_CHECKING:
    from depthscene.estimator.model import DepthEstimator

FRAMES_AT_ONCE = 16
PIXELS_AT_ONCE = 32_000_000
LAUNCH_BOUND_FRAMES = 4


class Judged(NamedTuple):
    scores: NDArray[np.float32]
    """Calibrated logits."""
    novelty: list[float]
    """Above 0 for an unknown room, and -inf where that cannot be told."""
    sensors: list[list[str]]
    """Those that each frame's scores came from."""


@dataclass(frozen=True)
class Bundle:
    method: Method
    classes: tuple[str, ...]
    network: Network
    device: torch.device
    estimator: "DepthEstimator | None" = None
    depth_range: tuple[float, float] | None = None
    """Where the training frames' median depths lay, in metres."""
    camera: Camera | None = None
    """That of the training frames."""
    validated: bool = True
    """False for a model that was made from the classes' names alone."""

    @property
    def notices(self) -> list[str]:
        """What holds for every one of its predictions."""
        return [UNVALIDATED] * (not self.validated) + [NO_THRESHOLD] * (not self.network.novelty)

    def prepare(self, frames: Sequence[Frame]) -> Batch:
        frames = self.estimator(frames) if self.estimator else frames
        return self.network.encoder.prepare(frames, self.device)

    def scores(self, frames: Iterable[Frame]) -> NDArray[np.float32]:
        return self.judge(frames).scores

    @torch.no_grad()
    def judge(self, frames: Iterable[Frame]) -> Judged:
        """In full float32, so that every device and batch gives the same labels.

        Frames are drawn a batch at a time, so a generator keeps few of them in memory.
        """
        scores = [np.empty((0, len(self.classes)), np.float32)]
        novelty, sensors = [], []
        for batch in _batches(frames):
            with full_precision(self.device):
                verdicts = self.forward(prepared := self.prepare(batch))
                usable = {k: v.tolist() for k, v in self.network.model.sensors(prepared).items()}
            scores.append(verdicts.scores.cpu().numpy())
            novelty += verdicts.novelty.tolist()
            for place in range(len(batch)):
                used = [name for name, flags in usable.items() if flags[place]]
                sensors.append(["rgb"] if used and self.estimator else used)
        return Judged(np.concatenate(scores), novelty, sensors)

    @torch.no_grad()
    def embed(self, frames: Iterable[Frame]) -> NDArray[np.float32]:
        """A row of features for each of one or more frames."""
        network = self.network
        with full_precision(self.device):
            encoded = (network.encoder(self.prepare(batch)) for batch in _batches(frames))
            return np.concatenate([network.model.embed(each).cpu().numpy() for each in encoded])

    def forward(self, prepared: Batch) -> Verdicts:
        """The network. For a few frames a GPU replays it, since launches outweigh the work."""
        frames = len(next(iter(prepared.values())))
        if self.device.type == "cuda" and frames <= LAUNCH_BOUND_FRAMES:
            columns = self._replayed(*prepared.values(), names=tuple(prepared))
            return Verdicts(columns[:, :-1], columns[:, -1])
        return self.network(prepared)

    @cached_property
    def _replayed(self) -> Replayed:
        network = self.network  # not self: a cycle would keep the graphs' memory past the bundle

        def columns(*tensors: Tensor, names: tuple[str, ...]) -> Tensor:
            return torch.column_stack(network(dict(zip(names, tensors, strict=True))))

        return Replayed(columns)

    @torch.no_grad()
    def explain(self, frame: Frame, attentions: Sequence[Batch] = ()) -> list[list[Panel]]:
        """Pictures of where the model looks or, for each of `attentions`, of where it once did."""
        with full_precision(self.device):
            frames = self.estimator([frame]) if self.estimator else [frame]
            prepared = self.network.encoder.prepare(frames, self.device)
            attentions = attentions or [self.network.model.attend(self.network.encoder(prepared))]
        return [self.method.explain(frames[0], _on_cpu(prepared), _on_cpu(a)) for a in attentions]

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
                "depth_range": self.depth_range,
                "camera": self.camera,
                "validated": self.validated,
                "unknown": novelty.threshold.model_dump()
                if (novelty := self.network.novelty)
                else None,
                "method": self.method.for_bundle(),
                "sha256": files,
            }
        )

    @classmethod
    def load(cls, folder: Location, device: torch.device) -> "Bundle":
        header, method, weights = read_bundle(folder)
        network, estimator = load_network(folder, header, method, weights), None
        if files := header.estimator_files:
            from depthscene.estimator.model import DepthEstimator

            for name, sha256 in files.items():
                read_checked(folder / name, sha256, "bundle")
            with (folder / ESTIMATOR).as_local_folder() as local:
                estimator = DepthEstimator.load(str(local), device)
        facts = header.depth_range, header.camera, header.validated
        return cls(method, header.classes, network.to(device), device, estimator, *facts)


def _batches(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    batch, pixels = [], 0
    for frame in frames:
        batch.append(frame)
        pixels += max(frame.rgb.size // 3, 0 if frame.depth is None else frame.depth.size)
        if len(batch) == FRAMES_AT_ONCE or pixels >= PIXELS_AT_ONCE:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def _on_cpu(batch: Batch) -> Batch:
    return {name: tensor.cpu() for name, tensor in batch.items()}
