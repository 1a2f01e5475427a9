"""The commands that repeat a run, and each evaluation of it."""

import shlex

from depthscene.runs.conditions import read_conditions
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions

LONGEST_STEM = 90
"""A run's name has at most 100 characters."""


def repeating_commands(run: Run, evaluations: dict[str, Predictions]) -> list[str]:
    """The new run is named, so that the lines can be pasted together."""
    again = f"{run.name[:LONGEST_STEM]}-again"
    commands = [f"{run.record().command} {shlex.quote(f'name={again}')}"]
    for name, predictions in evaluations.items():
        split, _, other_data = name.partition("-")
        words = ["depthscene", "evaluate", again]
        words += ["--data", predictions.data] if other_data else []
        words += ["--split", split] if split != "test" else []
        if kinds := [levels[0].kind for levels in read_conditions(run, name)]:
            words += ["--under", ",".join(kinds)]
        commands.append(shlex.join(words))
    return commands
