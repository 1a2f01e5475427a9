"""A search space, checked against the experiment and its data before any work starts."""

import logging
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, Self

from depthscene.config import Experiment, flatten, with_settings
from depthscene.config.search import Dimension, Range, parse_space
from depthscene.data.dataset import Dataset
from depthscene.engine.preflight import preflight
from depthscene.errors import UserError

Point = dict[str, Any]
"""A value for each searched setting."""

MOST_CHECKED_COMBINATIONS = 200
NOT_OF_THE_MODEL = ("data", "name", "search", "scaling", "checkpoints")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Space:
    dimensions: dict[str, Dimension]

    @classmethod
    def of(cls, experiment: Experiment) -> Self:
        return cls(parse_space(experiment.search.space or {}))

    @property
    def size(self) -> float:
        return math.prod(
            math.inf if isinstance(each, Range) else len(each) for each in self.dimensions.values()
        )

    def corners(self) -> list[Point]:
        """Every combination of choices, with the ranges all at one end and then at the other."""
        return list(self._corners())

    def probes(self) -> list[Point]:
        """The corners or, where they are too many, enough points to use each choice once."""
        lengths = [len(each) for each in self.dimensions.values() if isinstance(each, list)]
        if math.prod(lengths) <= MOST_CHECKED_COMBINATIONS:
            return self.corners()
        ends = {path: _ends(each) for path, each in self.dimensions.items()}
        return [
            {path: values[place % len(values)] for path, values in ends.items()}
            for place in range(max(lengths))
        ]

    def _corners(self) -> Iterator[Point]:
        for end in (0,) if self.size < math.inf else (0, 1):
            values = (
                [_ends(each)[end]] if isinstance(each, Range) else each
                for each in self.dimensions.values()
            )
            yield from (dict(zip(self.dimensions, one, strict=True)) for one in product(*values))


def experiment_at(
    point: Point, base: Experiment, dataset: Dataset, tell: Callable[[str], None] = log.debug
) -> Experiment:
    return preflight(with_settings(base, point), dataset, tell)


def with_checked_space(
    experiment: Experiment, dataset: Dataset, fixed: Collection[str] = ()
) -> Experiment:
    """The experiment with its space written out in full, each value as its setting would hold it.

    The method's own space leaves out what is `fixed`, and choices that the data cannot use.
    """
    tell = cache(log.warning)
    given = experiment.search.space is not None
    if not given:
        experiment = preflight(experiment, dataset, tell)
    written = experiment.search.space if given else experiment.method.search_space()
    dimensions = parse_space(written or {})
    dimensions = {path: each for path, each in dimensions.items() if given or path not in fixed}
    if not dimensions:
        raise UserError(
            "There is nothing to search. Give a space, as in search.space='{seed: [0, 1, 2]}'."
        )
    for path in dimensions:
        if path.partition(".")[0] in NOT_OF_THE_MODEL:
            raise UserError(f"search.space: {path} is no setting of the model. Give it one value.")

    held: dict[str, dict[str, Any]] = {path: {} for path in dimensions}
    for point in Space(dimensions).probes():
        try:
            resolved = experiment_at(point, experiment, dataset, tell)
        except UserError as error:
            where = ", ".join(f"{path}={value}" for path, value in point.items())
            raise UserError(f"{error}\nThat is in search.space, at {where}.") from None
        settings = flatten(resolved.model_dump(mode="json"))
        for path, value in point.items():
            held[path][repr(value)] = settings.get(path, value)
    space = {path: _as_held(path, each, held[path]) for path, each in dimensions.items()}
    search = experiment.search.model_copy(update={"space": space})
    return experiment.model_copy(update={"search": search, "data": str(dataset.location)})


def _ends(dimension: Dimension) -> list[Any]:
    return [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension


def _as_held(path: str, dimension: Dimension, held: dict[str, Any]) -> Any:
    """YAML reads 1e-4 as text and 1 as a whole number, whatever the setting's type."""
    values = [held[repr(value)] for value in _ends(dimension)]
    if isinstance(dimension, Range) and not all(type(value) in (int, float) for value in values):
        raise UserError(f"search.space: {path} is not a number, so give it a list of choices.")
    if isinstance(dimension, Range) and values[0] != values[1]:
        return {"low": values[0], "high": values[1], "log": dimension.log}
    return list({repr(value): value for value in values}.values())
