"""One-vs-rest linear SVMs with the squared hinge loss, on rows that are shared out among ranks.

Each minimises (|w|^2 + b^2) / 2 + sum(cost * max(0, 1 - y (w.x + b))^2), as LIBLINEAR does. Images
are usually far fewer than dimensions, so the unknowns are the coefficients of w = sum(beta * x),
found by Newton's method (Chapelle, Neural Computation 2007) with conjugate gradients.
"""

import torch
from torch import Tensor

from depthscene.numerics.products import LARGEST_BYTE, byte_product
from depthscene.numerics.ranks import Share

TOLERANCE = 1e-3
"""On the root mean square error of the optimality conditions, in units of the margin."""
NEWTON_STEPS = 50
GRADIENT_STEPS = 200
HALVINGS = 12
ELEMENTS_AT_ONCE = 2**23


def to_byte_rows(features: Tensor) -> Tensor:
    """Non-negative rows as int8, each scaled by its largest entry: only its direction is kept."""
    scale = LARGEST_BYTE / features.amax(1, keepdim=True).clamp(min=1e-12)
    return (features * scale).round_().to(torch.int8)


class Kernel:
    """x.x' + 1 between this rank's byte rows and everyone's, each taken at unit length."""

    def __init__(self, rows: Tensor, share: Share) -> None:
        self.rows, self.share = rows, share
        self.gram: Tensor | None = None
        if share.total > 2 * rows.shape[1]:
            # The Gram matrix would be larger and slower than the rows themselves.
            self.scales = 1 / rows.float().norm(dim=1, keepdim=True).clamp(min=1)
            self.unit_rows = rows * self.scales
            return
        gram = torch.zeros((len(rows), share.total), device=rows.device)
        # Ranks swap a few columns at a time, so none ever holds the others' rows.
        for columns in rows.split(min(max(ELEMENTS_AT_ONCE // share.total, 4096), 2**16), 1):
            everyone = share.gather(columns)
            if len(rows):
                gram += byte_product(columns.contiguous(), everyone)
        self.scales = gram.gather(1, share.positions[:, None]).clamp(min=1).rsqrt()
        self.gram = gram.mul_(self.scales).mul_(share.gather(self.scales).T).add_(1)

    def __matmul__(self, beta: Tensor) -> Tensor:
        if self.gram is not None:
            return self.gram @ self.share.gather(beta)
        return self.unit_rows @ self.share.sum(self.unit_rows.T @ beta) + self.total(beta)

    def total(self, values: Tensor) -> Tensor:
        """Column sums over all ranks' rows."""
        return self.share.sum(values.sum(0))

    def hyperplanes(self, beta: Tensor) -> tuple[Tensor, Tensor]:
        """The weights [problems, dimensions] and biases."""
        weights = beta.new_zeros((beta.shape[1], self.rows.shape[1]))
        size = max(ELEMENTS_AT_ONCE // self.rows.shape[1], 1)
        for part, rows in zip((beta * self.scales).split(size), self.rows.split(size), strict=True):
            weights.addmm_(part.T, rows.float())
        return self.share.sum(weights), self.total(beta)


def solve(kernel: Kernel, signs: Tensor, costs: Tensor, start: Tensor | None = None) -> Tensor:
    """The coefficients of many problems at once. All tensors are [this rank's rows, problems].

    A row of cost 0 takes no part in that problem, so folds are solved together too.
    """
    used = costs > 0
    ridge = torch.where(used, 0.5 / costs, 0)
    enough = TOLERANCE**2 * kernel.total(used.float())

    def objective(beta: Tensor, scores: Tensor) -> Tensor:
        return kernel.total(beta * scores / 2 + costs * (1 - signs * scores).relu().square())

    beta = torch.zeros_like(signs) if start is None else start
    scores = kernel @ beta
    for _ in range(NEWTON_STEPS):
        inside = (used & (signs * scores < 1)).float()
        error = kernel.total((inside * (signs - scores) - ridge * beta).square())
        if (error <= enough).all():
            break
        target = torch.maximum(error * 1e-3, enough / 4)
        step = _conjugate_gradients(kernel, inside, ridge, signs, beta, target) - beta
        moved = kernel @ step
        # A whole step nearly always helps. Halving it where it does not rules out cycles.
        length, limit = torch.ones_like(error), objective(beta, scores) * (1 + 1e-4)
        for _ in range(HALVINGS):
            worse = objective(beta + length * step, scores + length * moved) > limit
            if not worse.any():
                break
            length = torch.where(worse, length / 2, length)
        beta, scores = beta + length * step, scores + length * moved
    return beta


def _conjugate_gradients(
    kernel: Kernel, inside: Tensor, ridge: Tensor, signs: Tensor, start: Tensor, target: Tensor
) -> Tensor:
    """Solve (kernel + ridge) beta = signs over the rows inside the margin."""

    def system(beta: Tensor) -> Tensor:
        return (kernel @ beta).addcmul_(ridge, beta).mul_(inside)

    beta = start * inside
    residual = signs * inside - system(beta)
    direction, error = residual, kernel.total(residual.square())
    for _ in range(GRADIENT_STEPS):
        unsolved = error > target
        if not unsolved.any():
            break
        pushed = system(direction)
        length = torch.where(unsolved, error / kernel.total(direction * pushed), 0)
        beta, residual = beta.addcmul(length, direction), residual.addcmul(-length, pushed)
        previous, error = error, kernel.total(residual.square())
        direction = residual.addcmul(torch.where(unsolved, error / previous, 0), direction)
    return beta
