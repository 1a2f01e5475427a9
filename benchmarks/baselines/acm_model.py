"""ACM as it is usually written, from stock torchvision and timm parts."""

import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn
from torchvision.transforms import v2

from depthscene.methods.acm import Acm
from depthscene.methods.acm.backbones.loading import TinyNet
from depthscene.methods.acm.graph import partitioned_adjacency
from depthscene.methods.acm.trunk import IMAGENET_STATISTICS

NORMALISE = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(**IMAGENET_STATISTICS)])


class StockStream(nn.Module):
    def __init__(self, backbone: str, side: int, pool: bool) -> None:
        super().__init__()
        self.pool = pool
        self.is_vit = backbone.startswith("vit")
        if backbone == "alexnet":
            self.network = nn.Module()
            self.network.features = torchvision.models.alexnet().features
        elif backbone == "tiny":
            self.network = TinyNet()
        else:
            size = {"img_size": side} if self.is_vit else {}
            self.network = timm.create_model(backbone, num_classes=0, **size)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        output = getattr(self.network, "forward_features", None) or self.network.features
        if self.is_vit:
            tokens = output(images)
            return tokens[:, 1:], torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        cells = output(images).flatten(2).transpose(1, 2)
        return cells, cells.mean(1) if self.pool else cells.flatten(1)


class StockAcm(nn.Module):
    """Takes normalised images. Its parameters come in the order of the product's."""

    def __init__(self, method: Acm, classes: int) -> None:
        super().__init__()
        self.method, side, nodes = method, method.crop_size, method.graph_nodes
        width, local = method.global_width, method.graph_width
        streams = (StockStream(method.backbone, side, method.pool) for _ in range(2))
        self.streams = nn.ModuleList(streams)
        with torch.no_grad():
            cells, summary = self.streams[0].eval()(torch.zeros(1, 3, side, side))
        self.global_layers = nn.ModuleList(nn.Linear(summary.shape[1], width) for _ in range(2))
        self.register_buffer("adjacency", partitioned_adjacency(nodes, 2))
        self.thetas = nn.Linear(cells.shape[2], 3 * local, bias=False)
        self.norm = nn.BatchNorm1d(local)
        self.heads = nn.ModuleList(nn.Linear(width, classes) for _ in range(2))
        self.fused_head = nn.Linear(2 * width + 2 * nodes * local, classes)
        self.dropout = nn.Dropout(method.dropout)
        self.train()

    def forward(self, rgb: Tensor, hha: Tensor, labels: Tensor) -> Tensor:
        heads = zip(self.method.loss_weights, self.scores(rgb, hha), strict=True)
        return sum(weight * F.cross_entropy(scores, labels) for (_, weight), scores in heads)

    def predict(self, rgb: Tensor, hha: Tensor) -> Tensor:
        scores = self.scores(rgb, hha)[-1]
        if self.method.flip:
            return (scores + self.scores(rgb.flip(3), hha.flip(3))[-1]) / 2
        return scores

    def scores(self, rgb: Tensor, hha: Tensor) -> list[Tensor]:
        hidden, nodes = [], []
        for images, stream, layer in zip((rgb, hha), self.streams, self.global_layers, strict=True):
            cells, summary = stream(images)
            hidden.append(self.dropout(layer(summary).relu()))
            if self.method.node_score == "sum":
                rank = cells.sum(2)
            else:
                rank = -F.cosine_similarity(cells, cells.mean(1, keepdim=True), dim=2)
            chosen = rank.topk(self.method.graph_nodes).indices.sort().values
            nodes.append(cells.gather(1, chosen[:, :, None].expand(-1, -1, cells.shape[2])))
        projected = self.thetas(torch.cat(nodes, 1)).unflatten(2, (3, -1))
        mixed = torch.einsum("jvw,bwjf->bvf", self.adjacency, projected)
        local = self.dropout(self.norm(mixed.flatten(0, 1)).relu().view(len(rgb), -1))
        own = [head(features) for head, features in zip(self.heads, hidden, strict=True)]
        return [*own, self.fused_head(torch.cat([*hidden, local], 1))]


def mean_class_accuracy(labels: Tensor, scores: Tensor) -> float:
    frames, hits = labels.bincount(), labels.bincount((scores.argmax(1) == labels).float())
    return float((hits / frames)[frames > 0].mean())
