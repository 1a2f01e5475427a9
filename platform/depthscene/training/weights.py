"""Holds a run to the weights that it began with: pretrained ones, and those of its `init`."""

import time
from pathlib import Path

from depthscene.cache.encoders import pretrained_weights
from depthscene.config import Experiment
from depthscene.errors import UserError
from depthscene.runs.folder import Run
from depthscene.training.first_model import FirstModel


def pin_weights(run: Run, experiment: Experiment) -> None:
    """Check them, and record any that the run has not met before."""
    pinned = run.record().weights
    if (everything := pinned | check_weights(run, experiment)) != pinned:
        run.update(weights=everything)


def check_weights(run: Run, experiment: Experiment) -> dict[str, str]:
    record, digests = (
        run.record(),
        pretrained_weights(experiment.method, experiment.depth.estimator),
    )
    if first := FirstModel.of(experiment):
        digests = digests | {str(experiment.init): first.digest}
    now = time.time()
    for source, found in digests.items():
        if source in record.weights:
            changed = record.weights[source] != found
        else:
            changed = Path(source).is_file() and record.started < Path(source).stat().st_mtime < now
        if changed:
            raise UserError(
                f"The weights {source} have changed since {run.name} began, so its figures would "
                "not be its model's. Put them back and resume it, or train anew."
            )
    return digests
