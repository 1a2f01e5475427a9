"""A run's report: one HTML file that needs nothing else."""

from html import escape

from depthscene.engine.predictions import Predictions
from depthscene.engine.runs import Run


def write_report(run: Run) -> None:
    accuracy = Predictions.load(run.validation).evaluation().mean_class_accuracy
    page = f"<!doctype html><h1>{escape(run.name)}</h1><p>Validation: {accuracy:.1%} mean-class</p>"
    run.report.write_bytes(page.encode())
