"""A run's final figures, under the names that MLflow is given."""

import re

from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.runs.repeats import VALIDATION, scores_file, stored_over_seeds
from depthscene.tracking.links import digest

ACCURACIES = ("mean_class_accuracy", "overall_accuracy")


def final_figures(run: Run) -> dict[str, float]:
    figures = {f"seconds.{stage}": time for stage, time in run.record().seconds.items()}
    for name in (VALIDATION, *run.evaluation_files()):
        if seeds := stored_over_seeds(run, name):
            for figure in ACCURACIES:
                key, spread = f"{_metric_name(name)}.{figure}", getattr(seeds, figure)
                figures |= {f"{key}_mean": spread.mean, f"{key}_sd": spread.sd}
    return figures | scores_of(run)


def scores_of(run: Run) -> dict[str, float]:
    """Those of the model in the run's own bundle."""
    figures: dict[str, float] = {}
    for name in (VALIDATION, *run.evaluation_files()):
        if file := scores_file(run, name):
            split, result = _metric_name(name), Predictions.load(file).evaluation(intervals=False)
            figures |= {f"{split}.{key}": getattr(result, key) for key in ("groups", *ACCURACIES)}
            for label, accuracy in result.per_class.items():
                figures[f"{split}.per_class/{_metric_name(label)}"] = accuracy
    return figures


def _metric_name(text: str) -> str:
    """MLflow allows few characters. A digest keeps two altered names apart."""
    safe = re.sub(r"[^\w -]", "_", text)[:100]
    return safe if safe == text else f"{safe}-{digest(text)[:4]}"
