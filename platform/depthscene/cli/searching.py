"""The `tune` command."""

from typing import Any

import depthscene
from depthscene.api.searching import Tuning
from depthscene.cli.output import AsJson, print_table, show
from depthscene.cli.training import print_training


def tune(recipe: str, /, *settings: str, as_json: AsJson = False) -> None:
    """Search a recipe's settings on validation data, and fit the best.

    Parameters
    ----------
    recipe
        A shipped recipe or a YAML file, as for train.
    settings
        data=DATASET, and any others as key=value, such as search.trials=40 or
        search.space='{method.depth_clusters: [1,2,4,8]}'.
    """
    from depthscene.config import parse_overrides

    show(depthscene.tune(recipe, settings=parse_overrides(settings)), as_json, print_tuning)


def print_tuning(result: Tuning) -> None:
    paths = list(result.trials[0].settings)
    names = [path.rpartition(".")[2] for path in paths]
    print_table(
        [
            "trial",
            *(
                name if names.count(name) == 1 else path
                for name, path in zip(names, paths, strict=True)
            ),
            "status",
            "score",
        ],
        (
            [
                trial.number,
                *(brief(trial.settings[path]) for path in paths),
                "best" if trial.number == result.best_trial else trial.status,
                "-" if trial.score is None else f"{trial.score:.1%}",
            ]
            for trial in result.trials
        ),
    )
    print_training(result)
    print(f"Recipe:  {result.recipe}")


def brief(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
