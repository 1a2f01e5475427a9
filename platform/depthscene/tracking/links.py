"""A run's mlflow.json: its id in each store that mirrors it, and whether that store lags behind."""

import hashlib
from pathlib import Path
from typing import Any

from depthscene.errors import UserError
from depthscene.runs.folder import Run
from depthscene.runs.repeats import runs_by_seed
from depthscene.storage import home, read_versioned
from depthscene.tracking.store import SQLITE, Store

FORMAT_VERSION = 1
FILE = "mlflow.json"
FOLDER_TAG, KEY_TAG = "depthscene.folder", "depthscene.key"
PARENT_TAG, SEED_TAG = "mlflow.parentRunId", "depthscene.seed"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def run_key(run: Run) -> str:
    """Tells this run from a later one that was given the same name."""
    return digest(run.name, run.record().started)


def read_link(run: Run, store: Store) -> dict[str, Any]:
    links = _links(run)
    if str(store) not in links and store.is_at_home and any(map(_is_moved_database, links)):
        return {"behind": True}
    return links.get(str(store), {})


def update_link(run: Run, store: Store, **fields: Any) -> None:
    links = _links(run)
    links[str(store)] = links.get(str(store), {}) | fields
    (run.folder / FILE).write_json({"format_version": FORMAT_VERSION, "stores": links})


def run_id(run: Run) -> str | None:
    """None until the configured store has been reached."""
    return read_link(run, Store.configured()).get("run_id")


def has_id(run: Run, mlflow_run_id: str) -> bool:
    return any(link.get("run_id") == mlflow_run_id for link in _links(run).values())


def find_run(mlflow_run_id: str) -> Run | None:
    """Looks under the home first, which needs no server."""
    runs = map(Run, (home() / "runs").children())
    if len(holders := [run for run in runs if has_id(run, mlflow_run_id)]) == 1:
        return holders[0]  # a copy of its folder holds its id too, and then MLflow tells them apart
    store = Store.configured()
    try:
        tags = store.client().get_run(mlflow_run_id).data.tags
    except Exception as error:
        if getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise UserError(
            f"Could not ask MLflow at {store} for the run {mlflow_run_id}: "
            f"{store.without_secrets(str(error))}\nName the run by its folder instead."
        ) from None
    if SEED_TAG in tags:
        whole = find_run(tags[PARENT_TAG])
        return whole and runs_by_seed(whole).get(int(tags[SEED_TAG]))
    if parent := tags.get(PARENT_TAG):
        raise UserError(
            f"{mlflow_run_id} is one trial of a search, which keeps only its best model. "
            f"Name the search instead: {parent}"
        )
    if FOLDER_TAG not in tags:
        return None
    if (found := Run.find(tags[FOLDER_TAG])) and run_key(found) == tags.get(KEY_TAG):
        return found
    raise UserError(
        f"The MLflow run {mlflow_run_id} was kept at {tags[FOLDER_TAG]}, which "
        f"{'now holds another run' if found else 'is gone'}. Its model is still among its MLflow "
        "artifacts: download `bundle`, and name that folder."
    )


def _is_moved_database(uri: str) -> bool:
    return uri.startswith(SQLITE) and not Path(uri.removeprefix(SQLITE)).exists()


def _links(run: Run) -> dict[str, dict[str, Any]]:
    try:
        return dict(read_versioned(run.folder / FILE, "MLflow link", FORMAT_VERSION)["stores"])
    except (UserError, NotADirectoryError):  # the next mirror finds its run again, by a tag
        return {}
