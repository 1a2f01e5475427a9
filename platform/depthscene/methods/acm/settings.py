"""ACM's settings. The defaults are the paper's."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from depthscene.settings import Settings

Modality = Literal["rgb", "depth"]
Share = Annotated[float, Field(ge=0, lt=1)]
Text = Annotated[str, Field(min_length=1, max_length=1000)]
Side = Annotated[int, Field(ge=16, le=2048)]


class TrunkShape(NamedTuple):
    """What a stream's backbone turns out to be, once it is built."""

    modality: Modality
    cells: int
    channels: int
    summary: int
    embeds: bool
    """Whether the summary is a language-image embedding."""
    config: str | None
    """A transformers model's settings, as JSON."""


class LossWeights(Settings):
    rgb: NonNegativeFloat = 1.0
    """Weight of the RGB head's loss (Eq. 10)."""
    depth: NonNegativeFloat = 1.0
    """Weight of the depth head's loss."""
    fused: PositiveFloat = 1.0
    """Weight of the fused head's loss."""


class Votes(Settings):
    rgb: NonNegativeFloat = 0.0
    """The RGB head's share in a prediction."""
    depth: NonNegativeFloat = 0.0
    """The depth head's share in a prediction."""
    fused: PositiveFloat = 1.0
    """The fused head's share in a prediction."""


class AcmSettings(Settings):
    backbone: str = "alexnet"
    """`alexnet`, `tiny`, a timm name, a transformers model's hub name or folder, or your own
    `package.module:function`."""
    depth_backbone: str | None = None
    """Another backbone for the depth stream, with its published weights. Unset: `backbone`."""
    weights: str = "pretrained"
    """`pretrained` (the published weights), `random`, or a checkpoint's path or `s3://` address."""
    frozen: bool = False
    """Keep the backbone as it is, so that its features are computed once and cached."""
    modalities: tuple[Modality, ...] = Field(("rgb", "depth"), min_length=1)
    """The streams: `[rgb]`, `[depth]` or both."""
    depth_input: Literal["hha", "normals"] = "hha"
    """How depth becomes a three-channel image."""
    hha_floor: Literal["robust", "lowest"] = "robust"
    """`lowest` takes the lowest surface for the floor, even a patch of false far readings."""

    image_size: Side = 256
    """Frames are resized to this square and cached."""
    depth_side: Side = 640
    """Depth with a longer side than this is shrunk to it before normals or HHA, to save time."""
    crop_size: Side = 224
    """The side of the backbone's input, and of the central crop that a prediction sees."""
    depth_scale: Annotated[float, Field(ge=0.25, le=1)] = 1.0
    """The depth stream's input side, as a share of `crop_size`. A half costs a quarter."""
    zoom: Annotated[float, Field(gt=0, le=1)] | None = None
    """Train on crops of at least this share of the frame's area. Unset: of `crop_size` pixels."""
    flip: bool = False
    """Train on mirror images too, and average the two views to predict."""

    graph_nodes: int = Field(16, ge=0)
    """K, the nodes of each modality: 4 or more, or 0 for no graph."""
    node_score: Literal["sum", "distinct"] = "sum"
    """What ranks the cells: the sum over channels (Eq. 2), or unlikeness to the mean cell."""
    graph_width: int = Field(256, ge=1, le=8192)
    """Channels of the graph convolution."""
    pool: bool = False
    """Give the global layer the mean cell (and a ViT's class token), not the whole feature map."""
    embedding: bool = True
    """With `pool`, read a language-image backbone's own embedding in place of those."""
    standardise: bool = False
    """Centre the global layer's input on the training frames, and give it one length."""
    global_width: int = Field(512, ge=1, le=8192)
    """Width of each stream's global layer."""
    dropout: Share = 0.5
    """Dropout after the graph convolution and the global layers."""
    votes: Votes = Votes()
    by_quality: bool = False
    """Brighten dim frames, and let each frame's noise and holes set the sensors' shares."""
    name_weight: NonNegativeFloat = 0.0
    """How much a frame's likeness to the classes' names counts. It needs a backbone with a text
    model. At 1 the names are as sure of themselves as they are alone."""
    descriptions: dict[str, Text | Annotated[tuple[Text, ...], Field(min_length=1)]] = Field({})
    """By class, a phrase or a list of phrases to embed in place of its name."""

    loss_weights: LossWeights = LossWeights()
    alignment: NonNegativeFloat = 0.0
    """Weight of the loss by which the depth stream learns to predict the colour stream's input."""
    label_smoothing: Share = 0.0
    """Share of each target spread over all classes."""
    balance_classes: bool = False
    """Add the log class prior to the scores in training, which aims at mean-class accuracy."""
    depth_balance: PositiveFloat = 1.0
    """Multiplies that prior for the depth head, which is less sure and so leans on it more."""

    epochs: int = Field(30, ge=1, le=100_000)
    """Passes over the training frames."""
    batch_size: int = Field(64, ge=1, le=65_536)
    """Frames in a step, over all workers."""
    learning_rate: PositiveFloat = 1e-4
    """AdamW's rate for all but the backbones."""
    backbone_rate: PositiveFloat = 1.0
    """The backbones' rate, as a share of `learning_rate`."""
    depth_rate: PositiveFloat = 1.0
    """The whole depth stream's rate, as a multiple of the RGB stream's."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's decay of weight matrices. At 0 the optimiser is Adam."""
    schedule: Literal["constant", "cosine"] = "constant"
    """`cosine` warms up for a tenth of the steps, then decays to zero."""
    init_rate: PositiveFloat = 1.0
    """Multiplies every rate where `init` brings two or more of the classes. Less protects them."""
    new_class_margin: Share = 0.0
    """Taken off the score of a class that is added to those, as a share of an old class's usual
    lead. It then takes fewer of the old classes' frames, and misses more of its own."""
    compile: bool | None = None
    """Compile the backbones. Unset: on a GPU, where the run is long enough to repay it."""
    cuda_graph: bool | None = None
    """On a GPU, replay the whole training step as one CUDA graph. Unset: with one worker."""

    class_names: tuple[str, ...] = Field((), exclude=True)
    """No setting: they come from the data set."""
    shapes: tuple[TrunkShape, ...] = Field((), exclude=True)
    """No setting: a bundle keeps them, so that it opens with no download."""

    def backbone_of(self, modality: Modality) -> str:
        return (modality == "depth" and self.depth_backbone) or self.backbone

    def weights_of(self, modality: Modality) -> str:
        has_its_own = modality == "depth" and self.depth_backbone and self.weights != "random"
        return "pretrained" if has_its_own else self.weights

    def side_of(self, modality: Modality) -> int:
        """Of the backbone's input."""
        return round(self.crop_size * (self.depth_scale if modality == "depth" else 1))

    @field_validator("modalities")
    @classmethod
    def _in_one_order(cls, modalities: tuple[Modality, ...]) -> tuple[Modality, ...]:
        return tuple(sorted(set(modalities), reverse=True))

    @field_validator("graph_nodes")
    @classmethod
    def _enough_for_a_graph(cls, nodes: int) -> int:
        if 0 < nodes < 4:
            raise ValueError("a graph needs a centre and three sub-centres: use 4 or more, or 0")
        return nodes

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if self.crop_size > self.image_size:
            raise ValueError(f"crop_size {self.crop_size} exceeds image_size {self.image_size}")
        return self
