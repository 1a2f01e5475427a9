"""Locality-constrained linear coding, in its fast form (Wang et al., CVPR 2010)."""

import torch
from torch import Tensor

from depthscene.numerics.codebook import nearest_words

NEIGHBOURS = 5
RIDGE = 1e-4


def llc(descriptors: Tensor, words: Tensor, between_words: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest words and their weights, which sum to one: both [5, N].

    `between_words` is `squared_distances(words)`.
    """
    count = min(NEIGHBOURS, len(words))
    indices, distances = nearest_words(descriptors, words, count)
    # (a - x).(b - x) follows from three distances, so no word is ever gathered.
    ridge = RIDGE * distances.sum(0) + 1e-6
    starts, between = indices * len(words), between_words.flatten()
    upper = {(i, i): distances[i] + ridge for i in range(count)}
    for i in range(count):
        for j in range(i + 1, count):
            apart = between.gather(0, starts[i] + indices[j])
            upper[i, j] = (distances[i] + distances[j] - apart) / 2
    weights = _solve_for_ones(upper, count)
    return indices, weights / weights.sum(0)


def _solve_for_ones(upper: dict[tuple[int, int], Tensor], size: int) -> Tensor:
    """Gaussian elimination of many small positive definite systems, one entry of each at a time.

    Far quicker than torch.linalg.solve at this size, and it exports to ONNX.
    """
    right = [torch.ones_like(upper[0, 0])] * size
    for pivot in range(size):
        for i in range(pivot + 1, size):
            factor = upper[pivot, i] / upper[pivot, pivot]
            right[i] = right[i] - factor * right[pivot]
            for j in range(i, size):
                upper[i, j] = upper[i, j] - factor * upper[pivot, j]
    for i in reversed(range(size)):
        for j in range(i + 1, size):
            right[i] = right[i] - upper[i, j] * right[j]
        right[i] = right[i] / upper[i, i]
    return torch.stack(right)
