"""The codebook and the codes of a shard: most of a fit's work, kept for a search's later trials."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from depthscene.contracts import Shard
from depthscene.methods.dmp.features import Coder, Codes
from depthscene.methods.dmp.settings import DmpSettings
from depthscene.numerics.kmeans import cluster_descriptors
from depthscene.numerics.ranks import Share
from depthscene.numerics.sift import LENGTH

T = TypeVar("T")

FRAMES_AT_ONCE = {"cpu": 16, "cuda": 256}
SAMPLES_PER_WORD = 128
FEWEST_SAMPLES = 50_000
REMEMBERED = 3
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class Vocabulary:
    codebook: Tensor
    feature_centres: Tensor

    def codes(self, shard: Shard) -> list[Codes]:
        def code() -> list[Codes]:
            coder = Coder(self.codebook, self.feature_centres)
            return [coder(batch) for batch in shard.batches(_batch_size(self.codebook.device))]

        key = tuple(part.cpu().numpy().tobytes() for part in (self.codebook, self.feature_centres))
        return _remember(shard, "dmp codes", key, code)


def learn_vocabulary(shard: Shard, settings: DmpSettings, share: Share, seed: int) -> Vocabulary:
    def learn() -> Vocabulary:
        wanted = max(SAMPLES_PER_WORD * settings.codewords, FEWEST_SAMPLES)
        sample = _sample(shard, math.ceil(wanted / share.total), share, seed)
        codebook = cluster_descriptors(sample, settings.codewords, share, seed)
        if settings.feature_clusters == 1:
            return Vocabulary(codebook, codebook.new_zeros((1, LENGTH)))
        return Vocabulary(
            codebook, cluster_descriptors(sample, settings.feature_clusters, share, seed)
        )

    key = (settings.codewords, settings.feature_clusters, seed)
    return _remember(shard, "dmp vocabularies", key, learn)


def _sample(shard: Shard, per_frame: int, share: Share, seed: int) -> Tensor:
    """Descriptors [frames, per_frame, 128]. A frame gives the same ones whichever rank holds it."""
    device = share.positions.device
    starts = torch.rand(share.total, generator=torch.Generator().manual_seed(seed)).double()
    # Steps of the golden ratio spread evenly and never line up with the grid's columns.
    steps = torch.arange(per_frame, dtype=torch.float64, device=device) * GOLDEN_RATIO
    fractions = (starts.to(device)[share.positions, None] + steps) % 1
    sample = torch.empty((len(shard), per_frame, LENGTH), dtype=torch.int8, device=device)
    done = 0
    for batch in shard.batches(_batch_size(device)):
        counts = (batch["places"][..., 1] > 0).sum(1, keepdim=True)
        frames = slice(done, done + len(counts))
        picks = (fractions[frames] * counts).long()
        sample[frames] = batch["sift"][torch.arange(len(picks), device=device)[:, None], picks]
        done = frames.stop
    return sample


def _batch_size(device: torch.device) -> int:
    return FRAMES_AT_ONCE[device.type]


def _remember(shard: Shard, kind: str, key: Hashable, make: Callable[[], T]) -> T:
    """Keep the few most recently used results of a kind."""
    kept: dict[Hashable, T] = shard.memo.setdefault(kind, {})
    if key not in kept and len(kept) == REMEMBERED:
        del kept[next(iter(kept))]
    kept[key] = kept.pop(key) if key in kept else make()
    return kept[key]
