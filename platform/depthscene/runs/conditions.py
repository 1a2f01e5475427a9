"""A run's accuracy under poor conditions, kept beside each evaluation's predictions."""

from dataclasses import asdict

from depthscene.results import UnderCondition
from depthscene.runs.folder import Run


def save_conditions(run: Run, evaluation: str, levels: list[UnderCondition]) -> None:
    (run.evaluations / f"{evaluation}.{levels[0].kind}.json").write_json(list(map(asdict, levels)))


def read_conditions(run: Run, evaluation: str) -> list[list[UnderCondition]]:
    """The levels of each kind."""
    return [
        [UnderCondition(**level) for level in file.read_json()]
        for file in run.evaluations.children()
        if file.name.startswith(f"{evaluation}.") and file.name.endswith(".json")
    ]
