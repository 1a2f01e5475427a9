"""A run's report: one HTML file that needs nothing else, and runs no script."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from depthscene.config import flatten
from depthscene.contracts import Panel
from depthscene.report import charts, examples
from depthscene.report.pictures import COLOURS, data_address, drawn
from depthscene.results import UNVALIDATED, Evaluation, UnderCondition
from depthscene.runs.conditions import read_conditions
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.runs.repeats import VALIDATION, stored_over_seeds
from depthscene.runs.trials import best_trial, read_trials
from depthscene.storage import Location

if TYPE_CHECKING:
    from depthscene.inference.classifier import Prediction

EXPLANATIONS = "Where the model looked"

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["percent"] = "{:.1%}".format
_templates.filters["brief"] = lambda value: f"{value:.4g}" if isinstance(value, float) else value
_templates.globals |= {"colours": COLOURS, "unvalidated": UNVALIDATED}


@dataclass(frozen=True)
class _Scored:
    """The figures of one set of predictions."""

    title: str
    predictions: Predictions
    evaluation: Evaluation
    calibration: charts.Calibration
    mistakes: list[examples.Mistake]
    conditions: list[charts.ConditionChart]


def write_report(run: Run) -> None:
    record, history, trials = run.record(), run.history(), read_trials(run)
    best = best_trial(trials)
    validation = Predictions.load(run.validation) if record.settings["data"] else None
    if best and not any(entry["phase"] == "validation" for entry in history):
        history = best.history + history
    scored = _all_scored(run, validation)
    _write(
        run.report,
        "report.html",
        title=run.name,
        record=record,
        started=time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(record.started)),
        settings=flatten(record.settings),
        scored=scored,
        seeds={
            n: s for n in (VALIDATION, *run.evaluation_files()) if (s := stored_over_seeds(run, n))
        },
        curves=charts.curves(history),
        last_figures={entry["phase"]: entry["metrics"] for entry in history},
        explanations=validation and examples.explanations(run, validation),
        trials=sorted(trials, key=lambda t: (t.status != "finished", -(t.score or 0), t.number)),
        best=best,
        plots={
            file.name: data_address("png", file.read_bytes())
            for file in _files(run.folder / "plots", ".png")
        },
    )


def write_explanations(
    file: Location, predictions: "Sequence[Prediction]", panels: Iterable[list[Panel]]
) -> None:
    pictures = [list(map(drawn, each)) for each in panels]
    frames = zip(predictions, pictures, strict=True)
    _write(file, "explanations.html", title=EXPLANATIONS, frames=frames)


def is_explanation(page: bytes) -> bool:
    return f"<title>{EXPLANATIONS} · depthscene</title>".encode() in page


def _all_scored(run: Run, validation: Predictions | None) -> list[_Scored]:
    """The run's own test split leads, where it has been scored."""
    scored = [_scored("Validation", validation, [])] if validation else []
    for name, file in run.evaluation_files().items():
        predictions = Predictions.load(file)
        split, _, other_data = name.partition("-")
        source = f" of {Location(predictions.data).name}" if other_data else ""
        title = split.capitalize().replace("Val", "The val split") + source
        scored.append(_scored(title, predictions, read_conditions(run, name)))
    return sorted(scored, key=lambda each: each.title != "Test")


def _scored(
    title: str, predictions: Predictions, conditions: list[list[UnderCondition]]
) -> _Scored:
    return _Scored(
        title,
        predictions,
        predictions.evaluation(),
        charts.calibration(predictions),
        examples.confident_mistakes(predictions),
        list(map(charts.condition_chart, conditions)),
    )


def _files(folder: Location, suffix: str) -> list[Location]:
    return [f for f in folder.children() if f.name.endswith(suffix) and f.name[0] != "."]


def _write(file: Location, template: str, **content: Any) -> None:
    page = _templates.get_template(template).render(content)
    file.write_bytes(page.encode(errors="replace"))
