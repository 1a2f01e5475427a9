"""What every plot shares, and the report's charts."""

import io
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from depthscene.report.pictures import data_address
from depthscene.results import UnderCondition
from depthscene.runs.predictions import Predictions

BLUE, GREY, ORANGE = "#2563eb", "#9ca3af", "#ea580c"
WIDTH, DPI = 3.6, 160
"""At this width in inches, a chart's text can be read on a phone."""
CALIBRATION_BINS = 10
LINES = {"validation": "without the validation groups", "refit": "refit, on all of train"}
CONDITION_TITLES = {
    "light": ("In dim light, with sensor noise", "share of the light"),
    "blur": ("With a blurred colour image", "blur, as a share of the longer side"),
    "holes": ("With holes in the depth", "share of the depth that is missing"),
}


@dataclass(frozen=True)
class Calibration:
    points: list[tuple[float, float]]
    """Mean confidence and accuracy, in each bin of confidence that has frames."""
    error: float
    """The expected calibration error: the mean gap between confidence and accuracy."""
    picture: str


@dataclass(frozen=True)
class ConditionChart:
    title: str
    picture: str


def png(figure: Figure, dpi: int, **options: Any) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=dpi, **options)
    return buffer.getvalue()


def shortened(text: str, most: int) -> str:
    """Both ends are kept, since names may differ at either."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


def curves(history: list[dict[str, Any]]) -> dict[str, str]:
    """By title. Accuracies share a chart, and any other figure has its own."""
    charts: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for entry in history:
        for name, value in entry["metrics"].items():
            words, refit = name.replace("_", " "), entry["phase"] == "refit"
            if words.endswith(" accuracy") and not refit:
                title, line = "Validation accuracy", words.removesuffix(" accuracy")
            else:
                title, line = f"Training {words}", LINES[entry["phase"]]
            charts[title][line].append((entry["round"], value))
    pictures = {}
    for title, lines in sorted(charts.items(), reverse=True):
        if max(map(len, lines.values())) > 1:  # one round makes no curve
            figure, axes = _chart(2.7, "round", percent=title.endswith("accuracy"))
            for (line, points), colour in zip(lines.items(), [BLUE, ORANGE, GREY], strict=False):
                axes.plot(*np.transpose(points), color=colour, label=line)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.legend(frameon=False, fontsize="small")
            pictures[title] = _picture(figure)
    return pictures


def calibration(predictions: Predictions) -> Calibration:
    confidence = predictions.probabilities.max(1)
    right = predictions.predicted == predictions.labels
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    members = [bins == filled for filled in np.unique(bins)]
    points = [(float(confidence[m].mean()), float(right[m].mean())) for m in members]
    (x, y), shares = np.transpose(points), np.mean(members, axis=1)
    figure, axes = _chart(3.3, "confidence", percent=True)
    axes.plot([0, 1], [0, 1], "--", color=GREY)
    axes.plot(x, y, color=BLUE)
    axes.scatter(x, y, 10 + 300 * shares, color=BLUE, clip_on=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return Calibration(points, float(shares @ abs(x - y)), _picture(figure))


def condition_chart(levels: list[UnderCondition]) -> ConditionChart:
    title, x_title = CONDITION_TITLES[levels[0].kind]
    figure, axes = _chart(3.3, x_title, percent=True)
    names = [each.level for each in levels]
    shares = [each.mean_class_accuracy for each in levels]
    axes.plot(names, shares, "o-", color=BLUE, label="the model", clip_on=False)
    for sensor, colour in zip(levels[0].by_sensor, [ORANGE, GREY], strict=False):
        label = f"{sensor.replace('rgb', 'colour')} alone"
        axes.plot(names, [e.by_sensor[sensor] for e in levels], "--", color=colour, label=label)
    axes.set_ylim(0, 1)
    axes.legend(frameon=False)
    return ConditionChart(title, _picture(figure))


def _picture(figure: Figure) -> str:
    return data_address("png", png(figure, DPI))


def _chart(height: float, x_title: str, *, percent: bool) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, height))
    axes = figure.add_axes((0.6 / WIDTH, 0.5 / height, 1 - 0.85 / WIDTH, 1 - 0.65 / height))
    axes.set_xlabel(x_title)
    axes.grid(axis="y", alpha=0.3)
    if percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure, axes
