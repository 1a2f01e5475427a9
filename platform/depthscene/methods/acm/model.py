"""The two streams, the graph between them and the three heads (Fig. 2)."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from depthscene.contracts import Batch, Model
from depthscene.methods.acm.graph import GraphConvolution, in_raster_order, strongest_cells
from depthscene.methods.acm.names import Names
from depthscene.methods.acm.settings import AcmSettings, Modality
from depthscene.methods.acm.standardising import Standardise
from depthscene.methods.acm.trunk import Trunk, trunk_shape
from depthscene.methods.acm.views import central_windows, crop, random_windows

LEAST_QUALITY = 1e-4
"""A sensor that works at all answers where the other is dead."""


class Stream(NamedTuple):
    """What one modality hands to the graph and the heads."""

    summary_BS: Tensor
    nodes_BKC: Tensor
    places_BK: Tensor


Streams = dict[Modality, Stream]


class AcmModel(Model):
    def __init__(self, settings: AcmSettings, classes: int, *, pretrained: bool) -> None:
        super().__init__()
        self.settings = settings
        modalities = settings.modalities
        shapes = {m: trunk_shape(settings, m) for m in modalities}
        width, nodes = settings.global_width, settings.graph_nodes
        self.trunks = nn.ModuleDict(
            {
                m: Trunk.of(settings, m, pretrained=pretrained)
                for m in modalities
                if not settings.frozen
            }
        )
        self.standardise: Any = nn.ModuleDict(
            {m: Standardise(shapes[m].summary) for m in modalities if settings.standardise}
        )
        self.global_layers = nn.ModuleDict(
            {m: nn.Linear(shapes[m].summary, width) for m in modalities}
        )
        self.dropout = nn.Dropout(settings.dropout)
        if nodes and settings.depth_backbone and len(modalities) == 2:
            self.depth_adapter = nn.Linear(shapes["depth"].channels, shapes["rgb"].channels)
        if nodes:
            self.graph = GraphConvolution(
                nodes, len(modalities), shapes[modalities[0]].channels, settings.graph_width
            )
        fused_width = len(modalities) * (width + nodes * settings.graph_width)
        self.heads = nn.ModuleDict({m: nn.Linear(width, classes) for m in modalities})
        self.heads["fused"] = nn.Linear(fused_width, classes)
        # Random heads would send noise into pretrained backbones in the first steps.
        for parameter in self.heads.parameters():
            nn.init.zeros_(parameter)
        self.aligns = bool(settings.alignment) and len(modalities) == 2
        if self.aligns:
            self.to_colour = nn.Linear(width, shapes["rgb"].summary)
        if settings.name_weight:
            self.names = Names(classes, shapes["rgb"].summary, settings.name_weight)

    def forward(self, encoded: Batch) -> Tensor:
        views = [self._vote(self._scores(view), encoded) for view in self.central_views(encoded)]
        return torch.stack(views).mean(0)

    def embed(self, encoded: Batch) -> Tensor:
        """The streams' summaries side by side, each of length 1, or 0 where its sensor is dead."""
        return torch.cat(self._directions(encoded), 1)

    def frozen_features(self, encoded: Batch) -> Tensor | None:
        """The first stream's: on NYUv2, depth adds nothing to colour here."""
        return self._directions(encoded)[0] if self.settings.frozen else None

    def attend(self, encoded: Batch) -> Batch:
        streams = next(self.central_views(encoded))
        return {modality: stream.places_BK.sort().values for modality, stream in streams.items()}

    def head_scores(self, streams: Streams) -> dict[str, Tensor]:
        hidden = {m: self._hidden(m, stream) for m, stream in streams.items()}
        scores: dict[str, Tensor] = {m: self.heads[m](hidden[m]) for m in streams}
        parts = list(hidden.values())
        if self.settings.graph_nodes:
            nodes = [in_raster_order(s.nodes_BKC, s.places_BK).float() for s in streams.values()]
            if hasattr(self, "depth_adapter"):  # the graph's weights serve both kinds of node
                nodes[1] = self.depth_adapter(nodes[1]).float()
            parts.append(self.dropout(self.graph(torch.cat(nodes, 1)).flatten(1)))
        scores["fused"] = self.heads["fused"](torch.cat(parts, 1))
        return {head: score.float() for head, score in scores.items()}

    def global_input(self, modality: Modality, stream: Stream) -> Tensor:
        summary_BS = stream.summary_BS
        return self.standardise[modality](summary_BS) if self.standardise else summary_BS

    def colour_from_depth(self, depth: Stream) -> Tensor:
        """The direction of the colour stream's `global_input`, as the depth stream predicts it."""
        return self.to_colour(self._hidden("depth", depth)).float()

    def by_one_sensor(self, encoded: Batch) -> dict[str, Batch]:
        if len(self.settings.modalities) == 1:
            return {}
        dead = torch.zeros_like(encoded["rgb_present"])
        return {"rgb": encoded | {"depth_present": dead}, "depth": encoded | {"rgb_present": dead}}

    def sensors(self, batch: Batch) -> Batch:
        return {m: batch[f"{m}_present"] for m in self.settings.modalities}

    def usable(self, encoded: Batch) -> dict[str, Tensor]:
        """For each head, the frames in which its sensors worked."""
        present = self.sensors(encoded)
        return present | {"fused": reduce(torch.logical_and, present.values())}

    def random_view(self, encoded: Batch) -> Streams:
        frames = len(labels := encoded["label"])
        if not self.settings.frozen:
            return self._run_trunks(encoded, random_windows(self.settings, frames, labels.device))
        views = torch.randint(1 + self.settings.flip, (frames,), device=labels.device)
        return self._cached(encoded, (torch.arange(frames, device=labels.device), views))

    def central_views(self, encoded: Batch) -> Iterator[Streams]:
        like = encoded[f"{self.settings.modalities[0]}_present"]
        for view, windows in enumerate(central_windows(self.settings, like)):
            if self.settings.frozen:
                yield self._cached(encoded, (slice(None), view))
            else:
                yield self._run_trunks(encoded, windows)

    def _cached(self, encoded: Batch, view: tuple) -> Streams:
        best = (*view, slice(self.settings.graph_nodes))
        return {
            m: Stream(
                encoded[f"{m}_summary"][view].float(),
                encoded[f"{m}_nodes"][best],
                encoded[f"{m}_places"][best],
            )
            for m in self.settings.modalities
        }

    def _run_trunks(self, encoded: Batch, windows: Tensor) -> Streams:
        settings, streams = self.settings, {}
        is_centred = (settings.image_size - settings.crop_size) % 2 == 0
        unzoomed = not settings.zoom if self.training else is_centred
        whole_pixels = unzoomed and settings.depth_scale == 1
        for m in settings.modalities:
            view = crop(settings, m, encoded[m], windows, whole_pixels=whole_pixels)
            cells, summary = self.trunks[m](view)
            nodes, places = strongest_cells(cells, settings.graph_nodes, settings.node_score)
            streams[m] = Stream(summary, nodes, places)
        return streams

    def _directions(self, encoded: Batch) -> list[Tensor]:
        views = list(self.central_views(encoded))
        return [
            F.normalize(torch.stack([view[m].summary_BS for view in views]).float().mean(0))
            * encoded[f"{m}_present"][:, None]
            for m in self.settings.modalities
        ]

    def _hidden(self, modality: Modality, stream: Stream) -> Tensor:
        inputs = self.global_input(modality, stream)
        return self.dropout(self.global_layers[modality](inputs).relu())

    def _scores(self, streams: Streams) -> dict[str, Tensor]:
        """Each head's, with the names' vote. Training leaves that out, or would undo it."""
        scores = self.head_scores(streams)
        if not self.settings.name_weight:
            return scores
        embeddings = dict.fromkeys(("rgb", "fused"), streams["rgb"].summary_BS)
        if self.aligns:
            predicted = self.colour_from_depth(streams["depth"])
            restored = self.standardise["rgb"].restored if self.standardise else nn.Identity()
            embeddings["depth"] = restored(predicted)
        return scores | {head: self.names(scores[head], e) for head, e in embeddings.items()}

    def _vote(self, scores: dict[str, Tensor], encoded: Batch) -> Tensor:
        """The heads' weighted mean. As one sensor fails, the other stream's head takes over."""
        votes = self.settings.votes.model_dump()
        together = torch.stack([votes[head] * score for head, score in scores.items()]).sum(0)
        together = together / sum(votes[head] for head in scores)
        if len(self.settings.modalities) == 1:
            return together
        rgb, depth = (self._quality(m, encoded)[:, None] for m in self.settings.modalities)
        shares = rgb * depth, rgb * (1 - depth), (1 - rgb) * depth
        mixed = shares[0] * together + shares[1] * scores["rgb"] + shares[2] * scores["depth"]
        return mixed / (rgb + shares[2]).clamp(min=LEAST_QUALITY)

    def _quality(self, modality: Modality, encoded: Batch) -> Tensor:
        present = encoded[f"{modality}_present"].float()
        if not self.settings.by_quality:
            return present
        return present * encoded[f"{modality}_quality"].float().clamp(min=LEAST_QUALITY)
