"""List the runs in the home, and delete some."""

import logging
import os
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from depthscene.errors import UserError
from depthscene.notebook import Tabular

if TYPE_CHECKING:
    from depthscene.runs.folder import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListedRun:
    name: str
    status: str
    """`running`, `finished`, `failed`, `killed`, or `unreadable` if it is damaged or too new."""
    score: float | None
    """Mean-class accuracy in validation, averaged over any repeats, if it has one of its own."""
    started: str | None
    """In ISO 8601."""
    bytes: int


@dataclass(frozen=True)
class Runs(Tabular):
    home: str
    runs: list[ListedRun]
    """The newest first."""
    cache_bytes: int


@dataclass(frozen=True)
class Cleaned(Tabular):
    deleted: list[str]
    """The folders that are gone."""
    bytes: int


def runs() -> Runs:
    """List the runs with their status, score, date and size, and the size of the cache."""
    from depthscene.cache.folder import cache_root
    from depthscene.runs.folder import runs_at_home
    from depthscene.storage import home
    from depthscene.trees import file_sizes

    listed = sorted(map(_listed, runs_at_home()), key=lambda each: -each[0])
    return Runs(str(home()), [run for _, run in listed], sum(file_sizes(cache_root()).values()))


def _listed(run: "Run") -> tuple[float, ListedRun]:
    from depthscene.runs.folder import DAMAGED
    from depthscene.runs.predictions import Predictions
    from depthscene.runs.repeats import VALIDATION, is_whole, stored_over_seeds
    from depthscene.runs.seen_frames import validates_another_model
    from depthscene.tables import UNREADABLE
    from depthscene.trees import file_sizes

    size, score = sum(file_sizes(run.folder).values()), None
    try:
        record = run.record()
        status = record.status if run.is_active() else run.status()
        if run.validation.exists() and is_whole(run) and not validates_another_model(run):
            if seeds := stored_over_seeds(run, VALIDATION):
                score = seeds.mean_class_accuracy.mean
            else:
                scored = Predictions.load(run.validation).evaluation(intervals=False)
                score = scored.mean_class_accuracy
    except (*DAMAGED, *UNREADABLE) as error:
        log.warning("%s cannot be read: %s", run.name, error)
        return 0, ListedRun(run.name, "unreadable", None, None, size)
    started = datetime.fromtimestamp(record.started).astimezone().isoformat(timespec="seconds")
    return record.started, ListedRun(run.name, status, score, started, size)


def clean(*runs: str | os.PathLike[str], cache: bool = False, yes: bool = False) -> Cleaned:
    """Delete runs or the cache, after asking.

    It never touches a running run, a data set, or anything outside DEPTHSCENE_HOME.

    Parameters
    ----------
    runs
        Each by folder, name or MLflow run id. Its model goes with it.
    cache
        Delete the encoded frames. Later runs encode them again.
    yes
        Do not ask.
    """
    if not (runs or cache) or not all(map(os.fspath, runs)):
        raise UserError("Name the runs to delete, or give --cache. `depthscene runs` lists them.")
    from depthscene.cache.folder import cache_root
    from depthscene.runs.deletion import check_cache, check_run
    from depthscene.runs.folder import Run
    from depthscene.storage import Location
    from depthscene.trees import delete, resolved

    named = list(map(_whole_run, runs))

    def checked() -> dict[Location, int]:
        sizes = {resolved(run.folder): check_run(run, named) for run in named}
        return sizes | ({cache_root(): check_cache(cache_root())} if cache else {})

    sizes = checked()
    if not yes:
        if not _agreed({str(folder): size for folder, size in sizes.items()}):
            return Cleaned([], 0)
        sizes = checked()  # a run may have started while the question waited
    for folder in sizes:
        if cache and folder == cache_root():
            delete(folder)
        else:
            _delete_run(Run(folder))
    return Cleaned(list(map(str, sizes)), sum(sizes.values()))


def _whole_run(reference: str | os.PathLike[str]) -> "Run":
    from depthscene.api.lifecycle import open_run
    from depthscene.runs.folder import Run
    from depthscene.runs.repeats import parent_of
    from depthscene.tracking.links import has_id

    run = open_run(reference)
    whole = parent_of(run) or run
    if not (Run.find(reference) or has_id(whole, os.fspath(reference))):
        raise UserError(
            f"{reference} is one seed of {whole.name}, which is deleted only whole. Name the run."
        )
    return run


def _agreed(sizes: dict[str, int]) -> bool:
    from rich.filesize import decimal

    listing = "".join(f"  {folder} ({decimal(size)})\n" for folder, size in sizes.items())
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError(
            f"This would delete:\n{listing}There is no terminal to ask on, so nothing was "
            "deleted. To go ahead, give --yes, or yes=True in Python."
        )
    print(
        f"This deletes, for good:\n{listing}Go ahead? [y/N] ", end="", file=sys.stderr, flush=True
    )
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _delete_run(run: "Run") -> None:
    from depthscene.runs.lock import sole_driver
    from depthscene.tracking.local_artifacts import forget
    from depthscene.trees import delete

    with ExitStack() as lock:
        with suppress(OSError):  # a full disk takes no lock, and is a good reason to clean
            lock.enter_context(sole_driver(run.drivers))
        try:
            forget(run)
        except Exception as error:  # each layer of the database raises its own kinds
            log.warning("MLflow may still list %s, and hold its model: %s", run.name, error)
        run.empty()
    delete(run.folder)
