"""Each class's gain or loss against the first run, as in the DMP paper's Fig. 6."""

from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from depthscene.numerics.intervals import FEWEST_GROUPS
from depthscene.outputs import png_mark
from depthscene.report.charts import BLUE, DPI, ORANGE, png, shortened
from depthscene.runs.comparison import Comparison, Difference

KIND = "comparison plot"
MOST_LABELS = 100
KEY = (
    "Lines are 95% intervals: where one crosses 0, the difference may be chance. A pale bar has "
    f"none, since that takes {FEWEST_GROUPS} groups (rooms) that both runs scored."
)


def per_class_differences(comparison: Comparison) -> bytes:
    """A PNG with one panel for each run after the first."""
    first, differences = comparison.runs[0], comparison.differences
    height = 1.3 + 0.22 * min(len(first.per_class), MOST_LABELS)
    figure = Figure((5, 0.6 + height * len(differences)), layout="constrained")
    panels = figure.subplots(len(differences), sharex=True, squeeze=False).ravel()
    for axes, difference in zip(panels, differences, strict=True):
        _draw(axes, difference)
        title = f"{shortened(difference.run, 34)}\nminus {shortened(first.run, 28)}"
        axes.set_title(title, size="medium", parse_math=False)
    panels[-1].set_xlabel(f"points of accuracy, on {comparison.split}", parse_math=False)
    figure.supxlabel(fill(KEY, 66), size="small")
    return png(figure, DPI, metadata=png_mark(KIND))


def _draw(axes: Axes, difference: Difference) -> None:
    rows = [("mean of the classes", difference.mean_class_accuracy, difference.mean_class_interval)]
    letters = get_font(findfont(FontProperties())).get_charmap()
    for number, (name, change) in enumerate(difference.per_class.items(), 1):
        # A name that the font lacks would be drawn as boxes.
        label = shortened(name, 22) if set(map(ord, name)) <= letters.keys() else f"class {number}"
        rows.append((label, change, difference.per_class_intervals.get(name)))
    colours = [(BLUE if change >= 0 else ORANGE, 0.9 if ends else 0.3) for _, change, ends in rows]
    axes.barh(range(len(rows)), [100 * change for _, change, _ in rows], color=colours)
    for place, (_, _, ends) in enumerate(rows):
        if ends:
            axes.plot([100 * end for end in ends], [place] * 2, "|-", color="black", linewidth=1)
    names = [name for name, _, _ in rows[: 1 if len(difference.per_class) > MOST_LABELS else None]]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.get_yticklabels()[0].set_fontweight("bold")
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.grid(axis="x", alpha=0.3)
