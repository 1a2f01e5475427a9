"""DMP's one round: codebook, codes, depth planes and SVMs, summed across ranks."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from depthscene.contracts import Learner, Shard, World
from depthscene.methods.dmp.features import Codes, pooled_features
from depthscene.methods.dmp.model import DmpModel, Hyperplanes
from depthscene.methods.dmp.selection import C_CHOICES, UNVALIDATED_C, Problem, Verdict
from depthscene.methods.dmp.vocabulary import Vocabulary, learn_vocabulary
from depthscene.numerics import svm
from depthscene.numerics.kmeans import cluster_depths, depth_histogram
from depthscene.numerics.ranks import Share

if TYPE_CHECKING:
    from depthscene.methods.dmp.method import Dmp


class Candidate(NamedTuple):
    """The SVM for one number of planes."""

    planes: Tensor | None
    svm: Hyperplanes
    c: float
    verdict: Verdict | None


class DmpLearner(Learner):
    method: "Dmp"
    model: DmpModel

    def __init__(self, method: "Dmp", shard: Shard, classes: int, world: World, seed: int) -> None:
        self.method, self.shard, self.classes = method, shard, classes
        self.world, self.seed = world, seed
        self.model = method.model(classes).to(world.device)

    def advance(self, round_index: int) -> dict[str, float]:
        method, shard, world = self.method, self.shard, self.world
        rows, labels, groups = (
            torch.tensor(column, device=world.device)
            for column in (shard.rows, shard.labels, shard.groups)
        )
        share = Share.of(rows, world.rank, world.size, world.sum)
        vocabulary = learn_vocabulary(shard, method, share, self.seed)
        codes = vocabulary.codes(shard)
        problem = Problem(labels, groups, self.classes, share, self.seed)

        choices = self._plane_choices(codes)
        undecided = method.svm_c is None or len(choices) > 1
        held = problem.deal_folds() if undecided else None
        plain = self._fit(codes, None, problem, held)
        candidates = (
            plain if planes is None else self._fit(codes, planes, problem, held)
            for planes in (choices if held is not None else choices[len(choices) // 2 :][:1])
        )
        best = max(candidates, key=lambda each: each.verdict.merit if each.verdict else 0)

        count = 1 if best.planes is None else len(best.planes)
        self.method = method.model_copy(update={"depth_clusters": count, "svm_c": best.c})
        self.model = self.method.model(self.classes).to(world.device)
        self.model.codebook = vocabulary.codebook
        self.model.feature_centres = vocabulary.feature_centres
        self.model.without_depth = plain.svm
        if best.planes is not None:
            self.model.planes, self.model.with_depth = best.planes, best.svm
        figures = {"depth_clusters": float(count), "svm_c": best.c}
        if best.verdict:
            figures["selection_accuracy"] = best.verdict.accuracy
        return figures

    def scores(self, shard: Shard) -> Tensor:
        codes = Vocabulary(self.model.codebook, self.model.feature_centres).codes(shard)
        none = torch.zeros((0, self.classes), device=self.world.device)
        return torch.cat([none, *map(self.model.classify, codes)])

    def _plane_choices(self, codes: list[Codes]) -> list[Tensor | None]:
        if self.method.plane_choices == (1,):
            return [None]
        none = torch.zeros(0, device=self.world.device)
        depths = torch.cat([none, *(batch.depths.flatten() for batch in codes)])
        histogram = depth_histogram(depths, self.world.sum)
        if not histogram.any():
            return [None]
        return [
            cluster_depths(histogram, count).to(self.world.device) if count > 1 else None
            for count in self.method.plane_choices
        ]

    def _fit(
        self, codes: list[Codes], planes: Tensor | None, problem: Problem, held: Tensor | None
    ) -> Candidate:
        method = self.method
        size = (len(self.shard), method.dimensions(1 if planes is None else len(planes)))
        rows = torch.empty(size, dtype=torch.int8, device=self.world.device)
        for batch, part in zip(codes, rows.split([len(each.xy) for each in codes]), strict=True):
            part.copy_(svm.to_byte_rows(pooled_features(batch, method, planes)))
        kernel = svm.Kernel(rows, problem.share)
        if held is None:
            c = method.svm_c or UNVALIDATED_C
            return Candidate(planes, Hyperplanes(*problem.fit(kernel, c)), c, None)
        cs = C_CHOICES if method.svm_c is None else [method.svm_c]
        verdict = max(problem.cross_validate(kernel, held, cs))
        # Scores grow with C. At one spread, a temperature found on a fold also suits the refit.
        weight, bias = (part / verdict.spread for part in problem.fit(kernel, verdict.c))
        return Candidate(planes, Hyperplanes(weight, bias), verdict.c, verdict)
