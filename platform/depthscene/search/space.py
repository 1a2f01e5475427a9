"""A search space, checked against the experiment and its data before any work starts."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain, product
from typing import Any, Self

from depthscene.config import Experiment, flatten, with_settings
from depthscene.config.search import Dimension, Range, parse_space
from depthscene.data.dataset import Dataset
from depthscene.errors import UserError
from depthscene.training.partition import Partition
from depthscene.training.preflight import preflight

Point = dict[str, Any]
"""A value for each searched setting."""

MOST_CHECKED_COMBINATIONS = 200
NOT_OF_THE_MODEL = ("data", "name", "init", "repeats", "search", "scaling", "checkpoints")
SEEDS = ("seed", "validation.seed")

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

    def within(self, settings: Mapping[str, Any]) -> Point:
        """Those of the settings that are searched, and whose values the space holds."""
        return {
            path: settings[path]
            for path, each in self.dimensions.items()
            if path in settings and settings[path] in each
        }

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

    The method's own space leaves out what is `fixed`. Choices that the data makes alike are merged.
    """
    tell = cache(log.warning)
    if experiment.init:
        fixed = {*fixed, *(f"method.{path}" for path in experiment.method.design())}
    if experiment.search.space is None:
        experiment = preflight(experiment, dataset, tell)
        own = experiment.method.search_space()
        dimensions = parse_space({path: each for path, each in own.items() if path not in fixed})
    else:
        dimensions = parse_space(experiment.search.space)
    _refuse_what_cannot_vary(dimensions)

    def settled(point: Point) -> Experiment:
        try:
            suited = experiment_at(point, experiment, dataset, tell)
        except UserError as error:
            where = ", ".join(f"{path}={value}" for path, value in point.items())
            raise UserError(f"{error}\nThat is in search.space, at {where}.") from None
        refuse_unfair_trials(suited, dataset)
        # What suits one source of depth must not be passed on to trials of another.
        return with_settings(experiment, point) if "depth.estimator" in point else suited

    held: dict[str, dict[str, Any]] = {path: {} for path in dimensions}
    for point in (probes := Space(dimensions).probes()):
        settings = flatten(settled(point).model_dump(mode="json"))
        for path, value in point.items():
            held[path][repr(value)] = settings.get(path, value)
    written = {path: _as_held(path, each, held[path]) for path, each in dimensions.items()}
    if experiment.search.space is not None:  # the recipe's own values may not suit the data
        recipe = flatten(experiment.model_dump(mode="json"))
        experiment = settled(probes[0] | Space(parse_space(written)).within(recipe))
    return with_settings(experiment, {"search.space": written, "data": str(dataset.location)})


def refuse_unfair_trials(experiment: Experiment, dataset: Dataset) -> None:
    if Partition.of_run(experiment, dataset, 1).terms.without_init:
        raise UserError(
            f"init: {experiment.init} trained on too many of these rooms, so no trial that starts "
            "from it can be judged fairly. Search on data with two or more new rooms of each "
            "class, or leave out init."
        )


def _refuse_what_cannot_vary(dimensions: dict[str, Dimension]) -> None:
    if not dimensions:
        raise UserError(
            "There is nothing to search. Give a space, as in "
            "search.space='{method.epochs: [5, 10, 20]}'."
        )
    # A choice may be a whole section, such as validation: {seed: 1}.
    choices = ({path: value} for path, each in dimensions.items() for value in _ends(each))
    for path in chain(dimensions, *map(flatten, choices)):
        if path in SEEDS:
            raise UserError(
                f"search.space: a search over {path} would report the luckiest, which says nothing "
                "of new frames. Set repeats=3 for the mean and standard deviation of three seeds, "
                "or validation.folds=5 to validate on every room."
            )
        if path.partition(".")[0] in NOT_OF_THE_MODEL:
            raise UserError(f"search.space: {path} is no setting of the model. Give it one value.")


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
