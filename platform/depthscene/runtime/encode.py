"""Fills the cache of encoded training frames."""

from functools import partial

from depthscene.config import Experiment
from depthscene.contracts import Method
from depthscene.data.dataset import Dataset
from depthscene.engine.blocks import BlockEncoder, Blocks
from depthscene.engine.devices import local_device
from depthscene.runtime.stages import run_stage


def encode_experiment(experiment: Experiment, dataset: Dataset) -> Blocks:
    workers = 0 if experiment.scaling.workers == 0 else None
    if estimator := experiment.depth.estimator:
        from depthscene.runtime.estimate import with_estimated_depth

        dataset = with_estimated_depth(dataset, estimator, workers=workers)
    device = experiment.scaling.device
    return encode_training_split(dataset, experiment.method, workers=workers, device=device)


def encode_training_split(
    dataset: Dataset, method: Method, *, workers: int | None, device: str = "auto"
) -> Blocks:
    blocks = Blocks.of(dataset, method)
    run_stage(
        partial(_block_encoder, blocks, method, device),
        blocks.missing(),
        workers=workers,
        title="Encoding",
        gpu=device != "cpu",
        threads=2,  # one decodes while the other computes
    )
    return blocks


def _block_encoder(blocks: Blocks, method: Method, device: str) -> BlockEncoder:
    return BlockEncoder(blocks, method, local_device(device))
