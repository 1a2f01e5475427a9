"""Results that several verbs return."""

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
class Evaluation(Tabular):
    count: int
    mean_class_accuracy: float
    """The mean of `per_class`, from 0 to 1."""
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

    def __fspath__(self) -> str:
        """A result can stand for its run: `evaluate(train(...))`."""
        return self.run
