"""Finds the model that `init` names, and fills in the settings that follow from it."""

from contextlib import suppress

from depthscene import config
from depthscene.api.predicting import find_bundle
from depthscene.config import Experiment
from depthscene.errors import UserError
from depthscene.inference.bundle_files import HEADER, read_header
from depthscene.runs.folder import Run
from depthscene.storage import Location, home
from depthscene.training.first_model import FirstModel


def with_init_found(experiment: Experiment) -> Experiment:
    """`init` becomes a folder. What the recipe leaves unsaid of the design is taken from it."""
    if not experiment.init:
        return experiment
    try:
        bundle = find_bundle(experiment.init)
    except UserError as error:
        raise UserError(f"init: {error}") from None
    run = _run_of(bundle)
    found = experiment.model_copy(update={"init": str(run.folder if run else bundle)})
    first = FirstModel.of(found)
    assert first
    if (method := first.content.method).name != experiment.method.name:
        raise UserError(
            f"init: {first.init} is a model of the method {method.name}, and this recipe trains "
            f"{experiment.method.name}. Use the recipe that it was trained with."
        )
    stated = config.flatten(experiment.method.model_dump(exclude_unset=True))
    design = {k: v for k, v in method.design().items() if k not in stated}
    return config.with_settings(found, {"method": design})


def _run_of(bundle: Location) -> Run | None:
    """Only its run knows a model's training frames, so that of a copied bundle is looked for."""
    hashes = read_header(bundle).sha256
    for folder in (bundle.parent, *(home() / "runs").children()):
        with suppress(UserError, OSError):  # another run's damage is no concern here
            run = Run.find(str(folder))
            if run and (run.bundle / HEADER).exists() and read_header(run.bundle).sha256 == hashes:
                return run
    return None
