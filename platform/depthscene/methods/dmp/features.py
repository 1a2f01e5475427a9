"""From descriptors to sparse codes, and from codes to one vector an image."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from depthscene.contracts import Batch
from depthscene.methods.dmp.settings import DmpSettings
from depthscene.numerics.codebook import nearest_words, squared_distances
from depthscene.numerics.llc import llc
from depthscene.numerics.pooling import Membership, max_pool, plane_membership


class Codes(NamedTuple):
    """All that pooling needs of a batch of frames."""

    words: Tensor
    """[B, 5, N]"""
    weights: Tensor
    """[B, 5, N], 0 for padding."""
    xy: Tensor
    depths: Tensor
    feature_cluster: Tensor | None


class Coder:
    def __init__(self, codebook: Tensor, feature_centres: Tensor) -> None:
        self.codebook, self.feature_centres = codebook, feature_centres
        self.between_words = squared_distances(codebook)

    def __call__(self, encoded: Batch) -> Codes:
        x, y, depths = encoded["places"].unbind(-1)
        descriptors = encoded["sift"].to(torch.int8).flatten(0, 1)
        words, weights = (
            part.unflatten(1, y.shape).transpose(0, 1)
            for part in llc(descriptors, self.codebook, self.between_words)
        )
        cluster = None
        if len(self.feature_centres) > 1:
            cluster = nearest_words(descriptors, self.feature_centres, 1)[0].view_as(y).byte()
        # A mirrored descriptor is pooled where it lies in the mirrored image.
        xy = torch.stack([torch.where(x < 0, x + 1, x), y], -1)
        return Codes(words.short(), weights * (y > 0)[:, None], xy, depths.clone(), cluster)


def pooled_features(codes: Codes, settings: DmpSettings, planes: Tensor | None) -> Tensor:
    """Unit vectors [B, settings.dimensions(planes)]. Without planes, depth plays no part."""
    words = codes.words.long()

    def pool(pyramid: tuple[int, ...], membership: Membership | None) -> Tensor:
        pooled = max_pool(words, codes.weights, codes.xy, settings.codewords, pyramid, membership)
        return F.normalize(pooled if settings.power == 1 else pooled**settings.power)

    if codes.feature_cluster is not None:
        cluster = codes.feature_cluster.long()[:, None]
        whole = torch.ones_like(codes.depths)[:, None]
        return pool(settings.pyramid, Membership(cluster, whole, settings.feature_clusters))
    if planes is None:
        return pool(settings.pyramid, None)
    by_depth = plane_membership(codes.depths, planes, clamp=settings.clamp_depth)
    if settings.planes == "inside":
        return pool(settings.pyramid, by_depth)
    return F.normalize(
        torch.cat(
            [
                pool(settings.pyramid, None),
                settings.plane_weight * pool(settings.plane_pyramid, by_depth),
            ],
            1,
        )
    )
