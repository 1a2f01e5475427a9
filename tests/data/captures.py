"""Small generated captures for the data tests."""

import numpy as np
from PIL import Image

from depthscene.api.datasets import ingest
from depthscene.data.dataset import Dataset

HEADER = ["rgb", "depth", "label", "split", "group"]


def colour(seed, shape=(24, 32)):
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def millimetres(seed, shape=(12, 16)):
    return np.random.default_rng(seed).integers(1500, 4000, shape, np.uint16)


def save(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        image = content if isinstance(content, Image.Image) else Image.fromarray(content)
        image.save(path, **options)
    return path


def write_frames(folder, count=6):
    """Returns the rows of their manifest."""
    rows = []
    for n in range(count):
        rgb, depth = f"rgb/salle à {n}.png", f"depth/salle à {n}.png"
        save(folder / rgb, colour(n))
        save(folder / depth, millimetres(n))
        split = "train" if n < count - 2 else "test"
        rows.append([rgb, depth, ("café", "office")[n % 2], split, f"room {n}"])
    return rows


def write_manifest(folder, rows, header=HEADER):
    text = "".join(",".join(row) + "\n" for row in [header, *rows])
    return save(folder / "manifest.csv", text.encode())


def ingested(source, target, **options):
    return Dataset.open(ingest(source, target, workers=0, **options).dataset)


def all_frames(dataset):
    return dataset.read_rows(range(len(dataset.index)))
