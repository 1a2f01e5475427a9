"""Checks an experiment against its data before any work starts or anything is written."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from depthscene.config import Experiment
from depthscene.contracts import DataFacts
from depthscene.data.dataset import Dataset
from depthscene.data.splits import TRAIN
from depthscene.errors import UserError
from depthscene.training.first_model import FirstModel
from depthscene.training.partition import Partition

log = logging.getLogger(__name__)


def preflight(
    experiment: Experiment, dataset: Dataset, tell: Callable[[str], None] = log.warning
) -> Experiment:
    """The experiment as it will run: suited to the data, and with paths that work from anywhere."""
    if experiment.classes:
        raise UserError("`classes` is for a model with no data. A data set brings its own.")
    first = FirstModel.of(experiment)
    what_it_keeps = first.check_classes(dataset) if first else ""
    partition = Partition.of_run(experiment, dataset, experiment.scaling.workers or 1)
    depth: Any = dataset.depth
    depth_settings = experiment.depth
    if estimator := depth_settings.estimator:
        from depthscene.estimator.model import depth_kind

        if (folder := Path(estimator).expanduser()).is_dir():
            estimator = str(folder.absolute())
        depth = depth_kind(estimator)
        depth_settings = depth_settings.model_copy(update={"estimator": estimator})
    facts = DataFacts(len(dataset.rows(TRAIN)), len(dataset.classes), depth, dataset.classes)
    method = experiment.method.suited_to(facts, tell)
    if first:
        first.check_design(method, dataset)
        tell(what_it_keeps)
    method.fetch()
    changes = {"data": str(dataset.location), "method": method, "depth": depth_settings}
    if partition.terms.without_init:  # or the saved model would owe nothing to `init`
        changes["validation"] = experiment.validation.model_copy(update={"refit": True})
    return experiment.model_copy(update=changes)
