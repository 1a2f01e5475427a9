"""Scores a split with a bundle. The frames go the way that `predict` sends raw files."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from depthscene.cache.block_format import unpack
from depthscene.cache.blocks import FRAMES_AT_ONCE, Blocks, FrameEncoder
from depthscene.cache.encoders import cache_root, encode, folder_name
from depthscene.contracts import Batch
from depthscene.data.conditions import under
from depthscene.data.dataset import Dataset
from depthscene.frames import Frame
from depthscene.inference.bundle import Bundle
from depthscene.inference.bundle_files import encoder_state, load_network, read_bundle
from depthscene.inference.network import Network
from depthscene.numerics.devices import local_device
from depthscene.numerics.full_precision import full_precision
from depthscene.runtime.stages.execution import Stage
from depthscene.runtime.stages.fill_cache import THREADS
from depthscene.storage import Location

EVERY_SENSOR, NOVELTY = "all", "novelty"

Condition = tuple[str, str]
"""A kind of poor condition, and its level."""


class SplitScorer:
    def __init__(self, bundle: Location, dataset: Dataset, split: str, workers: int | None) -> None:
        self.bundle, self.dataset, self.split, self.workers = bundle, dataset, split, workers
        self.header, self.method, self.weights = read_bundle(bundle)

    def scores(
        self, condition: Condition | None = None, *, by_sensor: bool = False
    ) -> dict[str, NDArray[np.float32]]:
        """For the split's rows, with `EVERY_SENSOR` and, if asked, each alone; and `NOVELTY`."""
        shards, (device, network) = self.dataset.shards(self.split), self._placed
        blocks = self._blocks(device, condition)
        title = "Scoring ({} {})".format(*condition) if condition else "Scoring"
        shared = [self.bundle, self.dataset.location], [blocks.folder]
        stage = Stage(title, self.workers, True, THREADS[device], *shared)
        donors = blocks.plan(self.split)[1]
        scorer = partial(_shard_scorer, self.bundle, network, blocks, donors, by_sensor)
        return _joined(stage.map_shards(scorer, self.dataset, shards))

    @cached_property
    def _placed(self) -> tuple[str, Network | None]:
        """The kind of device and, where this process scores, the heads."""
        if Stage("", self.workers).uses_ray(len(self.dataset.shards(self.split))):
            from depthscene.runtime.resources import gpu_share

            return "cuda" if gpu_share(1) else "cpu", None
        stored = self.header, self.method, self.weights
        return local_device().type, load_network(self.bundle, *stored, encodes=False)

    def _blocks(self, device: str, condition: Condition | None) -> Blocks:
        """In float32, as `predict` works. Runs with the same encoder share these blocks."""
        more = *self.header.estimator_files.values(), *(condition or ())
        name = folder_name(self.method, encoder_state(self.weights), device, False, *more)
        make_encoder = partial(_encoder, self.bundle, device, condition)
        return Blocks(self.dataset, cache_root() / name, make_encoder, device)


def _encoder(folder: Location, device: str, condition: Condition | None) -> FrameEncoder:
    bundle = Bundle.load(folder, local_device(device))

    def prepare(frames: Sequence[Frame]) -> Batch:
        return bundle.prepare([under(*condition, f) for f in frames] if condition else frames)

    return partial(encode, prepare, bundle.network.encoder, bundle.device, False)


def _shard_scorer(
    folder: Location, loaded: Network | None, blocks: Blocks, donors: dict, by_sensor: bool
) -> Callable:
    device = local_device(blocks.device)
    network = (loaded or load_network(folder, *read_bundle(folder), encodes=False)).to(device)

    @torch.no_grad()
    def score(shard: int, stored: pa.Table | None) -> dict[str, NDArray]:
        block, parts = blocks.read(shard, donors.get(shard, ()), stored), []
        for start in range(0, len(block), FRAMES_AT_ONCE):
            arrays = unpack(block.slice(start, FRAMES_AT_ONCE))
            encoded = {k: torch.from_numpy(v).to(device) for k, v in arrays.items()}
            ways = network.model.by_one_sensor(encoded) if by_sensor else {}
            with full_precision(device):
                found = dict(zip((EVERY_SENSOR, NOVELTY), network.classify(encoded), strict=True))
                found |= {sensor: network.classify(alone).scores for sensor, alone in ways.items()}
            parts.append({name: each.cpu().numpy() for name, each in found.items()})
        return _joined(parts)

    return score


def _joined(parts: list[dict[str, NDArray]]) -> dict[str, NDArray]:
    return {way: np.concatenate([part[way] for part in parts]) for way in parts[0]}
