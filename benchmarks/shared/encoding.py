"""A split's encoded frames on the device, with no cache."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from depthscene.cache.blocks import FRAMES_AT_ONCE, FrameEncoder
from depthscene.cache.encoders import encode
from depthscene.contracts import Batch, Method
from depthscene.data.dataset import Dataset
from depthscene.estimator.model import DepthEstimator
from depthscene.numerics.raw_frames import widen
from depthscene.runtime.stages.execution import Stage
from depthscene.training.feeds import ResidentShard
from depthscene.training.partition import labels_and_groups


def frame_encoder(
    method: Method, device: torch.device, estimator: str | None = None, bf16: bool = False
) -> FrameEncoder:
    estimate: Callable = DepthEstimator.load(estimator, device) if estimator else list
    encoder = method.encoder(pretrained=True).eval().to(device)
    if bf16:
        encoder.hold_in_bf16()
    return partial(encode, lambda f: encoder.prepare(estimate(f), device), encoder, device, bf16)


def encoded_split(
    dataset: Dataset, split: str, encoder: FrameEncoder, device: torch.device
) -> ResidentShard:
    def encode_shard(shard: int) -> list[Batch]:
        frames, size = dataset.read_shard(shard)[1], FRAMES_AT_ONCE
        parts = (encoder(frames[start : start + size]) for start in range(0, len(frames), size))
        return [{k: torch.from_numpy(v).to(device) for k, v in part.items()} for part in parts]

    shards = Stage("Encoding", 0, threads=2).map(lambda: encode_shard, dataset.shards(split))
    columns, rows = joined([part for shard in shards for part in shard]), dataset.rows(split)
    return ResidentShard(columns, rows, *labels_and_groups(dataset, rows))


def joined(batches: Sequence[Batch]) -> Batch:
    """A second axis that differs between the batches is padded."""
    columns = {}
    for name in batches[0]:
        parts = [batch[name] for batch in batches]
        if parts[0].ndim > 1:
            longest = max(part.shape[1] for part in parts)
            parts = [widen(part, longest) for part in parts]
        columns[name] = torch.cat(parts)
    return columns
