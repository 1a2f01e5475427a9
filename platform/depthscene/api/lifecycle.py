"""What every run goes through, be it a training or a search: opening, supervising and closing."""

import logging
import os
import shlex
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import yaml

from depthscene.errors import RunError, UserError, suggestion
from depthscene.results import UNVALIDATED, Repeat, Training
from depthscene.runs.folder import Run
from depthscene.runs.lock import sole_driver
from depthscene.runs.record import Kind
from depthscene.s3 import attempts
from depthscene.storage import home

Reference = str | os.PathLike[str]

log = logging.getLogger(__name__)


def open_run(reference: Reference) -> Run:
    """A run by its folder, its name or its MLflow run id."""
    if run := Run.find(reference):
        return run
    text = os.fspath(reference)
    if len(text) == 32 and text.isalnum():
        from depthscene.tracking import find_run

        if run := find_run(text):
            return run
    names = [folder.name for folder in (home() / "runs").children()]
    raise UserError(f"No run has the folder, name or MLflow id {text!r}. {suggestion(text, names)}")


def overrides_of(data: Reference | None, settings: Mapping[str, Any] | None) -> dict[str, Any]:
    """A verb's `data` and `settings` arguments, by dotted path."""
    from depthscene.config import flatten
    from depthscene.config.loading import plain

    return flatten(plain({**({"data": data} if data else {}), **(settings or {})}))


def command_line(kind: Kind, recipe: Reference | Mapping, settings: Mapping[str, Any]) -> str:
    """The command that repeats a run."""
    from depthscene.config.loading import recipe_text

    words = ["depthscene", "train" if kind == "train" else "tune", recipe_text(recipe)]
    for path, value in settings.items():
        if not isinstance(value, str):
            value = yaml.safe_dump([value], default_flow_style=True, width=10_000).strip()[1:-1]
        if path != "name":
            words.append(f"{path}={value}")
    return shlex.join(words)


def supervise(run: Run, complete: Callable[[], object]) -> None:
    """Keeps the run's status true and MLflow in step with it, and writes the report at the end.

    `complete` goes on from whatever is saved, so after an outage of S3 it is called again.
    """
    from depthscene.tracking import mirrored

    max_failures = run.record().settings["scaling"]["max_failures"]

    with sole_driver(run.drivers), _terminating_as_interrupt():
        run.folder.remove_partials()
        run.update(status="running", error=None)
        with mirrored(run):
            try:
                for attempt in attempts(max_failures, "Going on from what was saved"):
                    with attempt:
                        complete()
                        _finish(run)
            except KeyboardInterrupt:
                run.update(status="killed")
                log.warning("Stopped. To go on: depthscene resume %s", shlex.quote(str(run.folder)))
                raise
            except OSError as error:
                with suppress(OSError):  # a full disk may not take even this
                    run.update(status="failed", error=str(error))
                raise RunError(
                    f"{error}\nWhat was saved before this is whole. Once the storage is fixed, "
                    f"go on with: depthscene resume {shlex.quote(str(run.folder))}"
                ) from error
            except Exception as error:
                with suppress(OSError):
                    run.update(status="failed", error=str(error))
                raise


def _finish(run: Run) -> None:
    with run.timing("report"):
        from depthscene.report.page import write_report

        write_report(run)
    run.update(status="finished")


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """`ray job stop` and Kubernetes send SIGTERM, to a user's own script as to the command."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def training_result(run: Run) -> Training:
    from depthscene.runs.predictions import Predictions
    from depthscene.runs.repeats import VALIDATION, finished_by_seed, stored_over_seeds
    from depthscene.tracking import run_id

    record, repeats = run.record(), []
    for seed, each in finished_by_seed(run).items():
        scored = Predictions.load(each.validation).evaluation() if record.settings["data"] else None
        repeats.append(Repeat(seed, str(each.folder), scored))
    if validation := repeats[0].validation:
        validation = replace(validation, over_seeds=stored_over_seeds(run, VALIDATION))
    for notice in validation.notices if validation else [UNVALIDATED]:
        log.warning(notice)
    return Training(str(run.folder), run_id(run), validation, record.seconds, repeats=repeats)
