"""Streams a worker's blocks through Ray Data, where its frames do not fit on its device."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import ray.train

from depthscene.cache.blocks import Blocks
from depthscene.config import Experiment
from depthscene.runtime.cluster import quieten_ray_logs
from depthscene.runtime.stages.execution import read_files, tables_by_file
from depthscene.training.feeds import frame_bytes, shards_of
from depthscene.training.partition import Partition

ALWAYS_RESIDENT_GB = 1
READERS, BYTES_AHEAD = 4, 512 << 20

log = logging.getLogger(__name__)


def streamed_data(experiment: Experiment, blocks: Blocks, workers: int) -> dict[str, Any]:
    """A TorchTrainer's data options: a Dataset for each rank that may have to stream.

    Train's own split would drop rows, and deal them differently in every epoch and every fold.
    """
    partition, datasets = Partition.of_run(experiment, blocks.dataset, workers), {}
    room = experiment.scaling.resident_gb
    for rank in range(workers):
        rows = partition.rows[partition.rank == rank]
        if frame_bytes(blocks, rows) * len(rows) / 1e9 > (
            ALWAYS_RESIDENT_GB if room is None else room
        ):
            shards = np.random.default_rng(experiment.seed).permutation(shards_of(blocks, rows))
            datasets[f"rank-{rank}"] = read_files(list(map(blocks.file, shards)), READERS)
    if not datasets:
        return {}
    # With no limit on CPUs, Ray 2.55 would answer a full buffer by asking for more nodes.
    limits = ray.data.ExecutionResources.for_limits(cpu=1, object_store_memory=BYTES_AHEAD)
    options = ray.data.ExecutionOptions(resource_limits=limits, preserve_order=True)
    return {"datasets": datasets, "dataset_config": ray.train.DataConfig([], options)}


def stream_of_rank(blocks: Blocks, rank: int) -> Iterator[tuple[int, pa.Table]]:
    """It ends early at a block that cannot be read, which the worker then makes again."""
    shard_of = {blocks.file(shard).name: shard for shard in blocks.dataset.shards("train")}
    try:
        stream = ray.train.get_dataset_shard(f"rank-{rank}")
    except KeyError:  # the driver took so few frames to be resident
        return
    quieten_ray_logs()
    try:
        for batch in stream.iter_batches(batch_size=None, batch_format="pyarrow"):
            yield from ((shard_of[name], block) for name, block in tables_by_file(batch))
    except (ray.exceptions.RayTaskError, OSError) as error:
        log.warning("The stream broke off (%s). Reading the rest directly.", type(error).__name__)
