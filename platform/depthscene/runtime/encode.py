"""Fills the cache of encoded training frames."""

import logging
from functools import partial

from depthscene.config import Experiment
from depthscene.contracts import Method
from depthscene.data.dataset import Dataset
from depthscene.engine.blocks import TRAIN, BlockEncoder, Blocks
from depthscene.engine.devices import local_device
from depthscene.runtime.stages import run_stage

FRAMES_THAT_REPAY_OVERLAP = 20_000
SECONDS_UNTIL_ABANDONED = 600

log = logging.getLogger(__name__)


def encode_experiment(experiment: Experiment, dataset: Dataset, *, overlap: bool = False) -> Blocks:
    """With `overlap`, a large set's blocks are left for the workers' streams to encode."""
    workers = 0 if experiment.scaling.workers == 0 else None
    device = experiment.scaling.device
    if estimator := experiment.depth.estimator:
        from depthscene.runtime.estimate import with_estimated_depth

        dataset = with_estimated_depth(dataset, estimator, workers=workers, device=device)
    blocks = Blocks.of(dataset, experiment.method)
    if overlap and workers != 0 and _better_encoded_in_the_stream(experiment, blocks):
        log.info("Spare CPUs will encode the frames during the first epoch.")
        return blocks
    return encode_training_split(dataset, experiment.method, workers=workers, device=device)


def encode_training_split(
    dataset: Dataset, method: Method, *, workers: int | None, device: str = "auto"
) -> Blocks:
    blocks = Blocks.of(dataset, method)
    blocks.folder.remove_partials(SECONDS_UNTIL_ABANDONED)
    run_stage(
        partial(_block_encoder, blocks, method, device),
        blocks.missing(),
        workers=workers,
        title="Encoding",
        gpu=device != "cpu",
        threads=2,  # one decodes while the other computes
        reads=[dataset.location],
        writes=[blocks.folder],
    )
    return blocks


def _better_encoded_in_the_stream(experiment: Experiment, blocks: Blocks) -> bool:
    """Only where there are CPUs that training leaves idle, and no network that wants the GPUs."""
    from depthscene.runtime.capacity import possible_nodes, total
    from depthscene.runtime.resources import allocate

    scaling = experiment.scaling
    large = blocks.dataset.splits[TRAIN] >= FRAMES_THAT_REPAY_OVERLAP or scaling.resident_gb == 0
    if not large or not blocks.missing():
        return False
    taken = allocate(scaling.workers or 1, scaling.device, scaling.cpus_per_worker)
    idle = total(possible_nodes()).cpus - taken.workers * taken.cpus
    network = list(experiment.method.encoder(pretrained=False).parameters())
    return idle >= taken.workers and not network


def _block_encoder(blocks: Blocks, method: Method, device: str) -> BlockEncoder:
    return BlockEncoder(blocks, method, local_device(device))
