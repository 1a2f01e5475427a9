"""Trains ACM by gradient descent, an epoch a round."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from depthscene.contracts import Batch, Learner, Method, Shard, Start, World
from depthscene.errors import RunError, UserError
from depthscene.methods.acm.distributed import distribute
from depthscene.methods.acm.extending import carry_over, imprint
from depthscene.methods.acm.measuring import measure
from depthscene.methods.acm.model import AcmModel
from depthscene.methods.acm.objective import Objective
from depthscene.methods.acm.optimiser import Optimiser
from depthscene.methods.acm.trunk import trunks_of
from depthscene.numerics.precision import fast_precision, uncompiled
from depthscene.numerics.replay import ReplayedStep, on_training_stream

SECONDS_THAT_REPAY_COMPILING = 150
"""Compiling takes about 30 s and saves a fifth or more of what is left."""
SCORING_BATCHES = 3
"""Scoring keeps no activations, so it has room for this many training batches at once."""
PLAIN_STEPS, PLAIN_STEPS_UNDER_DDP = 2, 11
"""Steps before a capture. DDP measures itself for ten."""

log = logging.getLogger(__name__)


@dataclass
class Step:
    """One update. It does not refer to its learner, so a finished trial frees the GPU at once."""

    loss: Callable[[Batch], Tensor]
    optimiser: Optimiser
    total_loss: Tensor
    compiler: Literal["unused", "untried", "works", "fails"] = "unused"

    def __call__(self, batch: Batch) -> None:
        if self.compiler == "untried":
            try:
                self._update(batch)
                self.compiler = "works"
                return
            except RuntimeError as error:  # one that is not the compiler's will come again below
                cause = str(error).partition("\n")[0]
                log.warning("Going on more slowly, since compiling failed: %s", cause)
                self.compiler = "fails"
        with uncompiled() if self.compiler == "fails" else nullcontext():
            self._update(batch)

    def _update(self, batch: Batch) -> None:
        try:
            with fast_precision(self.total_loss.device):
                loss = self.loss(batch)
            loss.backward()
            self.optimiser.step()
        finally:  # a failed capture or compilation leaves gradients that mean nothing
            self.optimiser.drop_gradients()
        self.total_loss += loss.detach()


class AcmLearner(Learner):
    model: AcmModel

    def __init__(
        self, method: Method, model: AcmModel, shard: Shard, world: World, seed: int
    ) -> None:
        self.method, self.settings = method, model.settings
        self.shard, self.world, self.seed = shard, world, seed
        device = world.device
        self.model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes = self.model.heads["fused"].get_parameter("bias").numel()
        counts = world.sum(
            torch.tensor(np.bincount(shard.labels, minlength=self.classes), device=device)
        )
        batch = max(min(self.settings.batch_size, int(counts.sum())), world.size)
        if batch > self.settings.batch_size:
            raise UserError(f"method.batch_size must be at least the {world.size} workers.")
        self.batch_size = batch // world.size + (world.rank < batch % world.size)
        # Every rank takes the steps that the slowest needs, so that no frame is dropped.
        own_steps = math.ceil(len(shard) / self.batch_size)
        self.steps = int(
            world.sum(torch.eye(world.size, device=device)[world.rank] * own_steps).max()
        )

        measure(self.model, shard, world)
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        with on_training_stream(device):
            self.objective = objective = Objective(self.model, counts)
            loss = (
                distribute(objective, world, self.batch_size / batch)
                if world.size > 1
                else objective
            )
        self.step = Step(loss, Optimiser(self.model, device), torch.zeros((), device=device))
        undecided = self.settings.compile is None and not self.settings.frozen
        self.may_compile = undecided and _can_compile(device)
        self._build_step(compiled=bool(self.settings.compile))

    @torch.no_grad()
    def start_from(self, start: Start) -> None:
        carry_over(self.model, start)
        if sum(place is not None for place in start.places) < 2:
            return  # there is no knowledge of the classes to protect
        settings, optimiser = self.settings, self.step.optimiser
        optimiser.peak_rates *= settings.init_rate
        optimiser.rates *= settings.init_rate
        if None in start.places:
            added = torch.tensor([p is None for p in start.places], device=self.world.device)
            lead = imprint(self.model, added, self.shard, self.world)
            # The loss gives the margin back, or training would undo it.
            self.objective.offsets += (margins := settings.new_class_margin * lead * added)
            for name, head in self.model.heads.items():
                scale = settings.depth_balance if name == "depth" else 1
                head.get_parameter("bias").sub_(scale * margins)

    def advance(self, round_index: int) -> dict[str, float]:
        self.model.train()
        self.step.total_loss.zero_()
        batches = self._whole_batches(round_index)
        with on_training_stream(self.world.device):
            for step in range(self.steps):
                done = round_index * self.steps + step + 0.5
                self.step.optimiser.set_progress(done / (self.steps * self.settings.epochs))
                self._take_step(next(batches), self.steps * self.settings.epochs - done)
        loss = float(self.world.sum(self.step.total_loss)) / (self.steps * self.world.size)
        if not math.isfinite(loss):
            raise RunError(
                f"The loss became {loss} in epoch {round_index + 1}. "
                f"Lower method.learning_rate, which is {self.settings.learning_rate:g}."
            )
        return {"loss": loss}

    @torch.no_grad()
    def scores(self, shard: Shard) -> Tensor:
        self.model.eval()
        with fast_precision(self.world.device), uncompiled():
            scores = list(map(self.model, shard.batches(SCORING_BATCHES * self.batch_size)))
        return torch.cat([torch.empty(0, self.classes, device=self.world.device), *scores])

    def state(self) -> dict[str, Tensor]:
        return self.model.state_dict() | self.step.optimiser.state()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.model.load_state_dict({key: value for key, value in state.items() if ":" not in key})
        self.step.optimiser.restore({key: value for key, value in state.items() if ":" in key})

    def _build_step(self, *, compiled: bool) -> None:
        if compiled:
            self.step.compiler = "untried"
            for trunk in trunks_of(self.model):
                trunk.compile_parts()
        self.steps_taken = 0
        self.plain_steps = PLAIN_STEPS if self.world.size == 1 else PLAIN_STEPS_UNDER_DDP
        # Captured collectives escape NCCL's watchdog, so a lost peer would hang the others.
        wanted = self.settings.cuda_graph
        replayed = self.world.device.type == "cuda" and (
            self.world.size == 1 if wanted is None else wanted
        )
        self.run_step = ReplayedStep(self.step, self.plain_steps) if replayed else self.step

    def _take_step(self, batch: Batch, steps_left: float) -> None:
        """The first step after warming up is timed, to see whether compiling would pay."""
        self.steps_taken += 1
        if not (self.may_compile and self.steps_taken == self.plain_steps + 2):
            self.run_step(batch)
            return
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.run_step(batch)
        torch.cuda.synchronize()
        seconds = torch.tensor(time.perf_counter() - start, device=self.world.device)
        self.may_compile = False
        if self.world.sum(seconds) / self.world.size * steps_left > SECONDS_THAT_REPAY_COMPILING:
            self._build_step(compiled=True)

    def _whole_batches(self, epoch: int) -> Iterator[Batch]:
        """A graph needs batches of one size, so the last is filled from a fresh shuffle."""
        spare: Batch | None = None
        for lap in count():
            seed = np.random.SeedSequence([self.seed, epoch, self.world.rank, lap]).generate_state(
                1
            )
            for batch in self.shard.batches(self.batch_size, int(seed[0])):
                if spare:
                    batch = {
                        k: torch.cat([spare[k], v])[: self.batch_size] for k, v in batch.items()
                    }
                spare = batch if len(batch["label"]) < self.batch_size else None
                if spare is None:
                    yield batch


def _can_compile(device: torch.device) -> bool:
    """GPU kernels need Triton, which needs a recent GPU and a C compiler."""
    tools = find_spec("triton") and (shutil.which("gcc") or shutil.which("clang"))
    return (
        device.type == "cuda" and bool(tools) and torch.cuda.get_device_capability(device)[0] >= 8
    )
