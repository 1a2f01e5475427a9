"""A run of several seeds. It is the first seed's own run, and holds a run for each other seed."""

from collections.abc import Sequence
from typing import Any

from depthscene.errors import UserError
from depthscene.results import Evaluation, OverSeeds, Spread
from depthscene.runs.folder import RECORD, Run
from depthscene.runs.predictions import Predictions
from depthscene.storage import Location

FOLDER = "repeats"
VALIDATION = "validation"


def runs_by_seed(run: Run) -> dict[int, Run]:
    """`run` itself comes first. The others may not have begun."""
    settings = run.record().settings
    first, *others = range(settings["seed"], settings["seed"] + settings.get("repeats", 1))
    return {first: run} | {seed: Run(run.folder / FOLDER / f"seed-{seed}") for seed in others}


def finished_by_seed(run: Run) -> dict[int, Run]:
    """Figures from only some of the seeds would pass for those of all."""
    if not is_whole(run):
        raise UserError(
            f"{run.name} does not have a model for every seed yet. If it has stopped, continue it "
            f"with: depthscene resume {run.folder}"
        )
    return runs_by_seed(run)


def is_whole(run: Run) -> bool:
    """Whether every seed after the first has finished."""
    return all(map(is_finished, list(runs_by_seed(run).values())[1:]))


def is_finished(repeat: Run) -> bool:
    return (repeat.folder / RECORD).exists() and repeat.record().status == "finished"


def parent_of(run: Run) -> Run | None:
    """The run that this one is a repeat of."""
    parent = Run(run.folder.parent.parent)
    return (
        parent if run.folder.parent.name == FOLDER and (parent.folder / RECORD).exists() else None
    )


def open_repeats(run: Run) -> list[Run]:
    """The later seeds that are left to train. Each takes the run's settings as they now stand."""
    stored, left = (run.folder / RECORD).read_json(), []
    for seed, repeat in list(runs_by_seed(run).items())[1:]:
        own: dict[str, Any] = {"kind": "train", "best_trial": None, "error": None, "seconds": {}}
        own["status"] = "finished" if is_finished(repeat) else "running"
        own["settings"] = stored["settings"] | {"seed": seed, "repeats": 1}
        own["command"] = f"{stored['command']} seed={seed} repeats=1"
        (repeat.folder / RECORD).write_json(stored | own)
        if own["status"] != "finished":
            left.append(repeat)
    return left


def close_repeat(run: Run) -> None:
    """The first seed's run is left open, since it stands for them all."""
    if parent_of(run):
        run.update(status="finished")


def scores_file(run: Run, name: str) -> Location | None:
    """`name` is `validation`, or that of an evaluation."""
    file = run.validation if name == VALIDATION else run.evaluation_files().get(name)
    return file if file and file.exists() else None


def stored_over_seeds(run: Run, name: str) -> OverSeeds | None:
    """None for a run of one seed, and until every seed has been scored."""
    runs = runs_by_seed(run)
    files = [file for each in runs.values() if (file := scores_file(each, name))]
    if len(runs) == 1 or len(files) < len(runs):
        return None
    return over_seeds(list(runs), [Predictions.load(f).evaluation(intervals=False) for f in files])


def over_seeds(seeds: Sequence[int], results: Sequence[Evaluation]) -> OverSeeds | None:
    if len(results) == 1 or not results[0].count:
        return None
    return OverSeeds(
        list(seeds),
        Spread.of([each.mean_class_accuracy for each in results]),
        Spread.of([each.overall_accuracy for each in results]),
        {c: Spread.of([each.per_class[c] for each in results]) for c in results[0].per_class},
    )
