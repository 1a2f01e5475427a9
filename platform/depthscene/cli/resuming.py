"""The `resume` command."""

import depthscene
from depthscene.cli.output import AsJson, show
from depthscene.cli.training import print_training


def resume(
    run: str, /, *settings: str, workers: int | None = None, as_json: AsJson = False
) -> None:
    """Continue an interrupted training run or search.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id.
    settings
        Where to go on, as key=value: scaling.*, checkpoints.*, or data if it has moved.
    workers
        Short for scaling.workers=N.
    """
    from depthscene.config import parse_overrides

    overrides = parse_overrides(settings) | (
        {} if workers is None else {"scaling.workers": workers}
    )
    show(depthscene.resume(run, overrides), as_json, print_training)
