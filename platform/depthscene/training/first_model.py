"""The model that `init` names, and whether a run can start from it."""

import json
import shlex
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from depthscene.config import Experiment
from depthscene.contracts import Batch, Method, Start
from depthscene.data.dataset import Dataset
from depthscene.data.splits import TRAIN
from depthscene.errors import UserError
from depthscene.inference.bundle_files import (
    HEADER,
    WEIGHTS,
    Header,
    encoder_state,
    read_bundle,
    read_header,
)
from depthscene.memo import remember
from depthscene.runs.folder import Run, place_of_init
from depthscene.storage import Location
from depthscene.tensor_files import state_digest

OF_MODEL = "model."
MOST_NAMES = 12

_digests: dict[Hashable, str] = {}


class Content(NamedTuple):
    header: Header
    method: Method
    model: Batch
    encoder_digest: str


@dataclass(frozen=True)
class FirstModel:
    init: Location
    """A run's folder, or a bundle that is apart from its run."""
    bundle: Location
    digest: str

    @classmethod
    def of(cls, experiment: Experiment) -> "FirstModel | None":
        if not experiment.init:
            return None
        run = Run.find(str(init := place_of_init(experiment.init)))
        if not ((bundle := run.bundle if run else init) / HEADER).exists():
            raise UserError(f"init: the model at {init} is gone. Put it back, or train anew.")
        return cls(init, bundle, read_header(bundle).sha256.get(WEIGHTS, ""))

    @property
    def content(self) -> Content:
        return _read(self)

    def start(self, classes: Sequence[str]) -> Start:
        """Names are matched as `ingest` matches them, whatever their case."""
        places = {name.casefold(): place for place, name in enumerate(self.content.header.classes)}
        return Start(self.content.model, tuple(places.get(name.casefold()) for name in classes))

    def check_design(self, method: Method, dataset: Dataset) -> None:
        first = self.content.method
        ours, theirs = method.design(), first.design()
        if differing := [path for path in theirs if ours[path] != theirs[path]]:
            words = (shlex.quote(f"method.{p}={_typed(theirs[p])}") for p in differing)
            lacks_depth = dataset.depth == "none" and first.depth_need != "none"
            raise UserError(
                f"init: {self.init} is another design of model than this recipe makes of the data. "
                f"Use the recipe that it was trained with, or add: {' '.join(words)}"
                + ("\nIt reads depth, so the data needs depth or depth.estimator." * lacks_depth)
            )

        # Each trial of a search comes here, and hashing a backbone takes up to a second.
        digest = remember(
            _digests, repr([ours, method.fetch()]), lambda: _encoder_digest(method), 1
        )
        if digest != self.content.encoder_digest:
            raise UserError(
                f"init: the frozen backbone of {self.init} has other weights than this recipe's. "
                "Set method.weights to those that it was trained on."
            )

    def check_classes(self, dataset: Dataset) -> str:
        """Returns what will become of them."""
        old, places = self.content.header.classes, self.start(dataset.classes).places
        labels = dataset.index["label"].to_numpy()[dataset.rows(TRAIN)]
        counts = np.bincount(labels, minlength=len(places))
        untaught = [old[p] for p, n in zip(places, counts, strict=True) if p is not None and not n]
        dropped = [name for place, name in enumerate(old) if place not in places]
        if untaught or np.count_nonzero(counts) < 2:
            raise UserError(
                f"init: {dataset.location} has no training frames of "
                f"{_listed(untaught + dropped)}, and a class is learnt only beside the others. "
                + self._how_to_join(dataset)
            )
        added = [name for name, p in zip(dataset.classes, places, strict=True) if p is None]
        lines = [
            f"Starting from {self.init}. Classes kept: {len(places) - len(added)}. "
            f"Added: {_listed(added)}. Dropped: {_listed(dropped)}."
        ]
        if dropped:
            lines.append(f"A class is kept only if the data has it. {self._how_to_join(dataset)}")
        if not self.content.method.remembers_classes:
            lines.append("This method keeps its features, but learns the classes from this data.")
        return "\n".join(lines)

    def _how_to_join(self, dataset: Dataset) -> str:
        run = Run.find(str(self.init))
        words = [(run and run.record().settings["data"]) or "OLD", str(dataset.location), "JOINED"]
        return f"Join the old frames, or a few of each class: depthscene ingest {shlex.join(words)}"


@lru_cache(maxsize=1)
def _read(first: FirstModel) -> Content:
    header, method, weights = read_bundle(first.bundle)
    model = {k.removeprefix(OF_MODEL): v for k, v in weights.items() if k.startswith(OF_MODEL)}
    return Content(header, method, model, state_digest(encoder_state(weights)))


@torch.random.fork_rng(devices=[])
def _encoder_digest(method: Method) -> str:
    return state_digest(method.encoder(pretrained=True).state_dict())


def _typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more or "none"
