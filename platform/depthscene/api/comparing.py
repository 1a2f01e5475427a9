"""Compare runs."""

import os
from typing import TYPE_CHECKING

from depthscene.errors import UserError

if TYPE_CHECKING:
    from depthscene.runs.comparison import Comparison


def compare(
    *runs: str | os.PathLike[str],
    split: str | None = None,
    plot: str | os.PathLike[str] | None = None,
) -> "Comparison":
    """Compare runs with the first: settings, accuracy and per-class differences.

    Parameters
    ----------
    runs
        Two or more runs, each by folder, name or MLflow run id.
    split
        validation, or a split of the data. Unset: test if every run was evaluated there, or if
        one has no validation score of its own.
    plot
        A PNG file for the per-class differences.
    """
    if len(runs) < 2:
        raise UserError("compare needs two runs or more: depthscene compare RUN RUN ...")
    if plot and not os.fspath(plot).lower().endswith(".png"):
        raise UserError(f"--plot is {os.fspath(plot)}. Name a file that ends in .png.")
    from depthscene.api.evaluation import evaluate
    from depthscene.api.lifecycle import open_run
    from depthscene.data.splits import SPLIT_NAMES
    from depthscene.runs.comparison import compare_runs
    from depthscene.runs.predictions import Predictions
    from depthscene.runs.repeats import VALIDATION, finished_by_seed, scores_file
    from depthscene.runs.seen_frames import validates_another_model
    from depthscene.storage import Location
    from depthscene.tracking import catch_up

    if plot:
        from depthscene.outputs import check_png_replaceable
        from depthscene.report.comparison_plot import KIND, per_class_differences

        check_png_replaceable(Location.of(plot), KIND)
    opened = [open_run(run) for run in runs]
    if split is None:
        tested = all("test" in run.evaluation_files() for run in opened)
        split = "test" if tested or any(map(validates_another_model, opened)) else VALIDATION
    split = VALIDATION if split.lower() == VALIDATION else SPLIT_NAMES.get(split.lower(), split)
    scored = []
    for run in opened:
        catch_up(run)
        if not run.record().settings["data"]:
            raise UserError(f"{run.name} has no data of its own. Score it with `evaluate --data`.")
        if not run.validation.exists():
            raise UserError(
                f"{run.name} has no results yet: its status is {run.status()}. "
                f"If it has stopped, continue it with: depthscene resume {run.folder}"
            )
        seeds = finished_by_seed(run).values()
        if split != VALIDATION and not all(scores_file(each, split) for each in seeds):
            alone = run.record().settings["scaling"]["workers"] == 0
            evaluate(str(run.folder), split=split, workers=0 if alone else None)
        files = (
            e.validation if split == VALIDATION else e.evaluation_files()[split] for e in seeds
        )
        scored.append(list(map(Predictions.load, files)))
    comparison = compare_runs(opened, scored, split)
    if plot:
        Location.of(plot).write_bytes(per_class_differences(comparison))
    return comparison
