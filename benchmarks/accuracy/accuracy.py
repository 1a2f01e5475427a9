"""An ACM recipe as shipped, without depth and without its graph, over several seeds.

`validation` pools five room-grouped folds of the training split. `test` scores the models that
`depthscene train` would save, in float32 as `evaluate` does, and also with each sensor dead.
With `--light` it scores them in dim light, from both sensors and from each alone.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from benchmarks.shared.encoding import encoded_split, frame_encoder
from benchmarks.shared.fitting import confusion, finished, percentages
from benchmarks.shared.printing import print_header, print_row
from depthscene import config
from depthscene.cache.block_format import Arrays
from depthscene.contracts import Model, World
from depthscene.data.conditions import CONDITIONS, under
from depthscene.data.dataset import Dataset
from depthscene.frames import Frame
from depthscene.numerics.devices import local_device
from depthscene.numerics.full_precision import full_precision
from depthscene.numerics.precision import uncompiled
from depthscene.runtime.stages.fill_cache import encode_experiment
from depthscene.training.feeds import ResidentShard
from depthscene.training.preflight import preflight

VARIANTS: dict[str, dict] = {
    "as shipped": {},
    "RGB only": {"method.modalities": ["rgb"]},
    "no graph": {"method.graph_nodes": 0},
    "RGB only, no graph": {"method.modalities": ["rgb"], "method.graph_nodes": 0},
}


def encode_test(
    experiment: config.Experiment, dataset: Dataset, world: World, bf16: bool
) -> dict[str, ResidentShard]:
    encoder = partial(frame_encoder, experiment.method, world.device, bf16=bf16)
    test = encoded_split(dataset, "test", encoder(experiment.depth.estimator), world.device)
    [frame] = dataset.read_rows(test.rows[:1])
    dead = encoder()([replace(frame, rgb=np.zeros_like(frame.rgb), depth=None)])

    def without(modality: str) -> ResidentShard:
        """The modalities are encoded apart, so one blank frame stands for all."""
        blank = {
            name: torch.from_numpy(array).to(world.device).expand_as(test.columns[name])
            for name, array in dead.items()
            if name.startswith(modality)
        }
        return ResidentShard(test.columns | blank, test.rows, test.labels, test.groups)

    return {"": test, "depth missing": without("depth"), "RGB black": without("rgb")}


def encode_in_dim_light(
    experiment: config.Experiment, dataset: Dataset, normal: ResidentShard, bf16: bool
) -> dict[str, ResidentShard]:
    """Only colour is encoded again, since light does not change the depth."""
    colour = experiment.method.model_copy(update={"modalities": ("rgb",)})
    encoder, tests = frame_encoder(colour, normal.device, bf16=bf16), {}
    for level in CONDITIONS["light"]:

        def dimmed(frames: Sequence[Frame], level: str = level) -> Arrays:
            return encoder([under("light", level, frame) for frame in frames])

        columns = normal.columns | encoded_split(dataset, "test", dimmed, normal.device).columns
        dead = torch.zeros_like(columns["depth_present"])
        for way, changed in (("", {}), (", colour alone", {"depth_present": dead})):
            frames = normal.rows, normal.labels, normal.groups
            tests[f"light {level}{way}"] = ResidentShard(columns | changed, *frames)
    return tests


def in_float32(model: Model, test: ResidentShard) -> np.ndarray:
    with torch.no_grad(), full_precision(test.device), uncompiled():
        return confusion(test.labels, torch.cat(list(map(model.eval(), test.batches(16)))))


def figures(matrices: Sequence[np.ndarray]) -> list[str]:
    """Mean-class and overall accuracy: the mean, and each model's in brackets."""
    return [
        f"{np.mean(values):.1f} ({', '.join(f'{value:.1f}' for value in values)})"
        for values in zip(*map(percentages, matrices), strict=True)
    ]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("split", choices=["validation", "test"])
    parser.add_argument("recipe")
    parser.add_argument("dataset")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-ablations", action="store_true")
    parser.add_argument("--light", action="store_true", help="with `test`")
    parser.add_argument("--bf16", action="store_true", help="a frozen backbone scores in bf16")


def run(args: argparse.Namespace) -> None:
    dataset, world = Dataset.open(args.dataset), World(local_device())
    words = [f"data={args.dataset}", "scaling.workers=0", "validation.folds=5", *args.settings]
    shipped = preflight(config.load(args.recipe, words), dataset)
    blocks = encode_experiment(shipped, dataset)  # the ablations read a part of it
    tests = encode_test(shipped, dataset, world, args.bf16) if args.split == "test" else {}
    if args.light:
        tests |= encode_in_dim_light(shipped, dataset, tests[""], args.bf16)

    print_header("Model", "Mean-class %", "Overall %")
    rows = []
    for variant, settings in ({"as shipped": {}} if args.no_ablations else VARIANTS).items():
        results = defaultdict(list)
        for seed in range(args.seeds):
            experiment = config.with_settings(shipped, settings | {"seed": seed})
            learner, last = finished(experiment, blocks, world, "refit" if tests else "validation")
            if pooled := last.predictions:
                results[variant].append(confusion(pooled.labels, pooled.scores))
            for sensors, test in tests.items():
                if not (sensors and settings):
                    results[sensors or variant].append(in_float32(learner.model, test))
            del learner  # or two would be on the GPU at once
        for name, matrices in results.items():
            rows.append(figures(matrices))
            print_row(name, *rows[-1])
    print("{}: {} mean-class, {} overall".format(args.recipe, *rows[0]))
