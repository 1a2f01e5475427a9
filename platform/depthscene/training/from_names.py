"""A bundle that is made from the classes' names, with no data."""

import torch

from depthscene.config import Experiment
from depthscene.errors import UserError
from depthscene.inference.bundle import Bundle
from depthscene.inference.network import Network


def bundle_from_names(experiment: Experiment) -> Bundle:
    assert experiment.classes
    if experiment.depth.estimator:
        raise UserError("A model from names alone reads no depth. Leave out depth.estimator.")
    method, model = experiment.method.from_names(experiment.classes)
    network = Network(method.encoder(pretrained=True), model, temperature=1.0)
    return Bundle(method, experiment.classes, network, torch.device("cpu"), validated=False)
