"""DMP as the engine sees it."""

from collections.abc import Callable
from typing import Any, Self

from depthscene.contracts import Batch, DataFacts, DepthNeed, Method, Panel, Shard, World
from depthscene.frames import Frame
from depthscene.methods.dmp.encoder import SiftEncoder
from depthscene.methods.dmp.explain import depth_panels
from depthscene.methods.dmp.learner import DmpLearner
from depthscene.methods.dmp.model import DmpModel
from depthscene.methods.dmp.settings import DmpSettings, ShapeSettings
from depthscene.settings import flatten

DESIGN = {"sift", "shape", "codewords", "depth_clusters", "feature_clusters"}


class Dmp(DmpSettings, Method):
    """Dense SIFT, LLC codes, max pooling by depth plane and a linear SVM."""

    name: str = "dmp"

    @property
    def rounds(self) -> int:
        return 1

    @property
    def depth_need(self) -> DepthNeed:
        return "none" if self.plane_choices == (1,) else "wanted"

    def suited_to(self, data: DataFacts, tell: Callable[[str], None]) -> Self:
        if data.depth != "none":
            return self
        if self.plane_choices != (1,):
            tell(
                "The data has no depth and depth.estimator is not set, so DMP trains as plain LLC "
                "(method.depth_clusters=1)."
            )
        return self.model_copy(update={"depth_clusters": 1, "shape": ShapeSettings()})

    def design(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json", include=DESIGN))

    @property
    def remembers_classes(self) -> bool:
        """An SVM has one solution, wherever it starts."""
        return False

    def encoding(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include={"name", "sift", "shape"})

    def encoder(self, *, pretrained: bool) -> SiftEncoder:
        return SiftEncoder(self.sift, self.shape if self.shape.enabled else None)

    def model(self, classes: int) -> DmpModel:
        return DmpModel(self, classes)

    def learner(self, shard: Shard, classes: int, world: World, seed: int) -> DmpLearner:
        return DmpLearner(self, shard, classes, world, seed)

    def search_space(self) -> dict[str, Any]:
        return {
            "method.depth_clusters": [1, 2, 3, 4, 6, 8],
            "method.codewords": [256, 1024, 2048],
            "method.svm_c": {"low": 0.03, "high": 30.0, "log": True},
        }

    def explain(self, frame: Frame, prepared: Batch, attention: Batch) -> list[Panel]:
        return depth_panels(frame, prepared, attention)
