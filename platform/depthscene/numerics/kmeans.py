"""Lloyd's k-means across ranks. Only integers are summed, so any sharing gives the same centres."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.numerics.codebook import nearest_words
from depthscene.numerics.cores import map_on_cores
from depthscene.numerics.ranks import Share, Sum

DESCRIPTOR_ROUNDS = 10
POINTS_AT_ONCE = {"cpu": 8000, "cuda": 2**17}
DEPTH_ROUNDS = 100
DROPPED_BITS = 15
"""A depth's bin is its float32 less these low bits: 0.4% wide, at any scale."""


def cluster_descriptors(sample: Tensor, count: int, share: Share, seed: int) -> Tensor:
    """Int8 centres of `sample`, which holds as many descriptors of each of this rank's frames."""
    per_frame = sample.shape[1]
    order = torch.randperm(share.total * per_frame, generator=torch.Generator().manual_seed(seed))
    order = order.to(sample.device)
    # Blank descriptors come last, or a blank wall would start many words at one point.
    blank = share.gather((sample.amax(2) == 0).byte()).flatten()[order]
    order = order[blank.argsort(stable=True)]
    picks = order[torch.arange(count, device=sample.device) % len(order)]
    holder, word = (share.positions[:, None] == picks // per_frame).nonzero(as_tuple=True)
    centres = sample.new_zeros((count, sample.shape[2]))
    centres[word] = sample[holder, picks[word] % per_frame]
    centres = share.sum(centres)

    parts = sample.flatten(0, 1).split(POINTS_AT_ONCE[sample.device.type])
    for _ in range(DESCRIPTOR_ROUNDS):
        tallies = map_on_cores(partial(_tally, centres), parts, sample.device)
        sums, sizes = share.sum(torch.stack(tallies).sum(0)).split(sample.shape[2], 1)
        centres = torch.where(sizes > 0, (sums / sizes).round(), centres).to(torch.int8)
    return centres


def _tally(centres: Tensor, points: Tensor) -> Tensor:
    """For each centre, the sum of its points and then their number."""
    # 2**17 points of seven bits add up exactly in float32.
    counted = F.pad(points, (0, 1), value=1).float()
    tally = counted.new_zeros((len(centres), counted.shape[1]))
    if len(points):
        tally.index_add_(0, nearest_words(points, centres, 1)[0][0], counted)
    return tally.long()


def depth_histogram(depths: Tensor, sum: Sum) -> Tensor:
    """How many of all ranks' depths fall in each bin. Holes, which are 0, are left out."""
    bins = depths[depths > 0].view(torch.int32) >> DROPPED_BITS
    return sum(torch.bincount(bins, minlength=2 ** (31 - DROPPED_BITS))).cpu()


def cluster_depths(histogram: Tensor, count: int) -> Tensor:
    """Rising centres, started from the quantiles. Some coincide if there are too few depths."""
    bins = histogram.nonzero()[:, 0]
    depths = ((bins.int() << DROPPED_BITS) + 2 ** (DROPPED_BITS - 1)).view(torch.float32).double()
    weights = histogram[bins].double()
    quantiles = (torch.arange(count) + 0.5).double() / count * weights.sum()
    centres = depths[torch.searchsorted(weights.cumsum(0), quantiles)]
    for _ in range(DEPTH_ROUNDS):
        nearest = torch.bucketize(depths, (centres[1:] + centres[:-1]) / 2)
        sizes, sums = (nearest.bincount(w, minlength=count) for w in (weights, weights * depths))
        previous, centres = centres, torch.where(sizes > 0, sums / sizes, centres).sort().values
        if torch.equal(previous, centres):
            break
    return centres.float()
