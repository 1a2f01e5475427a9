"""Scores a split with a bundle. The frames go the way that `predict` sends raw files."""

from collections.abc import Callable
from functools import partial

import numpy as np

from depthscene.data.dataset import Dataset
from depthscene.engine.bundle import Bundle, read_classes
from depthscene.engine.devices import local_device
from depthscene.engine.predictions import Predictions, labels_among
from depthscene.runtime.stages import run_stage
from depthscene.storage import Location


def score_split(bundle: Location, dataset: Dataset, split: str, workers: int | None) -> Predictions:
    classes = read_classes(bundle)
    labels_among(classes, dataset, dataset.rows(split))
    parts = run_stage(
        partial(_shard_scorer, bundle, dataset, split),
        dataset.shards(split),
        workers=workers,
        title="Scoring",
        gpu=True,
        threads=2,  # one decodes while the other computes
        reads=[bundle, dataset.location],
    )
    rows, scores = map(np.concatenate, zip(*parts, strict=True))
    order = rows.argsort()
    return Predictions.of(dataset, rows[order], scores[order], classes)


def _shard_scorer(folder: Location, dataset: Dataset, split: str) -> Callable[[int], tuple]:
    bundle = Bundle.load(folder, local_device())

    def score(shard: int) -> tuple[np.ndarray, np.ndarray]:
        rows, frames = dataset.read_shard(shard, split)
        return rows, bundle.scores(frames)

    return score
