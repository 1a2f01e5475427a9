"""Depth-embedded multiple pooling (Zhou, Huang, Wang and Tan), from sparse codes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Membership(NamedTuple):
    """The groups that each descriptor is pooled in, and its weight in each: both [B, J, N]."""

    groups: Tensor
    weights: Tensor
    size: int
    """The number of groups. Group `size`, one past the last, stands for them all."""


def plane_membership(depths: Tensor, planes: Tensor, *, clamp: bool) -> Membership:
    """Eq. 2 to 4: the nearest two of the rising planes, each weighted by the other's distance.

    Past the outer planes Eq. 3 tends to a half each; `clamp` gives all to the outer one instead.
    A descriptor with no depth (0) is shared equally among all the planes.
    """
    count = len(planes)
    known = depths[:, None] > 0
    if clamp:
        depths = torch.minimum(torch.maximum(depths, planes[0]), planes[-1])
    # The nearest two are neighbours, and the pair moves on where its outer members are equally far.
    first = torch.zeros_like(depths, dtype=torch.int64)
    for plane in range(count - 2):
        first = first + (depths > (planes[plane] + planes[plane + 2]) / 2)
    pair = torch.stack([first, first + 1], 1)
    near, far = ((depths - planes[index]).abs() + 1e-9 for index in (first, first + 1))
    weights = torch.stack([far, near], 1) / (near + far)[:, None]
    return Membership(
        torch.where(known, pair, count), torch.where(known, weights, 1 / count), count
    )


def max_pool(
    words: Tensor,
    codes: Tensor,
    xy: Tensor,
    codewords: int,
    pyramid: Sequence[int],
    membership: Membership | None = None,
) -> Tensor:
    """Each word's largest code in each cell and group: [B, cells * groups * codewords].

    `words` and `codes` are [B, 5, N]. `xy` is [B, N, 2], from 0 up to but not including 1.
    """
    frames = words.shape[0]
    groups = 1
    if membership is not None:
        groups = membership.size + 1
        words = (membership.groups[:, :, None] * codewords + words[:, None]).flatten(1, 2)
        codes = (membership.weights[:, :, None] * codes[:, None]).flatten(1, 2)

    levels: dict[int, Tensor] = {}
    for side in sorted(pyramid, reverse=True):
        finer = min((other for other in levels if other % side == 0), default=None)
        if finer:
            merged = finer // side
            cells = levels[finer].view(frames, side, merged, side, merged, groups * codewords)
            levels[side] = cells.amax(4).amax(2)
            continue
        column, row = (xy * side).long().unbind(-1)
        slots = ((row * side + column) * (groups * codewords))[:, None] + words
        empty = codes.new_zeros((frames, side * side * groups * codewords))
        levels[side] = empty.scatter_reduce_(1, slots.flatten(1), codes.flatten(1), "amax")

    pooled = torch.cat(
        [levels[side].view(frames, side**2, groups, codewords) for side in pyramid], 1
    )
    if membership is not None:
        pooled = torch.maximum(pooled[:, :, :-1], pooled[:, :, -1:])
    return pooled.flatten(1)
