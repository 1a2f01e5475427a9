"""The settings of a search, and how its space is written."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from depthscene.errors import UserError
from depthscene.settings import Settings

HOW_TO_WRITE = (
    "Write a list of choices, as [1, 2, 4], or a range, as {low: 0.1, high: 1, log: true}."
)


class Search(Settings):
    trials: int = Field(20, ge=1, le=10_000)
    """How many settings to try. A space of no more choices than this is run as a grid."""
    space: dict[str, Any] | None = None
    """Dotted path to a list of choices or to `{low, high, log}`. Unset: the method's own space."""
    prune: bool = True
    """Stop a trial that trails the others after a quarter or three quarters of its rounds."""
    time_budget_s: PositiveFloat | None = None
    """After this long, once a trial has finished, the others stop and no more start."""
    concurrency: PositiveInt | None = None
    """Trials at a time. Unset: worked out from the cluster's resources."""


class Range(Settings):
    """Both ends are included. It holds whole numbers where the setting does."""

    low: int | float
    high: int | float
    log: bool = False

    def __contains__(self, value: float | None) -> bool:
        return value is not None and self.low <= value <= self.high

    @model_validator(mode="after")
    def _can_be_sampled(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and self.low <= 0:
            raise ValueError("a log range must start above 0")
        return self


Dimension = list[Any] | Range


def parse_space(space: Mapping[str, Any], prefix: str = "") -> dict[str, Dimension]:
    """Paths may be nested, as anywhere in a recipe."""
    dimensions: dict[str, Dimension] = {}
    for key, value in space.items():
        path = f"{prefix}{key}"
        if isinstance(value, list | tuple) and value:
            dimensions[path] = list(value)
        elif not (isinstance(value, Mapping) and value):
            raise UserError(f"search.space gives {path} as {value!r}. {HOW_TO_WRITE}")
        elif all(isinstance(inner, list | tuple | Mapping) for inner in value.values()):
            dimensions |= parse_space(value, f"{path}.")
        else:
            dimensions[path] = _parse_range(path, value)
    return dimensions


def _parse_range(path: str, value: Mapping[str, Any]) -> Range:
    try:
        return Range.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join([*map(str, problem["loc"][:1]), problem["msg"]])
        raise UserError(
            f"search.space gives {path} as {dict(value)}: {cause.removeprefix('Value error, ')}. "
            + HOW_TO_WRITE
        ) from None
