"""Data parallelism whose gradients equal one worker's on the same batch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from depthscene.contracts import Batch, World
from depthscene.methods.acm.objective import Objective
from depthscene.methods.acm.trunk import trunks_of


def distribute(objective: Objective, world: World) -> Callable[[Batch], Tensor]:
    """Gradients are averaged across ranks, and batch statistics are those of the whole batch."""
    for trunk in trunks_of(objective):
        trunk.freeze_unused(objective.model.settings.crop_size)
    if world.device.type == "cuda":
        from timm.layers import convert_sync_batchnorm

        return DistributedDataParallel(convert_sync_batchnorm(objective), broadcast_buffers=False)
    parallel = DistributedDataParallel(objective, broadcast_buffers=False)

    def loss(batch: Batch) -> Tensor:
        with _SharedBatchStatistics(world):
            return parallel(batch)

    return loss


class _MeanAcrossRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, world: World) -> Tensor:
        context.world = world
        return world.sum(tensor.clone()) / world.size

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.world.sum(gradient.contiguous().clone()) / context.world.size, None


class _SharedBatchStatistics(TorchFunctionMode):
    """SyncBatchNorm for the CPU, where torch has none. All ranks' batches are of one size."""

    def __init__(self, world: World) -> None:
        self.world = world

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.batch_norm and kwargs["training"]:
            return self._normalise(*args, **kwargs)
        return func(*args, **(kwargs or {}))

    def _normalise(
        self, inputs: Tensor, running_mean: Tensor, running_var: Tensor, **layer: Any
    ) -> Tensor:
        values = inputs.movedim(1, -1).float()
        rows = values.flatten(0, -2)
        mean = _MeanAcrossRanks.apply(rows.mean(0), self.world)
        variance = _MeanAcrossRanks.apply((rows - mean).square().mean(0), self.world)
        count = len(rows) * self.world.size
        running_mean.lerp_(mean.detach(), layer["momentum"])
        running_var.lerp_(variance.detach() * count / (count - 1), layer["momentum"])
        scale = layer["weight"] * (variance + layer["eps"]).rsqrt()
        return ((values - mean) * scale + layer["bias"]).movedim(-1, 1).to(inputs.dtype)
