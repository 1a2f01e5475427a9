"""Sends MLflow the metrics and files that it lacks. Doing so twice changes nothing."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyarrow import fs

from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.runs.record import Record
from depthscene.runs.trials import Trial, trial_numbers
from depthscene.settings import flatten
from depthscene.storage import Location
from depthscene.tracking.links import FOLDER_TAG, KEY_TAG, digest, run_key, update_link
from depthscene.tracking.local_artifacts import link_artifact
from depthscene.tracking.remote import RemoteRun
from depthscene.tracking.store import Store

TRIAL_TAG, PARENT_TAG = "depthscene.trial", "mlflow.parentRunId"
ARTIFACTS = ("report.html", "best.yaml", "plots", "bundle")


class Mirror:
    def __init__(self, run: Run, store: Store) -> None:
        self.run, self.store, self.client = run, store, store.client()
        self.experiment_id = store.experiment_id(self.client)
        record = run.record()
        # Found by a tag, since a kill can come between creating a run and noting its id.
        key = run_key(run)
        found = self._search(KEY_TAG, key)
        self.remote = found[0] if found else self._create(run.name, record.started, {KEY_TAG: key})
        update_link(run, store, run_id=self.remote.id)
        children = self._search(PARENT_TAG, self.remote.id) if found else []
        self.children = {int(child.tags.get(TRIAL_TAG, -1)): child for child in children}
        self.settled_trials: set[int] = set()

    def send(self) -> None:
        record = self.run.record()
        status, settings = record.status, flatten(record.settings)
        del settings["name"]
        if status == "killed":  # there may be only a moment left
            self.remote.set_status(status)
        for number in trial_numbers(self.run):
            if number not in self.settled_trials:
                self._send_trial(Trial.load(self.run, number), settings, record)
        if record.kind == "search" and record.best_trial is None:
            undecided = tuple(f"{path}." for path in settings["search.space"] or ())
            settings = {k: v for k, v in settings.items() if not f"{k}.".startswith(undecided)}
        tags = {
            FOLDER_TAG: str(self.run.folder),
            "depthscene.kind": record.kind,
            "depthscene.command": record.command,
            "depthscene.data_fingerprint": record.data_fingerprint,
            "depthscene.best_trial": record.best_trial,
            "depthscene.error": self._error(record.error, self.remote),
            **{f"version.{name}": version for name, version in record.versions.items()},
        }
        figures = {} if status == "running" else self._figures(record)
        self.remote.send(settings, tags, self.run.history(), figures)
        self.remote.set_status(status)
        if status == "finished":
            for name in ARTIFACTS:
                self._send_artifact(self.run.folder / name)

    def _send_trial(self, trial: Trial, settings: dict[str, Any], record: Record) -> None:
        if trial.number not in self.children:
            identity = {PARENT_TAG: self.remote.id, TRIAL_TAG: str(trial.number)}
            name = f"trial-{trial.number}"
            self.children[trial.number] = self._create(name, trial.started, identity)
        child = self.children[trial.number]
        interrupted = trial.status == "running" and record.status != "running"
        status = "killed" if interrupted else trial.status
        tags = {
            "depthscene.kind": "trial",
            "depthscene.status": status,
            "depthscene.data_fingerprint": record.data_fingerprint,
            "depthscene.error": self._error(trial.error, child),
        }
        figures = {} if trial.score is None else {"validation.mean_class_accuracy": trial.score}
        settings = {k: v for k, v in settings.items() if not k.startswith("search.")}
        child.send(settings | flatten(trial.settings), tags, trial.history, figures)
        child.set_status(status, trial.ended)
        if trial.status in ("finished", "pruned"):  # a resume may try a failed one again
            self.settled_trials.add(trial.number)

    def _error(self, error: str | None, remote: RemoteRun) -> str | None:
        """A resumed run's old error is blanked."""
        if error:
            return self.store.without_secrets(error)
        return "" if "depthscene.error" in remote.tags else None

    def _figures(self, record: Record) -> dict[str, float]:
        figures = {f"seconds.{stage}": time for stage, time in record.seconds.items()}
        for name, file in {
            "validation": self.run.validation,
            **self.run.evaluation_files(),
        }.items():
            if not file.exists():
                continue
            split, result = _metric_name(name), Predictions.load(file).evaluation(intervals=False)
            figures[f"{split}.groups"] = result.groups
            figures[f"{split}.mean_class_accuracy"] = result.mean_class_accuracy
            figures[f"{split}.overall_accuracy"] = result.overall_accuracy
            for name, accuracy in result.per_class.items():
                figures[f"{split}.per_class/{_metric_name(name)}"] = accuracy
        return figures

    def _send_artifact(self, artifact: Location) -> None:
        files = artifact.filesystem
        info = files.get_file_info(artifact.path)
        if info.type == fs.FileType.NotFound:
            return
        parts = [info] if info.is_file else files.get_file_info(fs.FileSelector(artifact.path))
        stamp = digest(*sorted((part.base_name, part.size, part.mtime_ns) for part in parts))
        tag = f"depthscene.sent.{artifact.name}"
        if self.remote.tags.get(tag) == stamp:
            return
        if info.is_file:
            with TemporaryDirectory() as scratch:
                (copy := Path(scratch, artifact.name)).write_bytes(artifact.read_bytes())
                self.client.log_artifact(self.remote.id, str(copy))
        elif self.store.is_server or not link_artifact(self.client, self.remote.id, artifact):
            with artifact.as_local_folder() as folder:
                self.client.log_artifacts(self.remote.id, str(folder), artifact.name)
        self.remote.send({}, {tag: stamp}, [], {})

    def _create(self, name: str, started: float, tags: dict[str, str]) -> RemoteRun:
        created = self.client.create_run(self.experiment_id, round(started * 1000), tags, name)
        return RemoteRun(self.client, created)

    def _search(self, tag: str, value: str) -> list[RemoteRun]:
        found, token = [], None
        while True:
            condition = f"tags.`{tag}` = '{value}'"
            page = self.client.search_runs([self.experiment_id], condition, page_token=token)
            found += [RemoteRun(self.client, each) for each in page]
            if not (token := page.token):
                return found


def _metric_name(text: str) -> str:
    """MLflow allows few characters. A digest keeps two altered names apart."""
    safe = re.sub(r"[^\w -]", "_", text)[:100]
    return safe if safe == text else f"{safe}-{digest(text)[:4]}"
