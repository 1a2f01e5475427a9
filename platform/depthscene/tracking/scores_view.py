"""A saved view of MLflow's table of runs that shows their scores, which MLflow hides by default.

MLflow keeps a saved view in a tag of the experiment. It has no call that makes one, so the tag is
written as its UI writes it, and a test opens the result in a browser.
"""

import json
import time
from contextlib import suppress
from typing import Any

KEY = "depthscene-scores"
TAG = f"mlflow.sharedViewState.{KEY}"
COLUMNS = [
    "metrics.`validation.mean_class_accuracy`",
    "metrics.`test.mean_class_accuracy`",
    "params.`method.name`",
    "tags.`depthscene.status`",
]


def runs_page(client: Any, experiment_id: str) -> str:
    """The part of its address after `#/`. A view that the user has changed is left as it is."""
    from mlflow import MlflowException

    page = f"experiments/{experiment_id}/runs?workflowType=machine_learning"
    with suppress(MlflowException):  # a store that is only for reading still has its runs
        if TAG not in client.get_experiment(experiment_id).tags:
            state = json.dumps({"selectedColumns": COLUMNS})
            view = {"name": "Scores", "createdAt": round(1000 * time.time()), "state": state}
            client.set_experiment_tag(experiment_id, TAG, json.dumps(view))
        page += f"&viewStateShareKey={KEY}"
    return page
