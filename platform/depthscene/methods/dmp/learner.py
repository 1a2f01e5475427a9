"""DMP's one round: codebook, codes, depth planes and SVMs, summed across ranks."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from depthscene.contracts import Learner, Method, Shard, Start, World
from depthscene.methods.dmp.encoder import APPEARANCE, SHAPE
from depthscene.methods.dmp.features import Coder, Codes, pooled_features
from depthscene.methods.dmp.model import DmpModel, Hyperplanes
from depthscene.methods.dmp.selection import C_CHOICES, UNVALIDATED_C, Problem, Verdict
from depthscene.methods.dmp.vocabulary import learn_coder, remember_in, shard_codes
from depthscene.numerics import svm
from depthscene.numerics.cores import map_on_cores
from depthscene.numerics.kmeans import cluster_depths, depth_histogram
from depthscene.numerics.ranks import Share


class Candidate(NamedTuple):
    """The SVM for one number of planes."""

    planes: Tensor | None
    svm: Hyperplanes
    c: float
    verdict: Verdict | None


class DmpLearner(Learner):
    method: Any
    """Both a Method and DmpSettings."""
    model: DmpModel

    def __init__(self, method: Method, shard: Shard, classes: int, world: World, seed: int) -> None:
        self.method, self.shard, self.classes = method, shard, classes
        self.world, self.seed = world, seed
        self.model = self.method.model(classes).to(world.device)
        self.has_vocabulary = False

    def start_from(self, start: Start) -> None:
        """Keeps the codebooks and the depth planes."""
        for name, buffer in self.model.named_buffers(recurse=False):
            buffer.copy_(start.state[name])
        self.has_vocabulary = True

    def advance(self, round_index: int) -> dict[str, float]:
        method, shard, world, seed = self.method, self.shard, self.world, self.seed
        rows, labels, groups = (
            torch.tensor(column, device=world.device)
            for column in (shard.rows, shard.labels, shard.groups)
        )
        share = Share.of(rows, world.rank, world.size, world.sum)
        coders = self.model.coders() if self.has_vocabulary else self._learn_coders(share)
        codes = shard_codes(shard, coders)
        problem = Problem(labels, groups, self.classes, share, seed)

        choices = [self.model.planes] if self.has_vocabulary else self._plane_choices(codes)
        undecided = method.svm_c is None or len(choices) > 1 or method.balance_scores
        held = problem.deal_folds() if undecided else None
        if held is None:
            choices = [choices[len(choices) // 2]]
        words = coders[0].codebook.cpu().numpy().tobytes()
        all_but_planes = method.model_dump_json(exclude={"depth_clusters"}), words, seed, undecided
        plain = remember_in(
            shard, "dmp svms", all_but_planes, lambda: self._fit(codes, None, problem, held)
        )
        best = max(
            (
                plain if planes is None else self._fit(codes, planes, problem, held)
                for planes in choices
            ),
            key=lambda candidate: candidate.verdict.merit if candidate.verdict else 0,
        )
        self._adopt(coders, plain, best)
        figures = {"depth_clusters": float(self.method.plane_choices[0]), "svm_c": best.c}
        if best.verdict:
            figures["selection_accuracy"] = best.verdict.accuracy
        return figures

    def scores(self, shard: Shard) -> Tensor:
        model, device = self.model, self.world.device
        codes = shard_codes(shard, model.coders())
        scores = map_on_cores(lambda batch: model.classify(*batch), codes, device)
        return torch.cat([torch.zeros((0, self.classes), device=device), *scores])

    def _learn_coders(self, share: Share) -> list[Coder]:
        method, source = self.method, (self.shard, share, self.seed)
        coders = [learn_coder(APPEARANCE, method.codewords, method.feature_clusters, *source)]
        if method.shape.enabled and method.plane_choices != (1,):
            coders.append(learn_coder(SHAPE, method.codewords, 1, *source))
        return coders

    def _adopt(self, coders: list[Coder], plain: Candidate, best: Candidate) -> None:
        count = 1 if best.planes is None else len(best.planes)
        self.method = self.method.model_copy(update={"depth_clusters": count, "svm_c": best.c})
        self.model = model = self.method.model(self.classes)
        model.codebook, model.feature_centres = coders[0].codebook, coders[0].feature_centres
        model.without_depth = plain.svm
        if best.planes is not None:
            model.planes, model.with_depth = best.planes, best.svm
            if self.method.shape.enabled:
                model.shape_codebook = coders[1].codebook

    def _plane_choices(self, codes: list[tuple[Codes, ...]]) -> list[Tensor | None]:
        if self.method.plane_choices == (1,):
            return [None]
        none = torch.zeros(0, device=self.world.device)
        depths = torch.cat([none, *(batch[0].depths.flatten() for batch in codes)])
        histogram = depth_histogram(depths, self.world.sum)
        if not histogram.any():
            return [None]
        return [
            cluster_depths(histogram, count).to(self.world.device) if count > 1 else None
            for count in self.method.plane_choices
        ]

    def _pool(self, codes: list[tuple[Codes, ...]], planes: Tensor | None) -> Tensor:
        """Every frame's features, as bytes."""
        size = (len(self.shard), self.method.dimensions(1 if planes is None else len(planes)))
        rows = torch.empty(size, dtype=torch.int8, device=self.world.device)
        parts = rows.split([len(batch[0].xy) for batch in codes])

        def fill(index: int) -> None:
            parts[index].copy_(
                svm.to_byte_rows(pooled_features(self.method, planes, *codes[index]))
            )

        map_on_cores(fill, range(len(codes)), rows.device)
        return rows

    def _fit(
        self,
        codes: list[tuple[Codes, ...]],
        planes: Tensor | None,
        problem: Problem,
        held: Tensor | None,
    ) -> Candidate:
        method = self.method
        kernel = svm.Kernel(self._pool(codes, planes), problem.share)
        if held is None:
            c = method.svm_c or UNVALIDATED_C
            return Candidate(planes, Hyperplanes(*problem.fit(kernel, c)), c, None)
        cs = C_CHOICES if method.svm_c is None else [method.svm_c]
        verdicts = problem.cross_validate(kernel, held, cs, balance=method.balance_scores)
        verdict = max(verdicts, key=lambda each: each.merit)
        weight, bias = problem.fit(kernel, verdict.c)
        # At one spread, a temperature found on a fold suits the refit, and the other SVM too.
        scaled = Hyperplanes(
            weight / verdict.spread[:, None], (bias - verdict.centre) / verdict.spread
        )
        return Candidate(planes, scaled, verdict.c, verdict)
