"""How well a model of four classes tells rooms of other kinds, on NYUv2.

`validation` compares the signs of novelty on five room-grouped folds of the training split, each
at 5% false alarms. `test` runs `train` and `evaluate` as a user would.
"""

import argparse
from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F

import depthscene
from benchmarks.shared.fitting import fitted, training_shard
from benchmarks.shared.manifests import NYUV2_CAMERA, read_manifest, write_manifest
from benchmarks.shared.printing import print_header, print_row
from depthscene import config
from depthscene.contracts import Method, World
from depthscene.data.dataset import Dataset
from depthscene.inference.novelty import lead, nearness
from depthscene.methods.acm.backbones.text import class_embeddings
from depthscene.numerics.devices import local_device
from depthscene.numerics.folds import assign_folds
from depthscene.runs.rejection import auroc
from depthscene.runtime.stages.fill_cache import encode_experiment
from depthscene.training.feeds import ResidentShard
from depthscene.training.preflight import preflight

CHOICES = {
    ("bedroom", "kitchen", "bathroom", "living_room"): ("bookstore", "classroom", "office"),
    ("office", "classroom", "bookstore", "kitchen"): ("bedroom", "bathroom", "living_room"),
    ("bedroom", "dining_room", "office", "bathroom"): ("kitchen", "living_room", "classroom"),
}
"""The known classes, and the unknown ones."""
FOLDS, FALSE_ALARMS = 5, 0.05


def signs(method: Method, train: ResidentShard, everyone: ResidentShard, known: tuple) -> dict:
    """Each is higher for a more familiar frame."""
    learner = fitted(method.for_classes(known), train, len(known), 0)
    scores, model = learner.scores(everyone), learner.model
    found = {"top probability": scores.softmax(1).amax(1), "lead": lead(scores)}
    if (features := model.frozen_features(everyone.columns)) is not None:
        own = features[np.searchsorted(everyone.rows, train.rows)]
        centres = torch.stack([own[train.labels == label].sum(0) for label in range(len(known))])
        found["distance"] = nearness(features, F.normalize(centres))
    if getattr(method, "name_weight", 0):
        listed = files("depthscene.data.sources").joinpath("classes/mit67.txt").read_text().split()
        others = [name for name in listed if name not in {each.replace("_", "") for each in known}]
        likeness = features @ class_embeddings(method, [*known, *others]).T.to(features)
        found["other rooms' names"] = (100 * likeness).softmax(1)[:, : len(known)].sum(1)
    return {name: each.cpu().numpy() for name, each in found.items()}


def on_folds(recipe: str, dataset: Dataset) -> None:
    experiment = preflight(
        config.load(recipe, [f"data={dataset.location}", "scaling.workers=0"]), dataset
    )
    shard = training_shard(encode_experiment(experiment, dataset), World(local_device()), None)
    names, cells = np.array(dataset.classes)[shard.labels], defaultdict(list)
    for known, unknown in CHOICES.items():
        labels = np.array([known.index(name) if name in known else -1 for name in names])
        everyone, fold = (
            ResidentShard(shard.columns, shard.rows, labels, shard.groups),
            labels.copy(),
        )
        fold[labels >= 0] = assign_folds(labels[labels >= 0], shard.groups[labels >= 0], FOLDS, 0)
        held, new = defaultdict(list), defaultdict(list)
        for each in range(FOLDS):
            train = everyone.subset((labels >= 0) & (fold != each))
            for sign, values in signs(experiment.method, train, everyone, known).items():
                held[sign] += list(values[fold == each])
                new[sign] += list(values[np.isin(names, unknown)])
        pairs = {sign: (np.array(held[sign]), np.array(new[sign])) for sign in held}
        if "distance" in pairs:
            both = [pairs["lead"], pairs["distance"]]
            pairs["lead and distance"] = tuple(
                sum(p[side] / p[0].std() for p in both) for side in (0, 1)
            )
        for sign, (familiar, strange) in pairs.items():
            caught = np.mean(strange < np.quantile(familiar, FALSE_ALARMS))
            cells[sign].append(f"{100 * caught:.0f} ({auroc(familiar, strange):.2f})")
    print_header("Caught % (AUROC)", *(", ".join(known) for known in CHOICES))
    for sign, row in cells.items():
        print_row(sign, *row)


def on_test(recipe: str, manifest: Path, scratch: Path) -> None:
    print_header("Known", "Unknown", "False alarms %", "Caught %", "AUROC")
    for place, (known, unknown) in enumerate(CHOICES.items()):
        own = ingested(manifest, known, "train", scratch / f"known-{place}")
        mixed = ingested(manifest, known + unknown, "test", scratch / f"mixed-{place}")
        result = depthscene.evaluate(depthscene.train(recipe, own), mixed).unknown
        shares = (f"{100 * share:.1f}" for share in (result.false_alarms, result.caught))
        print_row(", ".join(known), ", ".join(unknown), *shares, f"{result.auroc:.3f}")


def ingested(manifest: Path, classes: tuple[str, ...] | None, split: str, folder: Path) -> Path:
    rows = [row for row in read_manifest(manifest) if row["split"] == split]
    rows = [row for row in rows if not classes or row["label"] in classes]
    source = write_manifest(folder.with_suffix(".csv"), rows)
    depthscene.ingest(source, folder, depth_unit="mm", intrinsics=NYUV2_CAMERA)
    return folder


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("split", choices=["validation", "test"])
    parser.add_argument("recipe")
    parser.add_argument("manifest", type=Path)


def run(args: argparse.Namespace) -> None:
    with TemporaryDirectory() as scratch:
        if args.split == "test":
            on_test(args.recipe, args.manifest, Path(scratch))
        else:
            everything = ingested(args.manifest, None, "train", Path(scratch, "train"))
            on_folds(args.recipe, Dataset.open(everything))
