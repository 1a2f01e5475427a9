import csv
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from depthscene.data.rooms import write_rooms
from depthscene.frames import Intrinsics
from depthscene.numerics.hha import hha


def read(manifest):
    with manifest.open(newline="") as file:
        rows = list(csv.DictReader(file))
    rgb, depth = (
        np.stack([np.array(Image.open(manifest.parent / row[kind])) for row in rows])
        for kind in ("rgb", "depth")
    )
    return rows, rgb, depth


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    rows, rgb, depth = read(write_rooms(tmp_path_factory.mktemp("rooms")))
    intrinsics = torch.tensor([[float(row[name]) for name in Intrinsics._fields] for row in rows])
    return rows, rgb, depth, hha(torch.tensor(depth / 1000), intrinsics).numpy()


def test_rooms_are_split_whole_and_have_a_sensors_depth(rooms):
    rows, rgb, depth, encoded = rooms
    assert (rgb.shape, depth.shape, depth.dtype) == ((96, 96, 128, 3), (96, 96, 128), np.uint16)
    assert Counter(row["split"] for row in rows) == {"train": 72, "test": 24}
    assert set(Counter((row["group"], row["split"]) for row in rows).values()) == {3}
    assert 0.001 < (depth == 0).mean() < 0.1
    assert 2500 < np.median(depth) < 5000
    _, height, angle = encoded[:, :, -3].swapaxes(0, 1)
    assert np.median(height) <= 3
    assert np.median(angle) <= 42


@pytest.mark.parametrize("modality", ["rgb", "depth"])
def test_either_modality_tells_unseen_rooms_apart(rooms, modality):
    rows, rgb, _, encoded = rooms
    images = rgb.mean(axis=3) if modality == "rgb" else encoded[:, 2].astype(float)
    edges = np.stack([abs(slope) for slope in np.gradient(images, axis=(1, 2))], axis=1)
    features = np.sqrt(edges).reshape(len(rows), 2, 6, -1).mean(axis=3).reshape(len(rows), -1)
    labels = np.array([row["label"] for row in rows])
    train = np.array([row["split"] == "train" for row in rows])
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(
        features[train], labels[train]
    )
    assert model.score(features[~train], labels[~train]) > 0.6


def test_any_number_of_classes_and_the_seed_decides_the_rest(tmp_path):
    tiny = {"rooms_per_class": 1, "views": 1, "size": (12, 16)}
    rows, many, _ = read(write_rooms(tmp_path / "many", classes=67, **tiny))
    assert len({row["label"] for row in rows}) == 67
    assert (read(write_rooms(tmp_path / "same", classes=2, **tiny))[1] == many[:2]).all()
    assert (read(write_rooms(tmp_path / "other", classes=2, seed=1, **tiny))[1] != many[:2]).any()
