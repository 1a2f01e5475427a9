"""DMP's settings. The defaults follow the paper and the LLC paper that it builds on."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from depthscene.numerics.codebook import MOST_WORDS
from depthscene.settings import Settings

MOST_GROUPS = 64
MOST_DIMENSIONS = 2**22
MOST_DESCRIPTORS = 2**17
PLANE_CHOICES = (1, 2, 4, 8)


class SiftSettings(Settings):
    image_side: int = Field(300, ge=16, le=2048)
    """Larger images are shrunk until their longer side has this many pixels."""
    patches: tuple[Annotated[int, Field(ge=4, le=256)], ...] = Field((16,), min_length=1)
    """The sides of the patches, in pixels. Each has its own grid."""
    step: int = Field(6, ge=1)
    """Pixels between neighbouring patches."""
    root: bool = False
    """Take each descriptor's square root (RootSIFT)."""
    contrast_floor: float = Field(0, ge=0)
    """Patches with a lower mean gradient (grey levels, or % of depth, a pixel) fade to zero."""
    mirror: bool = False
    """Give an image and its mirror image the same features."""

    @model_validator(mode="after")
    def _grid_is_affordable(self) -> Self:
        count = len(self.patches) * (self.image_side // self.step) ** 2
        if count > MOST_DESCRIPTORS:
            raise ValueError(
                f"this grid has up to {count:,} patches an image and the limit is "
                f"{MOST_DESCRIPTORS:,}: raise step or lower image_side"
            )
        return self


class ShapeSettings(SiftSettings):
    enabled: bool = False
    """Describe the depth map too, with a codebook of its own. One depth plane turns this off."""


class DmpSettings(Settings):
    sift: SiftSettings = SiftSettings()
    """The descriptors of the grey image."""
    shape: ShapeSettings = ShapeSettings()
    """The descriptors of the depth map."""
    codewords: int = Field(1024, ge=1, le=MOST_WORDS)
    """The size of the codebook."""
    depth_clusters: int | None = Field(None, ge=1, le=MOST_GROUPS)
    """Depth planes. 1 ignores depth. Unset: 1, 2, 4 or 8, by cross-validation."""
    feature_clusters: int = Field(1, ge=1, le=MOST_GROUPS)
    """Above 1, pool by this many clusters of descriptors and not by depth: the paper's baseline."""
    pyramid: tuple[Annotated[int, Field(ge=1, le=16)], ...] = Field((1, 2, 4), min_length=1)
    """Cells a side at each level of the spatial pyramid. [1] is no pyramid."""
    planes: Literal["inside", "beside"] = "inside"
    """Split every cell of the pyramid by depth, or keep it whole and split a coarser copy."""
    clamp_depth: bool = False
    """Give a depth beyond the outer planes wholly to the nearer one, where Eq. 3 shares it."""
    power: float = Field(1, gt=0, le=1)
    """Pooled codes are raised to this power before they are normalised."""
    svm_c: float | None = Field(None, ge=1e-4, le=1e4)
    """The SVM's C. Unset: 0.01 to 100, by cross-validation."""
    balance_scores: bool = False
    """Centre and scale each class's score by cross-validation, which helps rare classes."""

    @field_validator("pyramid")
    @classmethod
    def _levels_are_distinct(cls, pyramid: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(pyramid)) < len(pyramid):
            raise ValueError("a level is repeated: give each once, as in [1,2,4]")
        return pyramid

    @model_validator(mode="after")
    def _pooling_is_possible(self) -> Self:
        if self.feature_clusters > 1 and (self.depth_clusters or 1) > 1:
            raise ValueError(
                "feature_clusters pools by appearance instead of depth: "
                "set either it or depth_clusters to 1"
            )
        if (dimensions := self.dimensions(max(self.plane_choices))) > MOST_DIMENSIONS:
            raise ValueError(
                f"an image would have {dimensions:,} features and the limit is "
                f"{MOST_DIMENSIONS:,}: lower codewords, pyramid or the number of clusters"
            )
        return self

    @property
    def plane_choices(self) -> tuple[int, ...]:
        if self.depth_clusters is None and self.feature_clusters == 1:
            return PLANE_CHOICES
        return (self.depth_clusters or 1,)

    @property
    def plane_pyramid(self) -> tuple[int, ...]:
        """The levels that are split by depth."""
        if self.planes == "inside" or len(self.pyramid) == 1:
            return self.pyramid
        return tuple(side for side in self.pyramid if side < max(self.pyramid))

    def dimensions(self, planes: int) -> int:
        """The length of an image's feature vector."""
        cells = sum(side * side for side in self.pyramid)
        if planes == 1:
            return cells * self.feature_clusters * self.codewords
        split = planes * sum(side * side for side in self.plane_pyramid)
        whole = cells * ((self.planes == "beside") + self.shape.enabled)
        return (split + whole) * self.codewords
