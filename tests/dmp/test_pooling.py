"""Plane weights and pooling against the paper's equations, written as loops."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthscene.numerics.pooling import max_pool, plane_membership


def plane_weights_by_the_paper(depth, planes, clamp):
    if depth == 0:
        return np.full(len(planes), 1 / len(planes))
    if clamp:
        depth = np.clip(depth, planes[0], planes[-1])
    tau = np.abs(depth - planes)
    first, second = np.argsort(tau)[:2]
    weights = np.zeros(len(planes))
    weights[first] = tau[second] / (tau[first] + tau[second])
    weights[second] = 1 - weights[first]
    return weights


def test_plane_weights_in_a_worked_example():
    depths, planes = torch.tensor([[1.25, 3.0, 10.0]]), torch.tensor([1.0, 2.0, 8.0])
    groups, weights, _ = plane_membership(depths, planes, clamp=False)
    # 3 lies between 2 and 8, but its two nearest planes are 1 and 2.
    assert groups[0].T.tolist() == [[0, 1], [0, 1], [1, 2]]
    np.testing.assert_allclose(weights[0].T, [[0.75, 0.25], [1 / 3, 2 / 3], [0.2, 0.8]], 1e-6)


def test_planes_that_coincide_share_a_depth():
    weights = plane_membership(torch.ones(1, 1), torch.ones(4), clamp=False).weights
    assert weights.flatten().tolist() == pytest.approx([0.5, 0.5])


@given(
    seed=st.integers(0, 999),
    count=st.integers(1, 6),
    pyramid=st.lists(st.integers(1, 6), min_size=1, max_size=4, unique=True),
    clamp=st.booleans(),
)
def test_pooling_agrees_with_a_loop(seed, count, pyramid, clamp):
    random, frames, patches, codewords = np.random.default_rng(seed), 2, 30, 7
    words = random.integers(0, codewords, (frames, 5, patches))
    codes, xy = random.normal(size=words.shape), random.random((frames, patches, 2))
    depths = random.uniform(0.2, 9, (frames, patches)) * (random.random((frames, patches)) > 0.2)
    planes = np.sort(random.uniform(1, 7, count))

    levels = []
    for side in pyramid:
        level = np.zeros((frames, side, side, count, codewords))
        for frame, neighbour, patch in np.ndindex(words.shape):
            alpha = (
                plane_weights_by_the_paper(depths[frame, patch], planes, clamp) if count > 1 else 1
            )
            column, row = (xy[frame, patch] * side).astype(int)
            slot = level[frame, row, column, :, words[frame, neighbour, patch]]
            slot[:] = np.maximum(slot, alpha * codes[frame, neighbour, patch])
        levels.append(level.reshape(frames, -1))

    words, codes, xy, depths, planes = map(torch.from_numpy, (words, codes, xy, depths, planes))
    membership = plane_membership(depths, planes, clamp=clamp) if count > 1 else None
    found = max_pool(words, codes, xy, codewords, pyramid, membership)
    np.testing.assert_allclose(found, np.concatenate(levels, 1), atol=1e-6)
