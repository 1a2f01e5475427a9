"""Results that several verbs return."""

import statistics
from dataclasses import dataclass, field

from depthscene.notebook import Tabular

Interval = tuple[float, float]

UNVALIDATED = (
    "This model was made from the classes' names alone. It is neither validated nor calibrated, "
    "so its probabilities are only a ranking."
)


@dataclass(frozen=True)
class UnderCondition:
    kind: str
    """`light`, `blur` or `holes`."""
    level: str
    mean_class_accuracy: float
    by_sensor: dict[str, float]
    """The same model's mean-class accuracy from `rgb` alone and from `depth` alone."""


@dataclass(frozen=True)
class Spread:
    mean: float
    sd: float
    """The sample standard deviation."""
    values: list[float]

    @classmethod
    def of(cls, values: list[float]) -> "Spread":
        return cls(statistics.fmean(values), statistics.stdev(values), values)

    def __str__(self) -> str:
        return f"{self.mean:.1%} ± {100 * self.sd:.1f}"


@dataclass(frozen=True)
class OverSeeds:
    seeds: list[int]
    mean_class_accuracy: Spread
    overall_accuracy: Spread
    per_class: dict[str, Spread]


@dataclass(frozen=True)
class Rejection:
    """How a model's `unknown` fares. A share is None where it has no frames to rest on."""

    false_alarms: float | None
    """The share of frames of the model's own classes that it calls unknown."""
    count: int
    """Frames of classes that the model lacks. No accuracy includes them."""
    caught: float | None
    """The share of those that it calls unknown."""
    per_class: dict[str, float]
    auroc: float | None


@dataclass(frozen=True)
class Evaluation(Tabular):
    count: int
    mean_class_accuracy: float
    """The mean of `per_class`, from 0 to 1. NaN where no frame is of the model's classes."""
    overall_accuracy: float
    per_class: dict[str, float]
    """Accuracy on each class that has frames."""
    classes: list[str]
    confusion: list[list[int]]
    """Counts by true class (rows) and predicted class (columns), in the order of `classes`."""
    groups: int
    """How many rooms or recordings the frames come from."""
    interval: Interval | None
    """The 95% interval of `mean_class_accuracy`. None where the groups are too few."""
    overall_interval: Interval | None
    seen_in_training: int
    """Frames that were left out because the model trained on them."""
    notices: list[str]
    conditions: list[UnderCondition] = field(default_factory=list)
    """Scores in poor conditions, where `evaluate` was asked for them."""
    unknown: Rejection | None = None
    """From `evaluate`, for a model with a threshold or data with other classes."""
    over_seeds: OverSeeds | None = None
    """For a run of repeats. The other fields describe its saved model, the first seed's."""


@dataclass(frozen=True)
class Repeat:
    seed: int
    run: str
    """This seed's folder, which any verb takes. The first seed's is that of the whole run."""
    validation: Evaluation | None


@dataclass(frozen=True)
class Training(Tabular):
    run: str
    """The run's folder."""
    mlflow_run_id: str | None
    """None only while the tracking server has never been reached."""
    validation: Evaluation | None
    """None only for a model that was made from the classes' names, with no data."""
    seconds: dict[str, float]
    """Wall time by stage."""
    repeats: list[Repeat] = field(default_factory=list, kw_only=True)
    """One for each seed that was trained."""

    def __fspath__(self) -> str:
        """A result can stand for its run: `evaluate(train(...))`."""
        return self.run
