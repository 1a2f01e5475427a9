"""One MLflow run, which is sent only what it lacks."""

import json
import time
from collections.abc import Mapping
from typing import Any

from mlflow.entities import Metric, Param, RunTag

STATUSES = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "pruned": "FINISHED",
    "failed": "FAILED",
    "killed": "KILLED",
}
STATUS_TAG = "depthscene.status"
# MLflow's limits for one request
MOST_METRICS, MOST_PARAMETERS_AND_TAGS, LONGEST_VALUE = 900, 50, 6000


class RemoteRun:
    """What has been sent is read back from MLflow, so a kill at any moment repeats nothing."""

    def __init__(self, client: Any, found: Any) -> None:
        self.client, self.id, self.status = client, found.info.run_id, found.info.status
        self.parameters, self.tags = dict(found.data.params), dict(found.data.tags)
        self.figures = dict(found.data.metrics)
        self.last_step = {key: metric.step for key, metric in _latest_metrics(found).items()}

    def send(
        self,
        settings: Mapping[str, Any],
        tags: Mapping[str, Any],
        history: list[dict[str, Any]],
        figures: Mapping[str, float],
    ) -> None:
        """A parameter keeps its first value, as MLflow demands, and so does a round done twice."""
        parameters = {k: _text(v) for k, v in settings.items() if k not in self.parameters}
        tags = {k: _text(v) for k, v in tags.items() if v is not None}
        tags = {k: v for k, v in tags.items() if self.tags.get(k) != v}
        figures = {k: v for k, v in figures.items() if self.figures.get(k) != v}
        points = [point for point in _points(history) if self._is_new(point)]
        now = round(time.time() * 1000)
        metrics = points + [Metric(key, value, now, 0) for key, value in figures.items()]
        batches = (
            (metrics, MOST_METRICS),
            ([Param(*item) for item in parameters.items()], MOST_PARAMETERS_AND_TAGS),
            ([RunTag(*item) for item in tags.items()], MOST_PARAMETERS_AND_TAGS),
        )
        for place in range(max(-(-len(items) // size) for items, size in batches)):
            parts = (items[place * size : (place + 1) * size] for items, size in batches)
            self.client.log_batch(self.id, *parts, synchronous=True)
        self.parameters |= parameters
        self.tags |= tags
        self.figures |= figures
        self.last_step |= {point.key: point.step for point in points}

    def set_status(self, status: str, ended: float | None = None) -> None:
        """MLflow has no status for a pruned trial, so a tag carries ours."""
        self.send({}, {STATUS_TAG: status}, [], {})
        if (theirs := STATUSES[status]) == self.status:
            return
        if status == "running":
            self.client.update_run(self.id, theirs)
        else:
            self.client.set_terminated(self.id, theirs, round((ended or time.time()) * 1000))
        self.status = theirs

    def _is_new(self, point: Metric) -> bool:
        return bool(point.step > self.last_step.get(point.key, 0))


def _latest_metrics(found: Any) -> dict[str, Any]:
    return {metric.key: metric for metric in found.data.to_proto().metrics}


def _points(history: list[dict[str, Any]]) -> list[Metric]:
    return [
        Metric(
            name if entry["phase"] == "validation" else f"{entry['phase']}.{name}",
            value,
            round(entry["time"] * 1000),
            entry["round"],
        )
        for entry in history
        for name, value in entry["metrics"].items()
    ]


def _text(value: Any) -> str:
    """As it would be typed on the command line."""
    return (value if isinstance(value, str) else json.dumps(value))[:LONGEST_VALUE]
