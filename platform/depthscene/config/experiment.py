"""Every setting of a run."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    SerializeAsAny,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from depthscene.config.search import Search
from depthscene.contracts import Method
from depthscene.methods import method_class
from depthscene.settings import Settings

SEEDS = 2**32
Seed = Annotated[int, Field(ge=0, lt=SEEDS)]

ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Depth(Settings):
    estimator: str | None = None
    """A Hugging Face model or a folder whose depth replaces the sensor's. Unset: never estimate."""


class Validation(Settings):
    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """Grouped folds whose predictions are pooled. Unset: one grouped hold-out of a fifth."""
    refit: bool = False
    """After validating, fit the saved model on all of train. Otherwise it is the first fold's."""
    seed: Seed = 0
    """Deals the groups into folds. Apart from `seed`, so that runs compare frame by frame."""
    false_alarms: float = Field(0.05, gt=0, le=0.5)
    """The share of validation frames that the saved model's threshold calls `unknown`."""


class Scaling(Settings):
    workers: Annotated[int, Field(ge=0)] | None = None
    """Ray Train workers, or 0 for this process and no Ray.
    Unset: 1, or this process to train under about 4,800 frames on one machine."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` gives each worker a GPU where the cluster has any."""
    cpus_per_worker: PositiveFloat | None = None
    """Unset: an even share of the cluster's."""
    resident_gb: NonNegativeFloat | None = None
    """A larger shard is streamed. Unset: a quarter of the worker's share of memory."""
    max_failures: int = Field(3, ge=0)
    """How often lost workers are replaced, or an outage of S3 is survived, before the run fails."""


class Checkpoints(Settings):
    interval_s: NonNegativeFloat = 5.0
    """The least time between checkpoints. Slow ones are spaced to take 5% of the run.
    0: after every round."""
    keep: int = Field(2, ge=1)
    """How many are kept while a run is unfinished."""


class Experiment(Settings):
    data: str = ""
    """A data set written by `depthscene ingest`."""
    classes: Annotated[tuple[ClassName, ...], Field(min_length=2, max_length=10_000)] | None = None
    """In place of `data`: the names of the classes, for `acm-text` to work from them alone."""
    name: Annotated[str, Field(pattern=r"^\w[\w.+=@ -]{0,99}$")] | None = None
    """The run's name. Unset: the recipe's, with the time."""
    seed: Seed = 0
    """Seeds weights, shuffling and augmentation."""
    repeats: int = Field(1, ge=1, le=100)
    """How many seeds to train, counting up from `seed`. The saved model is the first seed's."""
    init: Annotated[str, Field(min_length=1)] | None = None
    """A run or a bundle to start from. Its classes are matched with the data's by name."""
    method: SerializeAsAny[Method]
    depth: Depth = Depth()
    validation: Validation = Validation()
    scaling: Scaling = Scaling()
    checkpoints: Checkpoints = Checkpoints()
    search: Search = Search()

    @field_validator("classes")
    @classmethod
    def _all_different(cls, classes: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if classes and len({name.casefold() for name in classes}) < len(classes):
            raise ValueError("a class is named twice")
        return classes

    @field_validator("repeats")
    @classmethod
    def _has_seeds(cls, repeats: int, given: ValidationInfo) -> int:
        if repeats > 1 and given.data.get("classes"):
            raise ValueError("a model from names alone is not trained, so it has no seeds")
        if given.data.get("seed", 0) + repeats > SEEDS:
            raise ValueError(f"the last seed must be below {SEEDS}")
        return repeats

    @field_validator("init")
    @classmethod
    def _has_data(cls, init: str | None, given: ValidationInfo) -> str | None:
        if init and given.data.get("classes"):
            raise ValueError("it needs data=DATASET, which brings the classes, and not `classes`")
        return init

    @field_validator("method", mode="before")
    @classmethod
    def _by_name(cls, method: Any) -> Any:
        return method_class(method.get("name"))(**method) if isinstance(method, dict) else method
