"""Carries a run from its newest checkpoint to its bundle. Every rank runs this; rank 0 writes."""

import time
from collections.abc import Iterator

import numpy as np
import torch

from depthscene.cache.blocks import Blocks
from depthscene.contracts import World
from depthscene.data.decoding.doubts import depth_range
from depthscene.data.splits import TRAIN
from depthscene.inference.bundle import Bundle
from depthscene.inference.camera import usual_camera
from depthscene.inference.network import Network
from depthscene.numerics.precision import uncompiled
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.storage import Location
from depthscene.tensor_files import write_tensors
from depthscene.training.calibration import calibrate, temperature_of
from depthscene.training.checkpoints import Checkpoint
from depthscene.training.feeds import Stream, open_shard
from depthscene.training.fit import Fit, Phase, Round, history_entry
from depthscene.training.unknown_rooms import Distances, fit_novelty, measure_distances
from depthscene.training.weights import check_weights

WATCHED_FRAMES = 3
WATCHED_ROUNDS = 4
LARGEST_CHECKPOINT_SHARE = 0.05
"""Of the run's time. A large model's checkpoints are spaced more widely to keep within it."""


def train_rounds(
    run: Run, blocks: Blocks, world: World, stream: Stream | None = None
) -> Iterator[tuple[Round, Location | None]]:
    """Each round and, on rank 0, the checkpoint or final bundle that it left."""
    experiment = run.experiment()
    phases: list[Phase] = ["validation", "refit"] if experiment.validation.refit else ["validation"]
    start = Checkpoint.newest(run.checkpoints)
    if (start.phase, start.done) == (phases[-1], experiment.method.rounds):
        return
    fit = Fit(
        experiment,
        blocks.dataset,
        world,
        lambda rows: open_shard(blocks, rows, world, experiment.scaling.resident_gb, stream),
    )
    world.sum(torch.zeros(1, device=world.device))  # all have read it before any is replaced
    recorder = _Recorder(run, fit, start, phases[-1]) if world.rank == 0 else None
    for phase in phases[phases.index(start.phase) :]:
        rounds = fit.rounds(phase, start.done, start.state)
        start = Checkpoint()
        for finished in rounds:
            is_end = finished.last and phase == phases[-1]
            distances = measure_distances(fit) if is_end else None
            yield finished, recorder.note(finished, distances) if recorder else None


class _Recorder:
    def __init__(self, run: Run, fit: Fit, start: Checkpoint, final_phase: Phase) -> None:
        self.run, self.fit, self.final_phase = run, fit, final_phase
        self.experiment = fit.experiment
        self.save_at = time.monotonic() + self.experiment.checkpoints.interval_s
        # Rounds after the checkpoint are about to be done again.
        kept = start.done + (self.experiment.method.rounds if start.phase == "refit" else 0)
        self.history = run.history()[:kept]
        rounds = np.geomspace(1, self.experiment.method.rounds, WATCHED_ROUNDS)
        self.watched_rounds = set(rounds.round().tolist())

    def note(self, finished: Round, distances: Distances | None) -> Location | None:
        self.history.append(history_entry(finished.phase, finished.number, finished.metrics))
        self.run.write_history(self.history)
        if finished.phase == self.final_phase and finished.number in self.watched_rounds:
            self._save_attention(finished.number)
        if finished.predictions:
            calibrate(self.run, finished.predictions)

        if finished.last and finished.phase == self.final_phase:
            self._save_bundle(distances)
            Checkpoint(finished.phase, finished.number).save(self.run.checkpoints, keep=1)
            return self.run.bundle
        if finished.last:
            return self._save(Checkpoint("refit"))
        if time.monotonic() >= self.save_at:
            return self._save(Checkpoint(finished.phase, finished.number, self.fit.state()))
        return None

    def _save(self, checkpoint: Checkpoint) -> Location:
        settings, began = self.experiment.checkpoints, time.monotonic()
        checkpoint.save(self.run.checkpoints, settings.keep)
        affordable = (time.monotonic() - began) / LARGEST_CHECKPOINT_SHARE
        self.save_at = began + (settings.interval_s and max(settings.interval_s, affordable))
        return self.run.checkpoints / checkpoint.name

    @torch.no_grad()
    def _save_attention(self, number: int) -> None:
        shard = self.fit.shard
        watched = np.zeros(len(shard), bool)
        watched[np.unique(shard.labels, return_index=True)[1][:WATCHED_FRAMES]] = True
        probe = shard.subset(watched)
        with uncompiled():
            attention = self.fit.learners[0].model.eval().attend(next(probe.batches(len(probe))))
        file = self.run.attention / f"round-{number:06d}.safetensors"
        write_tensors(file, attention | {"row": torch.tensor(probe.rows)})

    def _save_bundle(self, distances: Distances | None) -> None:
        learner, cpu, estimator = self.fit.learners[0], torch.device("cpu"), None
        if name := self.experiment.depth.estimator:
            from depthscene.estimator.model import DepthEstimator

            estimator = DepthEstimator.load(name, cpu)
        temperature, dataset = self.fit.temperature or temperature_of(self.run), self.fit.dataset
        # Another model's scores say nothing of this one's, but distances are the same for both.
        scores = None if self.fit.temperature else Predictions.load(self.run.validation).scores
        novelty = fit_novelty(scores, distances, self.experiment.validation.false_alarms)
        encoder = learner.method.encoder(pretrained=True)
        network = Network(encoder, learner.model, temperature, novelty)
        check_weights(self.run, self.experiment)
        medians = dataset.index["median_m"].take(dataset.rows(TRAIN)).drop_null().to_numpy()
        metres = depth_range(medians) if not estimator else None
        facts = metres, usual_camera(dataset)
        Bundle(learner.method, dataset.classes, network, cpu, estimator, *facts).save(
            self.run.bundle
        )
