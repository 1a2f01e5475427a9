import csv
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import depthscene
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions


@dataclass(frozen=True)
class Captures:
    """The test split's raw files, in the data set's order."""

    folder: Path
    pairs: list[tuple[Path, Path]]
    sensor: dict[str, str]


@pytest.fixture(scope="session")
def captures(rooms_manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("new-captures")
    with rooms_manifest.open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    for kind in ("rgb", "depth"):
        (folder / kind).mkdir()
        for row in rows:
            shutil.copyfile(rooms_manifest.parent / row[kind], folder / row[kind])
    intrinsics = ",".join(rows[0][name] for name in ("fx", "fy", "cx", "cy"))
    pairs = [(folder / row["rgb"], folder / row["depth"]) for row in rows]
    return Captures(folder, pairs, {"depth_unit": "mm", "intrinsics": intrinsics})


@pytest.fixture(scope="session")
def evaluated(trained):
    """What `evaluate` stored for the test split: the reference for every other way to predict."""
    depthscene.evaluate(trained, workers=0)
    return Predictions.load(Run.find(trained).evaluations / "test.parquet")


@pytest.fixture
def assert_agrees(evaluated):
    def check(labels, probabilities, rows=slice(None)):
        assert list(labels) == [evaluated.classes[index] for index in evaluated.predicted[rows]]
        np.testing.assert_allclose(probabilities, evaluated.probabilities[rows], atol=1e-3, rtol=0)

    return check


@pytest.fixture(scope="session")
def untrained(tmp_path_factory):
    """Makes a bundle of any ACM settings, with random weights."""
    import torch

    from depthscene.inference.bundle import Bundle
    from depthscene.inference.network import Network
    from depthscene.inference.novelty import Novelty, Threshold
    from depthscene.methods.acm import Acm
    from depthscene.storage import Location

    def save(classes=("a", "b", "c"), temperature=0.1, **settings):
        small = {"backbone": "tiny", "weights": "random", "image_size": 64, "crop_size": 56}
        method, folder = Acm(**small | settings), tmp_path_factory.mktemp("bundle")
        torch.manual_seed(0)
        lenient = Threshold(lead_weight=1, nearness_weight=0, least_familiarity=0, false_alarms=0)
        parts = method.encoder(pretrained=False), method.model(len(classes))
        network = Network(*parts, temperature, Novelty(lenient, None))
        for head in network.model.heads.values():  # they start at zero, which hides every input
            head.reset_parameters()
        Bundle(method, classes, network, torch.device("cpu")).save(Location.of(folder))
        return folder

    return save
