"""What a model takes from its training frames and their names before its first step."""

import torch
import torch.nn.functional as F

from depthscene.contracts import Shard, World
from depthscene.methods.acm.backbones.text import class_embeddings
from depthscene.methods.acm.model import AcmModel
from depthscene.numerics.precision import fast_precision


def embed_names(model: AcmModel) -> None:
    settings = model.settings
    model.names.embeddings_CE.copy_(class_embeddings(settings, settings.class_names))


@torch.no_grad()
def measure(model: AcmModel, shard: Shard, world: World) -> None:
    """Centres the summaries and validates the names. Every rank must call this."""
    settings = model.eval().settings
    if not (settings.standardise or settings.name_weight):
        return
    sums = {m: torch.zeros_like(each.centre_S).double() for m, each in model.standardise.items()}
    counts = {m: torch.zeros((), device=world.device) for m in sums}
    likeness, labels = [], []
    for batch in shard.batches(settings.batch_size):
        with fast_precision(world.device):
            streams, present = next(model.central_views(batch)), model.sensors(batch)
        for m in sums:
            sums[m] += F.normalize(streams[m].summary_BS[present[m]].double()).sum(0)
            counts[m] += present[m].sum()
        if settings.name_weight:
            likeness.append(model.names.likeness(streams["rgb"].summary_BS[present["rgb"]]))
            labels.append(batch["label"][present["rgb"]])
    for m, standardise in model.standardise.items():
        standardise.centre_on(sums[m], counts[m], world)
    if settings.name_weight:
        model.names.validate(torch.cat(likeness), torch.cat(labels), world)
