"""Plots of a search: each trial's curve, and the score against each setting."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from depthscene.config.search import Dimension, Range
from depthscene.report.charts import BLUE, DPI, GREY, ORANGE, WIDTH, png, shortened
from depthscene.report.pictures import data_address
from depthscene.report.search_findings import Findings
from depthscene.runs.folder import Run
from depthscene.search.space import Space

SCORE = "validation mean-class accuracy"
CURVES = "curves"
LONGEST_LABEL = 20


def search_plots(run: Run, space: Space, findings: Findings) -> dict[str, str]:
    """By CURVES or a setting's path. They are drawn once, and kept in plots/ for MLflow too."""

    def kept(name: str, draw: Callable[[], Figure]) -> str:
        if not (file := run.folder / "plots" / f"{name}.png").exists():
            file.write_bytes(png(draw(), DPI))
        return data_address("png", file.read_bytes())

    plots = {}
    if any(len(trial.history) > 1 for trial in findings.trials):  # one round makes no curve
        plots[CURVES] = kept(CURVES, partial(_curves, findings))
    for place, (path, dimension) in enumerate(space.dimensions.items(), 1):
        plots[path] = kept(f"setting-{place}", partial(_against, path, dimension, findings))
    return plots


def _curves(findings: Findings) -> Figure:
    figure, (axes,) = _panels(1, 0.5)
    others = [trial for trial in findings.trials if trial is not findings.best]
    kinds = [
        ("pruned", GREY, "x", [trial for trial in others if trial.status == "pruned"]),
        ("finished", BLUE, "o", [trial for trial in others if trial.status == "finished"]),
        ("the winner", ORANGE, "*", [findings.best]),
    ]
    for label, colour, marker, trials in kinds:
        if lines := [list(enumerate(trial.curve, 1)) for trial in trials]:
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=1.2))
            _mark(axes, [line[-1] for line in lines], colour, marker, label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set_title("Each trial as it trained", size="medium")
    axes.set_xlabel("round")
    _legend(figure, axes)
    return figure


def _against(path: str, dimension: Dimension, findings: Findings) -> Figure:
    """A panel for each stage, so that a pruned trial's score never stands beside a final one."""
    slanted = isinstance(dimension, list) and len("".join(map(str, dimension))) > LONGEST_LABEL
    figure, panels = _panels(len(findings.stages), 1.3 if slanted else 0.5)
    place = _lay_out(panels[-1], dimension, slanted)
    for axes, stage in zip(panels, findings.stages, strict=True):
        points = {trial.number: (place(trial.settings[path]), y) for trial, y in stage.scores}
        winner = points.pop(findings.best.number)
        _mark(axes, list(points.values()), BLUE, "o", "a trial")
        _mark(axes, [winner], ORANGE, "*", "the winner")
        axes.set_title(stage.title, size="medium")
    panels[-1].set_xlabel(path, parse_math=False)
    _legend(figure, panels[-1])
    return figure


def _panels(count: int, below: float) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, in inches, since an automatic layout would draw everything twice."""
    figure = Figure((WIDTH, height := 2.4 + 0.7 * count + below))
    spacing = {"left": 0.21, "right": 0.95, "bottom": below / height, "top": 1 - 0.6 / height}
    spacing["hspace"] = 0.3
    panels = figure.subplots(count, sharex=True, squeeze=False, gridspec_kw=spacing)[:, 0]
    for axes in panels:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(
            lambda share, _: f"{100 * share:.4g}%" if 0 <= share <= 1 else ""
        )
        axes.grid(axis="y", alpha=0.3)
        axes.margins(0.08, 0.12)
    figure.supylabel(SCORE, x=0.005, fontsize="medium")
    return figure, list(panels)


def _legend(figure: Figure, axes: Axes) -> None:
    style: dict[str, Any] = {"handletextpad": 0.1, "columnspacing": 1, "fontsize": "small"}
    marks, labels = axes.get_legend_handles_labels()
    figure.legend(marks, labels, loc="upper right", ncols=3, frameon=False, **style)


def _lay_out(axes: Axes, dimension: Dimension, slanted: bool) -> Callable[[Any], float]:
    """Gives a value's place on the x axis. Choices are evenly spaced."""
    if isinstance(dimension, Range):
        if dimension.log:
            axes.set_xscale("log")
            ticks = [dimension.low, math.sqrt(dimension.low * dimension.high), dimension.high]
            axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            axes.xaxis.set_minor_locator(NullLocator())
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=isinstance(dimension.low, int)))
        axes.update_datalim([(dimension.low, 0), (dimension.high, 0)], updatey=False)
        return float
    labels = [shortened(str(choice), LONGEST_LABEL) for choice in dimension]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "size": "small"} if slanted else {}
    axes.set_xticks(range(len(labels)), labels, parse_math=False, **slant)
    axes.set_xlim(-0.4, len(labels) - 0.6)
    return dimension.index


def _mark(axes: Axes, points: list[Any], colour: str, marker: str, label: str) -> None:
    x, y = [x for x, _ in points], [y for _, y in points]
    axes.scatter(x, y, 130 if marker == "*" else 22, colour, marker=marker, label=label, zorder=3)
