"""Node selection (Algorithm 1) and the cross-modal graph convolution (Eq. 4, 7 and 8).

Shapes: B frames, N cells of a feature map, K nodes a modality, V nodes in all, C and F channels.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

CENTRE, SUB_CENTRE, LEAF = range(3)
ROLE_NAMES = ("centre", "sub-centre", "leaf")


def hubs(nodes: int) -> tuple[int, list[int]]:
    """The centre and the sub-centres: the paper's 10 and 3, 6, 13 of 16, scaled to any K."""
    first, second, centre, third = (int((place - 0.5) * nodes / 16) for place in (3, 6, 10, 13))
    return centre, [first, second, third]


def roles(nodes: int) -> np.ndarray:
    centre, sub_centres = hubs(nodes)
    role = np.full(nodes, LEAF)
    role[sub_centres], role[centre] = SUB_CENTRE, CENTRE
    return role


def partitioned_adjacency(nodes: int, modalities: int) -> Tensor:
    """The normalised A + I as three disjoint V x V matrices that sum to it."""
    centre, sub_centres = hubs(nodes)
    role = roles(nodes)
    within = np.eye(nodes)
    runs = np.array_split(np.flatnonzero(role == LEAF), 3)
    for sub_centre, leaves in zip(sub_centres, runs, strict=True):
        within[sub_centre, [centre, *leaves]] = within[[centre, *leaves], sub_centre] = 1
    same = np.eye(modalities)
    adjacency = np.kron(same, within) + np.kron(1 - same, np.diag(role != LEAF))
    degree = adjacency.sum(1)
    normalised = adjacency / np.sqrt(np.outer(degree, degree))
    # An edge belongs to the group of its end that is further from the centre.
    group = np.maximum.outer(np.tile(role, modalities), np.tile(role, modalities))
    return torch.tensor(
        np.stack([normalised * (group == j) for j in range(3)]), dtype=torch.float32
    )


def strongest_cells(cells_BNC: Tensor, count: int, score: str) -> tuple[Tensor, Tensor]:
    """The highest-scoring cells, best first, and their places in the feature map."""
    values_BNC = cells_BNC.detach().float()
    if score == "sum":
        score_BN = values_BNC.sum(2)
    else:  # after a ViT's LayerNorm every cell has nearly the same sum
        score_BN = -(F.normalize(values_BNC, dim=2) * values_BNC.mean(1, keepdim=True)).sum(2)
    places_BK = score_BN.topk(count).indices
    return _gather(cells_BNC, places_BK), places_BK


def in_raster_order(nodes_BKC: Tensor, places_BK: Tensor) -> Tensor:
    return _gather(nodes_BKC, places_BK.argsort(1))


def _gather(cells_BNC: Tensor, index_BK: Tensor) -> Tensor:
    return cells_BNC.gather(1, index_BK[:, :, None].expand(-1, -1, cells_BNC.shape[2]))


class GraphConvolution(nn.Module):
    adjacency: Tensor

    def __init__(self, nodes: int, modalities: int, channels: int, width: int) -> None:
        super().__init__()
        self.register_buffer("adjacency", partitioned_adjacency(nodes, modalities))
        self.thetas = nn.Linear(channels, 3 * width, bias=False)
        self.norm = nn.BatchNorm1d(width)

    def propagate(self, nodes_BVC: Tensor) -> Tensor:
        """Eq. 8."""
        projected_BV3F = self.thetas(nodes_BVC).unflatten(2, (3, -1))
        return torch.einsum("jvw,bwjf->bvf", self.adjacency, projected_BV3F)

    def forward(self, nodes_BVC: Tensor) -> Tensor:
        mixed_BVF = self.propagate(nodes_BVC)
        return self.norm(mixed_BVF.flatten(0, 1)).relu().view_as(mixed_BVF)
