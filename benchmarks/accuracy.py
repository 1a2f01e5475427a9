"""A finished ACM recipe on the test split: as shipped, with a dead sensor, and ablated.

    python benchmarks/accuracy.py RECIPE DATASET [--seeds 3] [key=value ...]

Each model is the one that `depthscene train` saves, scored in float32 as `evaluate` scores it.
The test frames are encoded once for all of them.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch

from depthscene import config
from depthscene.contracts import Batch, World
from depthscene.data.dataset import Dataset
from depthscene.engine.devices import local_device
from depthscene.engine.full_precision import full_precision
from depthscene.engine.predictions import Predictions
from depthscene.engine.preflight import preflight
from depthscene.engine.trial_fit import warm_fit
from depthscene.runtime.encode import encode_experiment

ABLATIONS = {
    "rgb": {"method.modalities": ["rgb"]},
    "no-graph": {"method.graph_nodes": 0},
}


@torch.no_grad()
def encode_test(
    experiment: config.Experiment, dataset: Dataset, world: World
) -> dict[str, list[Batch]]:
    encoder = experiment.method.encoder(pretrained=True).eval().to(world.device)
    frames = dataset.read_rows(dataset.rows("test"))
    blank = replace(frames[0], rgb=np.zeros_like(frames[0].rgb), depth=None)
    with full_precision(world.device):
        dead = encoder(encoder.prepare([blank], world.device))
        batches = [
            encoder(encoder.prepare(frames[start : start + 32], world.device))
            for start in range(0, len(frames), 32)
        ]

    def without(modality: str) -> list[Batch]:
        """The modalities are encoded apart, so one blank frame stands for all."""
        return [
            {k: dead[k].expand_as(v) if k.startswith(modality) else v for k, v in batch.items()}
            for batch in batches
        ]

    return {"": batches, "depth missing": without("depth"), "RGB black": without("rgb")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("dataset")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ablations", nargs="*", choices=ABLATIONS, default=list(ABLATIONS))
    args = parser.parse_intermixed_args()
    dataset, world = Dataset.open(args.dataset), World(local_device())
    words = [f"data={args.dataset}", "scaling.workers=0", *args.settings]
    shipped = preflight(config.load(args.recipe, words), dataset)
    blocks, tests = encode_experiment(shipped, dataset), encode_test(shipped, dataset, world)

    for variant in (args.recipe, *args.ablations):
        results, seconds = defaultdict(list), []
        for seed in range(args.seeds):
            experiment = config.with_settings(shipped, ABLATIONS.get(variant, {}) | {"seed": seed})
            fit, start = warm_fit(experiment, blocks, world), time.perf_counter()
            list(fit.rounds("refit"))
            seconds.append(time.perf_counter() - start)
            model = fit.learners[0].model.eval()
            for sensors in tests if variant == args.recipe else [""]:
                with (
                    torch.no_grad(),
                    full_precision(world.device),
                    torch.compiler.set_stance("force_eager"),
                ):
                    scores = torch.cat([model(batch) for batch in tests[sensors]]).cpu().numpy()
                scored = Predictions.of(dataset, dataset.rows("test"), scores, dataset.classes)
                results[sensors].append(scored.evaluation())
        for sensors, evaluations in results.items():
            mean_class = [100 * each.mean_class_accuracy for each in evaluations]
            overall = [100 * each.overall_accuracy for each in evaluations]
            print(
                f"{sensors or variant:14}",
                f"mean-class {np.mean(mean_class):.1f} {np.round(mean_class, 1)}",
                f"overall {np.mean(overall):.1f} {np.round(overall, 1)}",
                f"fit {np.median(seconds):.1f} s",
                sep="  ",
                flush=True,
            )


if __name__ == "__main__":
    main()
