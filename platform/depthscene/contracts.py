"""What the layers agree on. The rest of the package knows a method only through these types."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor, nn

from depthscene.errors import UserError
from depthscene.frames import Frame
from depthscene.numerics.raw_frames import RawFrames, by_size
from depthscene.settings import Settings

Batch = dict[str, Tensor]
"""Named tensors whose first axis is the frame.

A column's second axis may differ between batches; it is padded with zeros where they are joined.
"""
DepthNeed = Literal["none", "wanted", "required"]


@dataclass(frozen=True)
class World:
    """The processes that train together. One process is a world of size 1."""

    device: torch.device
    rank: int = 0
    size: int = 1
    host_share: float = 1.0
    """The part of its machine's memory that this process may count on."""

    def sum(self, tensor: Tensor) -> Tensor:
        """Add a tensor on `device` across ranks, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor


class Shard(Protocol):
    """One worker's encoded frames, whether they are resident on its device or streamed."""

    rows: NDArray[np.int64]
    """Each frame's row in the data set: the same however the frames are shared out."""
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    memo: dict[Hashable, Any]
    """Lives as long as the shard, so a learner can leave work here for later trials."""

    def __len__(self) -> int: ...

    def batches(self, size: int, seed: int | None = None) -> Iterator[Batch]:
        """Every frame once, on the device, with a `label` column. A `seed` shuffles them."""


@dataclass(frozen=True)
class DataFacts:
    """What a method may know of the training data before any of it is encoded."""

    frames: int
    classes: int
    depth: Literal["metric", "relative", "none"]
    class_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Start:
    """An earlier model of the same design, which the setting `init` names."""

    state: dict[str, Tensor]
    places: tuple[int | None, ...]
    """For each of the data's classes, its index in that model. None for a class that it lacks."""


@dataclass(frozen=True)
class Panel:
    """One picture of an explanation: an image with marks on it, or a histogram."""

    title: str
    image: NDArray[np.uint8] | None = None
    points: NDArray[np.floating] | None = None
    """(x, y) from 0 to 1, across `image`."""
    point_groups: NDArray[np.integer] | None = None
    """Each point's index in `legend`."""
    legend: Sequence[str] = ()
    bars: dict[str, float] | None = None


class Encoder(nn.Module):
    """Turns frames into a model's input. It treats each frame alone and never learns."""

    def prepare(self, frames: Sequence[Frame], device: torch.device) -> Batch:
        """The part that is no network: resizing, HHA, SIFT. Override this or `prepare_raw`."""
        return by_size(self.prepare_raw, frames, device)

    def prepare_raw(self, frames: RawFrames) -> Batch:
        """The same for frames of one size, in torch alone, so that ONNX can hold it."""
        raise UserError(
            f"{type(self).__name__} does not define `prepare_raw`, so ONNX cannot hold its "
            "preprocessing. Export with --format mlflow."
        )

    def forward(self, prepared: Batch) -> Batch:
        """The frozen network, where there is one."""
        return prepared

    def hold_in_bf16(self) -> None:
        """From now on it runs only under bf16 autocast, so it may cast its weights once."""


class Model(nn.Module, ABC):
    """Encoded frames in, class scores out. It knows nothing of distribution."""

    @abstractmethod
    def forward(self, encoded: Batch) -> Tensor: ...

    def sensors(self, batch: Batch) -> Batch:
        """Where `rgb` and `depth`, if it reads them, work in a prepared or encoded batch.

        The one that it relies on most comes first.
        """
        column = next(iter(batch.values()))
        return {"rgb": column.new_ones(column.shape[0], dtype=torch.bool)}

    def embed(self, encoded: Batch) -> Tensor:
        """Each frame's features [B,E], before any class is scored."""
        raise UserError("This method gives no features: its model does not define `embed`.")

    def frozen_features(self, encoded: Batch) -> Tensor | None:
        """Features of length 1 that training cannot change, if it has any. 0 for a dead sensor.

        A room of an unknown kind lies far from every class in them.
        """
        return None

    def by_one_sensor(self, encoded: Batch) -> dict[str, Batch]:
        """By sensor, the batch as it would be with the others dead, where that can be told."""
        return {}

    @abstractmethod
    def attend(self, encoded: Batch) -> Batch:
        """Small per-frame tensors that say where the model looks, for `Method.explain`."""


class Learner(ABC):
    """Fits one model on one shard, a round at a time. Every rank makes the same calls."""

    model: Model
    method: "Method"
    """The settings that rebuild `model`, with whatever the learner chose filled in."""

    @abstractmethod
    def advance(self, round_index: int) -> dict[str, float]:
        """Do one round, after which the model can predict. Returns figures for the curves."""

    @abstractmethod
    def scores(self, shard: Shard) -> Tensor:
        """Class scores for this rank's held-out frames, in order. The shard may be empty."""

    def state(self) -> dict[str, Tensor]:
        """All that the next round needs. Asked for only between rounds, never after the last."""
        return self.model.state_dict()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.model.load_state_dict(state)

    def start_from(self, start: Start) -> None:
        """Take what an earlier model learnt, before the first round and before any `restore`."""
        raise NotImplementedError("A method that has a `design` needs this.")


class Method(Settings, ABC):
    """A method is its settings, and builds its parts from them."""

    name: str

    @property
    @abstractmethod
    def rounds(self) -> int: ...

    @property
    def depth_need(self) -> DepthNeed:
        """Whether it ignores depth, can do without it, or cannot."""
        return "none"

    @abstractmethod
    def suited_to(self, data: DataFacts, tell: Callable[[str], None]) -> Self:
        """These settings, or the nearest that suit the data, with each change told to the user.

        Raises UserError where none do. Runs before any work starts.
        """

    def for_classes(self, names: Sequence[str]) -> Self:
        """These settings, for a learner that makes use of what the classes are called."""
        return self

    def from_names(self, names: Sequence[str]) -> tuple[Self, Model]:
        """A model that is made from the classes' names with no data, and its settings."""
        raise UserError("This recipe needs data. To start from names alone, train acm-text.")

    def design(self) -> dict[str, Any]:
        """The settings that give the model's weights their meaning, as JSON by dotted path."""
        raise UserError(f"The method {self.name} cannot start from another model. Leave out init.")

    @property
    def remembers_classes(self) -> bool:
        """Whether `start_from` keeps what the model knew of its classes, or only its features."""
        return True

    def for_bundle(self) -> dict[str, Any]:
        """These settings as JSON, with whatever else builds the networks without a download."""
        return self.model_dump(mode="json")

    def fetch(self) -> dict[str, str]:
        """Download and check pretrained weights, so that a failure comes before any work.

        Returns a hash of each one's content, by its file or name. A run refuses a change in them.
        """
        return {}

    @abstractmethod
    def encoding(self) -> dict[str, Any]:
        """All that the encoder's output depends on but its weights, as JSON: its cache key."""

    @abstractmethod
    def encoder(self, *, pretrained: bool) -> Encoder:
        """Without `pretrained` nothing is downloaded: a bundle is about to supply the weights."""

    @abstractmethod
    def model(self, classes: int) -> Model:
        """A model of the right shape for a bundle's weights. Nothing is downloaded."""

    @abstractmethod
    def learner(self, shard: Shard, classes: int, world: World, seed: int) -> Learner: ...

    @abstractmethod
    def search_space(self) -> dict[str, Any]:
        """What `tune` searches by default: dotted path to choices, or to `{low, high, log}`."""

    @abstractmethod
    def explain(self, frame: Frame, prepared: Batch, attention: Batch) -> list[Panel]:
        """Pictures of one frame. Both batches hold that frame alone, on the CPU."""
