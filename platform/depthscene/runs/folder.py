"""A run's folder. It is the record of the run: MLflow and the report are both made from it."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from depthscene import plugins
from depthscene.data.splits import SPLIT_NAMES
from depthscene.errors import UserError
from depthscene.runs.lock import SECONDS_UNTIL_STALE, live_drivers, sole_driver
from depthscene.runs.record import (
    FORMAT_VERSION,
    Kind,
    Record,
    Status,
    library_versions,
    settings_digest,
)
from depthscene.storage import Location, home, read_versioned
from depthscene.trees import delete, file_sizes, is_link

if TYPE_CHECKING:
    from depthscene.config import Experiment

RECORD = "run.json"
BUNDLE_HEADER, BUNDLE_WEIGHTS = "bundle.json", "weights.safetensors"
INHERITED = "init-frames.parquet"
"""The frames behind the run's `init`, other than its own training frames."""
BEFORE_ANY_WORK = (RECORD, "mlflow.json", "training-frames.parquet", INHERITED)
DAMAGED = (UserError, KeyError, TypeError)
"""What reading a damaged record raises."""


@dataclass(frozen=True)
class Run:
    """The driver writes run.json. Rank 0 writes the history, checkpoints, validation and bundle."""

    folder: Location

    @classmethod
    def create(
        cls, experiment: "Experiment", recipe: str, kind: Kind, fingerprint: str, command: str
    ) -> "Run":
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        run = cls(home() / "runs" / (experiment.name or f"{recipe}-{stamp}"))
        settings = experiment.model_dump(mode="json")
        identity = command, fingerprint, settings, settings_digest(settings), library_versions()
        with run._taking_over() if run.folder.exists() else nullcontext():
            run._write(Record(kind, "running", time.time(), *identity))
        return run

    @contextmanager
    def _taking_over(self) -> Iterator[None]:
        """Empty the folder of an earlier run of this name, if that stopped before any work."""
        if not self.is_active() and self._is_blank():
            earlier = self.record()
            with sole_driver(self.drivers):
                if self._is_blank() and self.record() == earlier:  # or a rival was quicker
                    self.empty()
                    yield
                    return
        raise UserError(
            f"A run named {self.name!r} exists. Choose another name, delete it with `depthscene "
            f"clean`, or continue it with: depthscene resume {self.folder}"
        )

    def _is_blank(self) -> bool:
        files = {file for file in file_sizes(self.folder) if file.parent.name != self.drivers.name}
        blank = Path(RECORD) in files and all(file.name in BEFORE_ANY_WORK for file in files)
        with suppress(*DAMAGED):
            return blank and not is_link(self.folder) and self.record().status != "finished"
        return False

    def empty(self) -> None:
        """Delete all but the lock and the record, so that after a kill it is still a run."""
        for child in self.folder.children():
            if child not in (self.drivers, self.folder / RECORD):
                delete(child)

    @classmethod
    def find(cls, reference: str | os.PathLike[str]) -> "Run | None":
        """The run with this folder or name."""
        text = os.fspath(reference)
        folders = [Location.of(text)] if "/" in text or Path(text).is_dir() else []
        if "/" not in text:
            folders.append(home() / "runs" / text)
        return next((cls(folder) for folder in folders if (folder / RECORD).exists()), None)

    @classmethod
    def holding(cls, bundle: Location) -> "Run | None":
        """The run whose own bundle this is."""
        run = cls(bundle.parent)
        return run if run.bundle == bundle and (run.folder / RECORD).exists() else None

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def bundle(self) -> Location:
        return self.folder / "bundle"

    @property
    def checkpoints(self) -> Location:
        return self.folder / "checkpoints"

    @property
    def validation(self) -> Location:
        """Calibrated predictions on held-out training groups."""
        return self.folder / "validation.parquet"

    @property
    def evaluations(self) -> Location:
        """`evaluate`'s predictions: SPLIT.parquet, or SPLIT-FINGERPRINT.parquet on other data."""
        return self.folder / "evaluations"

    def evaluation_files(self) -> dict[str, Location]:
        """By name. Version 1 spelled a split as it was typed, such as `validation` for `val`."""
        files = {}
        for file in self.evaluations.children():
            if file.name.endswith(".parquet") and file.name[0] != ".":
                typed, dash, other_data = file.name.removesuffix(".parquet").partition("-")
                name = SPLIT_NAMES.get(typed.lower(), typed) + dash + other_data
                if name not in files or file.name == f"{name}.parquet":
                    files[name] = file
        return files

    @property
    def training_frames(self) -> Location:
        return self.folder / "training-frames.parquet"

    @property
    def attention(self) -> Location:
        """Where the saved model looked as it trained: round-N.safetensors, with a `row` column."""
        return self.folder / "attention"

    @property
    def explanations(self) -> Location:
        """The report's pictures of where the model looks, which take the backbone to draw."""
        return self.folder / "explanations.json"

    @property
    def report(self) -> Location:
        return self.folder / "report.html"

    @property
    def audit(self) -> Location:
        return self.folder / "audit"

    @property
    def drivers(self) -> Location:
        return self.folder / "drivers"

    def status(self) -> Status:
        """A driver that met SIGKILL could not record that it was killed."""
        status = self.record().status
        return "killed" if status == "running" and not live_drivers(self.drivers) else status

    def is_active(self) -> bool:
        """Whether a process is working on it, or has just made it and will take its lock next."""
        if self.drivers.children():
            return bool(live_drivers(self.drivers))
        with suppress(*DAMAGED):
            record = self.record()
            return record.status == "running" and time.time() < record.started + SECONDS_UNTIL_STALE
        return False

    def record(self) -> Record:
        return Record.of(read_versioned(self.folder / RECORD, "run", FORMAT_VERSION))

    def update(self, **fields: Any) -> None:
        self._write(replace(self.record(), **fields))

    def _write(self, record: Record) -> None:
        (self.folder / RECORD).write_json({"format_version": FORMAT_VERSION} | vars(record))

    def experiment(self) -> "Experiment":
        from pydantic import ValidationError

        from depthscene.config import Experiment

        settings = self.record().settings
        for key in plugins.SETTINGS:
            searched = (settings["search"]["space"] or {}).get(f"method.{key}", ())
            plugins.check_trusted([settings["method"].get(key), *searched], self.folder)
        try:
            return Experiment(**settings)
        except ValidationError as error:
            raise UserError(
                f"The settings in {self.folder / RECORD} were changed, or are those of another "
                f"release of depthscene: {error}"
            ) from None

    def history(self) -> list[dict[str, Any]]:
        """An entry a round: `phase`, `round` (from 1), `time` and `metrics`."""
        try:
            return list((self.folder / "history.json").read_json())
        except FileNotFoundError:
            return []

    def write_history(self, history: list[dict[str, Any]]) -> None:
        (self.folder / "history.json").write_json(history)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds = self.record().seconds
        seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 3)
        self.update(seconds=seconds)


def bundle_at(reference: str | os.PathLike[str]) -> Location | None:
    """The folder, if it is a bundle's."""
    if "/" not in os.fspath(reference) and not Path(reference).is_dir():  # a run's name
        return None
    folder = Location.of(reference)
    return folder if any((folder / n).exists() for n in (BUNDLE_HEADER, BUNDLE_WEIGHTS)) else None


def place_of_init(recorded: str) -> Location:
    """A run's `init` is where it was, unless it has moved with the home."""
    place, (before, _, within) = Location.of(recorded), recorded.rpartition("/runs/")
    moved = home() / "runs" / within if before and not place.exists() else None
    return moved if moved and moved.exists() else place


def runs_at_home() -> list[Run]:
    return [Run(folder) for folder in (home() / "runs").children() if (folder / RECORD).exists()]


def is_in_use(dataset: Location) -> bool:
    """Whether a run under this home is working on the data set."""
    return any(
        live_drivers(run.drivers) and Location.of(run.record().settings["data"]) == dataset
        for run in runs_at_home()
    )
