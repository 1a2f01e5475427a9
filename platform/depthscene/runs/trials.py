"""A search's trials. Each is one file in the run's folder, and they are all that `resume` needs."""

import time
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from depthscene.runs.folder import Run
from depthscene.storage import Location, read_versioned

FORMAT_VERSION = 1
OBJECTIVE = "mean_class_accuracy"
FIRST_RUNG_PERCENT, REDUCTION = 25, 3
"""Before a quarter of its rounds a schedule is still warming up, and scores say little."""

Status = Literal["running", "finished", "pruned", "failed"]


@dataclass
class Trial:
    number: int
    settings: dict[str, Any]
    """The searched settings, by dotted path."""
    started: float
    ended: float | None = None
    status: Status = "running"
    score: float | None = None
    """Validation mean-class accuracy after the last round that was run. None if it failed."""
    error: str | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    """As `Run.history`."""

    @property
    def curve(self) -> list[float]:
        """The score after each round."""
        return [entry["metrics"][OBJECTIVE] for entry in self.history]

    def save(self, run: Run) -> None:
        trial_file(run, self.number).write_json({"format_version": FORMAT_VERSION} | asdict(self))

    def end(self, run: Run, status: Status, error: str | None = None) -> None:
        self.status, self.error, self.ended = status, error, time.time()
        self.save(run)

    @classmethod
    def load(cls, run: Run, number: int) -> "Trial":
        content = read_versioned(trial_file(run, number), "trial", FORMAT_VERSION)
        del content["format_version"]
        return cls(**content)


def trial_file(run: Run, number: int, suffix: str = "json") -> Location:
    return run.folder / "trials" / f"{number:04d}.{suffix}"


def trial_numbers(run: Run) -> list[int]:
    names = (file.name for file in (run.folder / "trials").children())
    return sorted(int(name[:-5]) for name in names if name.endswith(".json") and name[0] != ".")


def read_trials(run: Run) -> list[Trial]:
    """In order. A run that is no search has none."""
    return [Trial.load(run, number) for number in trial_numbers(run)]


def best_trial(trials: list[Trial]) -> Trial | None:
    """Only a trial that ran to its end can win. The earliest wins a tie."""
    finished = [trial for trial in trials if trial.status == "finished"]
    return max(finished, key=lambda trial: (trial.score, -trial.number), default=None)
