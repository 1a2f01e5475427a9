"""Gives a model the weights of an earlier one, whose classes may differ.

Shapes: C classes, K classes that are kept, W inputs of a head.
"""

from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.contracts import Shard, Start, World
from depthscene.methods.acm.model import AcmModel
from depthscene.numerics.precision import fast_precision, uncompiled


@torch.no_grad()
def carry_over(model: AcmModel, start: Start) -> None:
    """In place. The classes' names are left as they were measured on the new frames."""
    kept = {ours: theirs for ours, theirs in enumerate(start.places) if theirs is not None}
    for name, tensor in model.state_dict().items():
        if name.startswith("heads."):
            tensor[list(kept)] = start.state[name][list(kept.values())].to(tensor)
        elif name in start.state and not name.startswith("names."):
            tensor.copy_(start.state[name])


@torch.no_grad()
def imprint(model: AcmModel, added_C: Tensor, shard: Shard, world: World) -> float:
    """A few frames give few steps, so an added class starts from the mean of its frames.

    Its score there stands as far above the rest as the kept classes' do at their own means. This is
    weight imprinting (Qi, Brown and Lowe, CVPR 2018), for a head with no normalisation.
    Returns that lead, as the heads' mean.
    """
    leads = []
    for name, means_CW in _class_means(model, len(added_C), shard, world).items():
        weight_CW, bias_C = (model.heads[name].get_parameter(each) for each in ("weight", "bias"))
        has_frames_C = means_CW.isfinite().all(1)
        kept_C, new_C = has_frames_C & ~added_C, has_frames_C & added_C
        if (count := int(kept_C.sum())) < 2:
            continue
        scores_KK = F.linear(means_CW[kept_C], weight_CW[kept_C], bias_C[kept_C])
        own = scores_KK.diagonal().mean()
        rest = (scores_KK.mean() * count - own) / (count - 1)
        centre_W = means_CW[kept_C].mean(0)
        away = means_CW[new_C] - centre_W
        weight_CW[new_C] = away * (own - rest) / away.square().sum(1, keepdim=True).clamp(min=1e-6)
        bias_C[new_C] = rest - weight_CW[new_C] @ centre_W
        leads.append(float(own - rest))
    return max(fmean(leads or [0]), 0)


def _class_means(model: AcmModel, classes: int, shard: Shard, world: World) -> dict[str, Tensor]:
    """Of each head's input, over all ranks. A class that its sensors never saw has NaN."""
    inputs: dict[torch.nn.Module, Tensor] = {}
    sums: dict[str, Tensor] = {}
    hooks = [
        head.register_forward_pre_hook(lambda head, given: inputs.update({head: given[0]}))
        for head in model.eval().heads.values()
    ]
    for batch in shard.batches(model.settings.batch_size):
        with fast_precision(world.device), uncompiled():
            model.head_scores(next(model.central_views(batch)))
        for name, usable in model.usable(batch).items():
            counted = F.pad(inputs[model.heads[name]].double(), (0, 1), value=1) * usable[:, None]
            total = sums.setdefault(name, counted.new_zeros(classes, counted.shape[1]))
            total.index_add_(0, batch["label"], counted)
    for hook in hooks:
        hook.remove()
    return {name: (world.sum(each)[:, :-1] / each[:, -1:]).float() for name, each in sums.items()}
