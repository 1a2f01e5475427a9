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
    """Codes one kind of descriptor: APPEARANCE or SHAPE."""

    def __init__(self, kind: str, codebook: Tensor, feature_centres: Tensor | None = None) -> None:
        self.kind, self.codebook, self.feature_centres = kind, codebook, feature_centres
        self.between_words = squared_distances(codebook)

    def __call__(self, encoded: Batch) -> Codes:
        x, y, depths = encoded[f"{self.kind}places"].unbind(-1)
        descriptors = encoded[f"{self.kind}sift"].to(torch.int8).flatten(0, 1)
        words, weights = (
            part.unflatten(1, y.shape).transpose(0, 1)
            for part in llc(descriptors, self.codebook, self.between_words)
        )
        cluster = None
        if self.feature_centres is not None:
            cluster = nearest_words(descriptors, self.feature_centres, 1)[0].view_as(y).byte()
        # A mirrored descriptor is pooled where it lies in the mirrored image.
        xy = torch.stack([torch.where(x < 0, x + 1, x), y], -1)
        return Codes(words.short(), weights * (y > 0)[:, None], xy, depths.clone(), cluster)


def pooled_features(
    settings: DmpSettings, planes: Tensor | None, appearance: Codes, shape: Codes | None = None
) -> Tensor:
    """Unit vectors [B, settings.dimensions(planes)]. Without planes, depth plays no part."""

    def pool(
        codes: Codes, pyramid: tuple[int, ...], membership: Membership | None = None
    ) -> Tensor:
        pooled = max_pool(
            codes.words.long(), codes.weights, codes.xy, settings.codewords, pyramid, membership
        )
        return F.normalize(pooled if settings.power == 1 else pooled**settings.power)

    if appearance.feature_cluster is not None:
        cluster = appearance.feature_cluster.long()[:, None]
        whole = torch.ones_like(appearance.depths)[:, None]
        by_feature = Membership(cluster, whole, settings.feature_clusters)
        return pool(appearance, settings.pyramid, by_feature)
    if planes is None:
        return pool(appearance, settings.pyramid)

    by_depth = plane_membership(appearance.depths, planes, clamp=settings.clamp_depth)
    parts = [pool(appearance, settings.plane_pyramid, by_depth)]
    if settings.planes == "beside":
        parts.append(pool(appearance, settings.pyramid))
    if shape is not None:
        parts.append(pool(shape, settings.pyramid))
    return F.normalize(torch.cat(parts, 1)) if len(parts) > 1 else parts[0]
