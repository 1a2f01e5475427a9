"""How a comparison is printed."""

import json
from typing import TYPE_CHECKING, Any

from depthscene.cli.output import print_table

if TYPE_CHECKING:
    from depthscene.runs.comparison import Comparison


def print_comparison(result: "Comparison") -> None:
    tags = [f"#{place + 1}" for place in range(len(result.runs))]
    for tag, run in zip(tags, result.runs, strict=True):
        seeds = f", the mean of {len(run.over_seeds.seeds)} seeds" if run.over_seeds else ""
        print(f"{tag}  {run.run}  ({run.count} frames in {run.groups} groups{seeds})")
    if result.settings:
        rows = ([path, *map(_typed, values)] for path, values in result.settings.items())
        print_table(["setting", *tags], rows)
    else:
        print("\nTheir settings are the same.\n")

    repeated = {tag: r.over_seeds for tag, r in zip(tags, result.runs, strict=True) if r.over_seeds}
    sources = "intervals over groups and seeds" if repeated else "bootstrap intervals over groups"
    print(f"Accuracy % on {result.split}, with 95% {sources}:")
    changes = [f"{tag} - #1" for tag in tags[1:]]
    signs = [""] * len(tags) + ["+"] * len(changes)
    figures: list[Any] = [*result.runs, *result.differences]
    lines = list(zip([*tags, *changes], figures, signs, strict=True))
    print_table(
        ["", "mean-class", "overall"],
        (
            [
                label,
                _percent(each.mean_class_accuracy, sign, each.mean_class_interval),
                _percent(each.overall_accuracy, sign, each.overall_interval),
            ]
            for label, each, sign in lines
        ),
    )
    if repeated:
        print("Mean and standard deviation over seeds:")
        spreads = ([t, s.mean_class_accuracy, s.overall_accuracy] for t, s in repeated.items())
        print_table(["", "mean-class", "overall"], spreads)
    classes = dict.fromkeys(name for run in result.runs for name in run.per_class)
    print_table(
        ["class", *tags, *changes],
        (
            [name, *(_percent(each.per_class.get(name), sign) for _, each, sign in lines)]
            for name in classes
        ),
    )
    for note in result.notes:
        print(f"Note: {note}")


def _typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _percent(share: float | None, sign: str, interval: tuple[float, float] | None = None) -> str:
    if share is None:
        return "-"
    ends = " ({} to {})".format(*(_percent(end, sign) for end in interval)) if interval else ""
    return f"{100 * share:{sign}.1f}{ends}"
