"""What the classes' names are worth on the test split: alone, with a few frames, and with all."""

import argparse

import numpy as np

from benchmarks.accuracy.accuracy import encode_test, figures, in_float32
from benchmarks.shared.fitting import fitted, training_shard
from benchmarks.shared.printing import print_header, print_row
from depthscene import config
from depthscene.contracts import Method, World
from depthscene.data.dataset import Dataset
from depthscene.numerics.devices import local_device
from depthscene.runtime.stages.fill_cache import encode_experiment
from depthscene.training.feeds import BaseShard
from depthscene.training.preflight import preflight


def drawn(shard: BaseShard, frames: int, seed: int) -> BaseShard:
    random, keep = np.random.default_rng(seed), np.zeros(len(shard), bool)
    for label in np.unique(shard.labels):
        keep[random.choice(np.flatnonzero(shard.labels == label), frames, replace=False)] = True
    return shard.subset(keep)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--frames", type=int, default=4, help="a class, in a draw")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=3)


def run(args: argparse.Namespace) -> None:
    dataset, world = Dataset.open(args.dataset), World(local_device())
    words = [f"data={args.dataset}", "scaling.workers=0", *args.settings]
    experiment, classes = preflight(config.load("acm-text", words), dataset), dataset.classes
    train = training_shard(encode_experiment(experiment, dataset), world, None)
    test = encode_test(experiment, dataset, world, bf16=False)[""]

    def scored(method: Method, shard: BaseShard, seed: int) -> np.ndarray:
        return in_float32(fitted(method, shard, len(classes), seed).model, test)

    print_header("Model", "Mean-class %", "Overall %")
    alone = experiment.method.from_names(classes)[1].to(world.device)
    print_row("names alone", *figures([in_float32(alone, test)]))
    ways = {
        "names": experiment.method.for_classes(classes),
        "names such as c0": experiment.method.for_classes([f"c{n}" for n in range(len(classes))]),
        "no names": experiment.method.model_copy(update={"name_weight": 0.0}),
    }
    for way, method in ways.items():
        few = [scored(method, drawn(train, args.frames, n), n) for n in range(args.draws)]
        print_row(f"{args.frames} frames a class, {way}", *figures(few))
        whole = [scored(method, train, seed) for seed in range(args.seeds)]
        print_row(f"all frames, {way}", *figures(whole))
