"""MLflow's artifacts where they lie on this machine, and its record of a run that is deleted."""

import os
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from depthscene.runs.folder import Run
from depthscene.storage import Location, home
from depthscene.tracking.database import ARTIFACTS, SQLITE
from depthscene.tracking.links import FOLDER_TAG, KEY_TAG, PARENT_TAG, run_key
from depthscene.tracking.store import Store
from depthscene.trees import delete, resolved


def link_artifact(client: Any, run_id: str, artifact: Location) -> bool:
    """Show a folder among a run's artifacts through hard links, which take no room.

    False where it has to be uploaded. MLflow refuses to serve through a symbolic link.
    """
    address = urlparse(client.get_run(run_id).info.artifact_uri)
    if not (artifact.is_local and address.scheme == "file"):
        return False
    target = Location(unquote(address.path)) / artifact.name
    delete(target)
    try:
        shutil.copytree(artifact.path, target.path, copy_function=os.link)
    except OSError:  # another disk, or one with no hard links
        delete(target)
        return False
    return True


def forget(run: Run) -> None:
    """Delete a run from the home's own store, with the artifacts that were sent there.

    MLflow keeps its settings and figures under "Deleted". No other store is touched.
    """
    folder = Path(resolved(home()).path)
    database = folder / "mlflow.db"
    if not (home().is_local and database.is_file()) or database.is_symlink():
        return
    Store.configured()  # it quietens MLflow
    client = Store(f"{SQLITE}{home().path}/{database.name}", Path(home().path), "").client()
    from mlflow.entities import ViewType

    from depthscene.tracking.mirror import ARTIFACTS as SENT

    experiments = [each.experiment_id for each in client.search_experiments(ViewType.ALL)]

    def forget_tagged(tag: str, value: str) -> None:
        condition = f"tags.`{tag}` = '{value}'"
        for found in client.search_runs(experiments, condition, ViewType.ALL, 50_000):
            forget_tagged(PARENT_TAG, number := found.info.run_id)
            artifacts = Location(str(folder / ARTIFACTS / number / "artifacts"))
            for name in SENT if resolved(artifacts) == artifacts else ():
                delete(artifacts / name)
            if found.info.lifecycle_stage == "active":
                if FOLDER_TAG in found.data.tags:  # its id now opens nothing
                    client.delete_tag(number, FOLDER_TAG)
                client.delete_run(number)

    # By its key and not its id, which a copy of the run's folder would share.
    forget_tagged(KEY_TAG, run_key(run))
