"""A run's report: one HTML file that needs nothing else, and runs no script."""

import shlex
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from depthscene.config import flatten
from depthscene.contracts import Panel
from depthscene.report import charts, examples
from depthscene.report.effects import FEWEST_TRIALS
from depthscene.report.pictures import COLOURS, HHA_KEY, drawn
from depthscene.report.repeating import repeating_commands
from depthscene.report.search_findings import findings_of
from depthscene.report.search_plots import search_plots
from depthscene.results import UNVALIDATED, Evaluation, UnderCondition
from depthscene.runs.conditions import read_conditions
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.runs.repeats import VALIDATION, stored_over_seeds
from depthscene.runs.trials import best_trial, read_trials
from depthscene.search.space import Space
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
_templates.filters["quoted"] = shlex.quote
_templates.filters["brief"] = lambda value: f"{value:.4g}" if isinstance(value, float) else value
_templates.globals |= {"colours": COLOURS, "unvalidated": UNVALIDATED, "hha_key": HHA_KEY}
_templates.globals |= {"fewest_trials": FEWEST_TRIALS}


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
    evaluations = {name: Predictions.load(file) for name, file in run.evaluation_files().items()}
    search = best and findings_of(run.experiment(), trials, best)
    write_page(
        run.report,
        "report.html",
        title=run.name,
        record=record,
        started=time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(record.started)),
        settings=flatten(record.settings),
        scored=_all_scored(run, validation, evaluations),
        commands=repeating_commands(run, evaluations),
        seeds={
            n: s for n in (VALIDATION, *run.evaluation_files()) if (s := stored_over_seeds(run, n))
        },
        curves=charts.curves(history),
        last_figures={entry["phase"]: entry["metrics"] for entry in history},
        explanations=validation and examples.explanations(run, validation),
        search=search,
        plots=search and search_plots(run, Space.of(run.experiment()), search),
    )


def write_explanations(
    file: Location,
    bundle: Location,
    predictions: "Sequence[Prediction]",
    panels: Iterable[list[Panel]],
) -> None:
    pictures = [list(map(drawn, each)) for each in panels]
    frames = list(zip(predictions, pictures, strict=True))
    model = (Run.holding(bundle) or bundle).name
    write_page(file, "explanations.html", title=EXPLANATIONS, model=model, frames=frames)


def is_explanation(page: bytes) -> bool:
    return f"<title>{EXPLANATIONS} · depthscene</title>".encode() in page


def _all_scored(
    run: Run, validation: Predictions | None, evaluations: dict[str, Predictions]
) -> list[_Scored]:
    """The run's own test split leads, where it has been scored."""
    scored = [_scored("Validation", validation, [])] if validation else []
    for name, predictions in evaluations.items():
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


def write_page(file: Location, template: str, **content: Any) -> None:
    page = _templates.get_template(template).render(content)
    file.write_bytes(page.encode(errors="replace"))
