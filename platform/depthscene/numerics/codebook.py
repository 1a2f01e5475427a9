"""Exact nearest-neighbour search among byte descriptors."""

import torch
from torch import Tensor

from depthscene.numerics.products import byte_product

MOST_WORDS = 8192
"""A word's index shares an int32 with its distance, which needs 18 bits for SIFT."""
SCORES_AT_ONCE = {"cpu": 2000 * 1024, "cuda": 2**27}
"""On a CPU the scores should stay in the cache; on a GPU each launch should have much to do."""


def nearest_words(descriptors: Tensor, words: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Indices and squared distances, both [count, N], nearest first. Inputs are int8 SIFT."""
    if torch.compiler.is_exporting():
        keys = _smallest_keys(descriptors, words, count)
    else:
        parts = descriptors.split(SCORES_AT_ONCE[words.device.type] // max(len(words), 128))
        keys = torch.cat([_smallest_keys(part, words, count) for part in parts], 1)
    indices = keys & (MOST_WORDS - 1)
    return indices.long(), (keys - indices).float() / MOST_WORDS + _squared_norms(descriptors)


def squared_distances(words: Tensor) -> Tensor:
    """Between every two words."""
    norms = _squared_norms(words)
    return norms[:, None] + norms - 2 * byte_product(words, words)


def _smallest_keys(descriptors: Tensor, words: Tensor, count: int) -> Tensor:
    # With the index in the low bits, a plain vectorised minimum does the work of topk or argmin
    # several times faster, and ties fall the same way on every device.
    indices = torch.arange(len(words), device=words.device, dtype=torch.int32)
    offsets = _squared_norms(words).int() * MOST_WORDS + indices
    keys = byte_product(words, descriptors).mul_(-2 * MOST_WORDS).add_(offsets[:, None])
    found = [keys.amin(0, keepdim=True)]
    while len(found) < count:
        keys.scatter_(0, (found[-1] & (MOST_WORDS - 1)).long(), torch.iinfo(torch.int32).max)
        found.append(keys.amin(0, keepdim=True))
    return torch.cat(found)


def _squared_norms(rows: Tensor) -> Tensor:
    return rows.float().square_().sum(1)
