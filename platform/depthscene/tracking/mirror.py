"""Sends MLflow the metrics and files that it lacks. Doing so twice changes nothing."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyarrow import fs

from depthscene.runs.folder import RECORD, Run
from depthscene.runs.record import Record
from depthscene.runs.repeats import is_finished, parent_of, runs_by_seed
from depthscene.runs.trials import Trial, trial_numbers
from depthscene.settings import flatten
from depthscene.storage import Location
from depthscene.tracking.figures import final_figures, scores_of
from depthscene.tracking.links import (
    FOLDER_TAG,
    KEY_TAG,
    PARENT_TAG,
    SEED_TAG,
    digest,
    run_key,
    update_link,
)
from depthscene.tracking.local_artifacts import link_artifact
from depthscene.tracking.remote import RemoteRun
from depthscene.tracking.store import Store

TRIAL_TAG = "depthscene.trial"
ARTIFACTS = ("report.html", "best.yaml", "plots", "bundle")


class Mirror:
    def __init__(self, run: Run, store: Store) -> None:
        run = parent_of(run) or run
        self.run, self.store, self.client = run, store, store.client()
        self.experiment_id = store.experiment_id(self.client)
        record = run.record()
        # Found by a tag, since a kill can come between creating a run and noting its id.
        key = run_key(run)
        found = self._search(KEY_TAG, key)
        self.remote = found[0] if found else self._create(run.name, record.started, {KEY_TAG: key})
        update_link(run, store, run_id=self.remote.id)
        children = self._search(PARENT_TAG, self.remote.id) if found else []
        self.children = {
            (tag, int(child.tags[tag])): child
            for child in children
            for tag in (TRIAL_TAG, SEED_TAG)
            if tag in child.tags
        }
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
        elif len(seeds := runs_by_seed(self.run)) > 1:
            for seed, repeat in seeds.items():
                self._send_repeat(seed, repeat, settings, record)
        tags = {
            FOLDER_TAG: str(self.run.folder),
            "depthscene.kind": record.kind,
            "depthscene.command": record.command,
            "depthscene.data_fingerprint": record.data_fingerprint,
            "depthscene.best_trial": record.best_trial,
            "depthscene.error": self._error(record.error, self.remote),
            **{f"version.{name}": version for name, version in record.versions.items()},
        }
        figures = {} if status == "running" else final_figures(self.run)
        self.remote.send(settings, tags, self.run.history(), figures)
        self.remote.set_status(status)
        if status == "finished":
            for name in ARTIFACTS:
                self._send_artifact(self.run.folder / name)

    def _send_trial(self, trial: Trial, settings: dict[str, Any], record: Record) -> None:
        child = self._child(TRIAL_TAG, trial.number, trial.started)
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

    def _send_repeat(self, seed: int, run: Run, settings: dict[str, Any], whole: Record) -> None:
        if not (run.folder / RECORD).exists():
            return
        if (SEED_TAG, seed) not in self.children and run != self.run:
            update_link(run, self.store, run_id=self._child(SEED_TAG, seed, whole.started).id)
        child = self._child(SEED_TAG, seed, whole.started)
        status = "finished" if is_finished(run) else whole.status
        tags = {
            FOLDER_TAG: str(run.folder),
            "depthscene.kind": "repeat",
            "depthscene.data_fingerprint": whole.data_fingerprint,
        }
        figures = {} if whole.status == "running" else scores_of(run)
        child.send(settings | {"seed": seed, "repeats": 1}, tags, run.history(), figures)
        child.set_status(status)

    def _child(self, tag: str, number: int, started: float) -> RemoteRun:
        if (tag, number) not in self.children:
            name = f"{tag.rpartition('.')[2]}-{number}"
            identity = {PARENT_TAG: self.remote.id, tag: str(number)}
            self.children[tag, number] = self._create(name, started, identity)
        return self.children[tag, number]

    def _error(self, error: str | None, remote: RemoteRun) -> str | None:
        """A resumed run's old error is blanked."""
        if error:
            return self.store.without_secrets(error)
        return "" if "depthscene.error" in remote.tags else None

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
