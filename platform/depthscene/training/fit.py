"""The one fit loop: validation folds side by side, then the refit, a round at a time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from depthscene.config import Experiment
from depthscene.contracts import Learner, World
from depthscene.data.dataset import Dataset
from depthscene.errors import RunError
from depthscene.numerics.folds import NEVER_HELD_OUT
from depthscene.numerics.metrics import accuracies, confusion_matrix
from depthscene.runs.predictions import Predictions
from depthscene.training.feeds import BaseShard
from depthscene.training.first_model import FirstModel
from depthscene.training.partition import Partition

Phase = Literal["validation", "refit"]


@dataclass(frozen=True)
class Round:
    phase: Phase
    number: int
    """Rounds finished in this phase."""
    last: bool
    metrics: dict[str, float]
    predictions: Predictions | None
    """After the last round of validation, the pooled predictions on held-out groups."""


def history_entry(phase: Phase, number: int, metrics: dict[str, float]) -> dict[str, Any]:
    return {"phase": phase, "round": number, "time": time.time(), "metrics": metrics}


class Fit:
    """The folds advance together, so every round has a pooled score that a search can prune on."""

    def __init__(
        self,
        experiment: Experiment,
        dataset: Dataset,
        world: World,
        load_shard: Callable[[NDArray[np.int64]], BaseShard],
    ) -> None:
        self.experiment, self.dataset, self.world = experiment, dataset, world
        self.partition = Partition.of_run(experiment, dataset, world.size)
        self.first = FirstModel.of(experiment)
        self.own = self.partition.rank == world.rank
        self.shard = load_shard(self.partition.rows[self.own])
        self.learners: list[Learner] = []

    @property
    def temperature(self) -> float | None:
        """The first model's, where the saved model is more like it than like the validated one."""
        if self.first and self.partition.terms.without_init:
            header, method, *_ = self.first.content
            return header.temperature if method.remembers_classes else None
        return None

    def rounds(
        self, phase: Phase, done: int = 0, state: dict[str, Tensor] | None = None
    ) -> Iterator[Round]:
        """Run a phase, from its start or from the `state` that `done` rounds left."""
        method = self.experiment.method.for_classes(self.dataset.classes)
        classes = len(self.dataset.classes)
        fold_of_row = self.partition.fold[self.own]
        if phase == "validation":
            parts = [self.shard.subset(fold_of_row != fold) for fold in self.partition.folds]
        else:
            parts = [self.shard]
        self.learners = []  # frees the last phase's before building these
        for place, part in enumerate(parts):
            learner = method.learner(part, classes, self.world, self.experiment.seed)
            if self.first and (phase == "refit" or not self.partition.terms.without_init):
                learner.start_from(self.first.start(self.dataset.classes))
            if state:
                own = f"{place}/"
                learner.restore(
                    {k.removeprefix(own): v for k, v in state.items() if k.startswith(own)}
                )
            self.learners.append(learner)
        del state

        for index in range(done, method.rounds):
            figures = [self._advance(place, index) for place in range(len(parts))]
            metrics = {name: float(np.mean([f[name] for f in figures])) for name in figures[0]}
            last, predictions = index + 1 == method.rounds, None
            if phase == "validation":
                places, scores = self._score_held_out()
                metrics |= self._accuracies(places, scores)
                predictions = self._gather(places, scores) if last else None
            yield Round(phase, index + 1, last, metrics, predictions)

    def state(self) -> dict[str, Tensor]:
        return {
            f"{place}/{name}": tensor
            for place, learner in enumerate(self.learners)
            for name, tensor in learner.state().items()
        }

    def _advance(self, place: int, index: int) -> dict[str, float]:
        # Seeding each round afresh makes a resumed run, or a reused actor, repeat an unbroken one.
        entropy = [self.experiment.seed, place, index, self.world.rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        return self.learners[place].advance(index)

    def _score_held_out(self) -> tuple[NDArray[np.int64], Tensor]:
        """This rank's held-out frames, as places in its shard, and their scores."""
        masks = [self.partition.fold[self.own] == fold for fold in self.partition.folds]
        pairs = zip(self.learners, masks, strict=True)
        scores = [learner.scores(self.shard.subset(mask)).float() for learner, mask in pairs]
        return np.concatenate(list(map(np.flatnonzero, masks))), torch.cat(scores)

    def _accuracies(self, places: NDArray[np.int64], scores: Tensor) -> dict[str, float]:
        """Ranks add up only their confusion matrices, whatever the number of frames."""
        predicted, classes = scores.argmax(1).cpu().numpy(), len(self.dataset.classes)
        confusion = confusion_matrix(self.shard.labels[places], predicted, classes)
        counts = np.append(confusion, not scores.isfinite().all())
        counts = self.world.sum(torch.tensor(counts, device=self.world.device)).cpu().numpy()
        if counts[-1]:
            raise RunError("The model's validation scores are not finite: training has diverged.")
        return accuracies(counts[:-1].reshape(classes, classes))

    def _gather(self, places: NDArray[np.int64], scores: Tensor) -> Predictions:
        rows = self.partition.rows[self.partition.fold != NEVER_HELD_OUT]
        pooled = scores.new_zeros(len(rows), scores.shape[1], device=self.world.device)
        pooled[np.searchsorted(rows, self.shard.rows[places])] = scores.to(pooled)
        everyone = self.world.sum(pooled).cpu().numpy()
        scored = Predictions.of(self.dataset, rows, everyone, self.dataset.classes)
        _, left_out, notices = self.partition.terms
        return replace(scored, notices=[*scored.notices, *notices], seen_in_training=left_out)
