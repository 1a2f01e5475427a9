"""Find labels that look wrong."""

import logging
import os
from typing import TYPE_CHECKING

from depthscene.api.predicting import check_workers
from depthscene.errors import UserError

if TYPE_CHECKING:
    from depthscene.data.dataset import Dataset
    from depthscene.runs.audit import Audit
    from depthscene.runs.folder import Run
    from depthscene.runs.predictions import Predictions

FOLDS = 5

log = logging.getLogger(__name__)


def audit(
    run: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
) -> "Audit":
    """Rank the training frames whose labels look wrong, and list near copies whose labels differ.

    It trains the run's settings on five folds, and writes a CSV and a page in the run's folder.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id.
    data
        Another data set than the one that the run was trained on.
    workers
        Ray Train workers, or 0 for this process.
    """
    check_workers(workers)
    from depthscene.api.lifecycle import open_run
    from depthscene.data.dataset import Dataset
    from depthscene.report.audit_page import write_audit
    from depthscene.runs.audit import Audit, conflicting_copies, ranked_suspects, unranked_notices
    from depthscene.runs.lock import sole_driver

    opened = open_run(run)
    record = opened.record()
    if record.status != "finished":
        raise UserError(
            f"{opened.name} has not finished: its status is {opened.status()}. "
            f"If it has stopped, continue it with: depthscene resume {opened.folder}"
        )
    if not record.settings["data"]:
        raise UserError(f"{opened.name} was made with no data. Audit a run that trained on some.")
    dataset = Dataset.open(data or record.settings["data"])
    changed = f"{dataset.location} has changed since {opened.name}, and is audited as it is now."
    notices = [changed] * (not data and dataset.fingerprint != record.data_fingerprint)
    with sole_driver(opened.drivers):  # `clean` then leaves the run and the cache alone
        held_out = _held_out(opened, dataset, workers)
        notices += [*held_out.notices, *unranked_notices(dataset, held_out)]
        files = (str(opened.audit / name) for name in ("audit.csv", "audit.html"))
        result = Audit(ranked_suspects(held_out), conflicting_copies(dataset), notices, *files)
        write_audit(result, opened.name, dataset)
    for notice in notices:
        log.warning(notice)
    return result


def _held_out(run: "Run", dataset: "Dataset", workers: int | None) -> "Predictions":
    from depthscene.config.experiment import Scaling
    from depthscene.runs.predictions import Predictions
    from depthscene.runtime.cross_validate import cross_validate
    from depthscene.runtime.train import checked

    trained = run.experiment()
    record = run.record()
    comparable = dataset.fingerprint == record.data_fingerprint and not record.settings.get("init")
    if comparable and (trained.validation.folds or 0) >= FOLDS:
        return Predictions.load(run.validation)
    changes = {
        "data": str(dataset.location),
        "init": None,  # an earlier model may have learnt these very labels
        "validation": trained.validation.model_copy(update={"folds": FOLDS}),
        "scaling": Scaling(workers=workers),  # this may be another machine than the run's
    }
    experiment = checked(trained.model_copy(update=changes), dataset)
    return cross_validate(experiment, dataset, run.audit / "predictions.parquet")
