"""Data parallelism whose gradients equal one worker's on the same batch."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from depthscene.contracts import Batch, World
from depthscene.methods.acm.objective import Objective
from depthscene.methods.acm.trunk import trunks_of


def distribute(objective: Objective, world: World, share: float) -> Callable[[Batch], Tensor]:
    """Gradients and batch statistics are those of the whole batch, of which `share` is here."""
    for trunk in trunks_of(objective):
        trunk.freeze_unused()
    if world.device.type == "cuda":
        from timm.layers import convert_sync_batchnorm

        objective = convert_sync_batchnorm(objective)
    parallel = DistributedDataParallel(objective, broadcast_buffers=False)

    def loss(batch: Batch) -> Tensor:
        with _SharedBatchStatistics(world, share) if world.device.type == "cpu" else nullcontext():
            return parallel(batch) * (share * world.size)  # DDP takes the ranks' plain mean

    return loss


class _SumAcrossRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, world: World) -> Tensor:
        context.world = world
        return world.sum(tensor.clone())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.world.sum(gradient.contiguous().clone()), None


class _SharedBatchStatistics(TorchFunctionMode):
    """SyncBatchNorm for the CPU, where torch has none."""

    def __init__(self, world: World, share: float) -> None:
        self.world, self.share = world, share

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.batch_norm and kwargs["training"]:
            return self._normalise(*args, **kwargs)
        return func(*args, **(kwargs or {}))

    def _normalise(
        self, inputs: Tensor, running_mean: Tensor, running_var: Tensor, **layer: Any
    ) -> Tensor:
        values = inputs.movedim(1, -1).float()
        rows = values.flatten(0, -2)
        mean = _SumAcrossRanks.apply(self.share * rows.mean(0), self.world)
        variance = _SumAcrossRanks.apply(self.share * (rows - mean).square().mean(0), self.world)
        count = len(rows) / self.share
        running_mean.lerp_(mean.detach(), layer["momentum"])
        running_var.lerp_(variance.detach() * count / (count - 1), layer["momentum"])
        scale = layer["weight"] * (variance + layer["eps"]).rsqrt()
        return ((values - mean) * scale + layer["bias"]).movedim(-1, 1).to(inputs.dtype)
