"""A run of repeats, scored on its test split."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import depthscene
from benchmarks.shared.printing import mean_and_spread


class Seeds(NamedTuple):
    """Each accuracy has a value for each seed."""

    mean_class: list[float]
    overall: list[float]
    per_class: dict[str, list[float]]


def scored_seeds(recipe: str, settings: dict[str, Any]) -> Seeds:
    result = depthscene.evaluate(depthscene.train(recipe, settings=settings))
    if seeds := result.over_seeds:
        per_class = {name: each.values for name, each in seeds.per_class.items()}
        return Seeds(seeds.mean_class_accuracy.values, seeds.overall_accuracy.values, per_class)
    per_class = {name: [share] for name, share in result.per_class.items()}
    return Seeds([result.mean_class_accuracy], [result.overall_accuracy], per_class)


def percent(shares: Iterable[float]) -> str:
    return mean_and_spread([100 * float(share) for share in shares])
