"""How a search is printed."""

from typing import Any

from depthscene.api.searching import Tuning
from depthscene.cli.output import print_table
from depthscene.cli.training import print_training


def print_tuning(result: Tuning) -> None:
    paths = list(result.trials[0].settings)
    print_table(
        [
            "trial",
            *(path.removeprefix("method.") for path in paths),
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
