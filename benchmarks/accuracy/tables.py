"""ACM's Tables 2 and 4 and DMP's Fig. 5 on any data set: accuracy % on its test split.

Every row is a run of `train` with the paper's recipe and repeats, which stays in DEPTHSCENE_HOME.
"""

import argparse
from typing import Any

import numpy as np

from benchmarks.shared.printing import print_header, print_row
from benchmarks.shared.seeds import percent, scored_seeds
from depthscene import config
from depthscene.data.dataset import Dataset

Variants = dict[str, dict[str, Any]]


def acm_variants(*node_counts: int) -> Variants:
    return {
        "RGB": {"method.modalities": ["rgb"], "method.graph_nodes": 0},
        "Depth": {"method.modalities": ["depth"], "method.graph_nodes": 0},
        "RGB, graph of 16 nodes": {"method.modalities": ["rgb"], "method.graph_nodes": 16},
        "RGB-D": {"method.graph_nodes": 0},
        **{f"RGB-D, graph of {k} nodes": {"method.graph_nodes": k} for k in node_counts},
    }


TABLES: dict[str, tuple[str, Variants]] = {
    "acm-2": ("acm-paper", acm_variants(16)),
    "acm-4": ("acm-paper", acm_variants(9, 16, 25)),
    "dmp-5": (
        "dmp-paper",
        {
            "Baseline: 4 feature clusters": {
                "method.depth_clusters": 1,
                "method.feature_clusters": 4,
            },
            "DMP: 4 depth planes": {"method.depth_clusters": 4},
        },
    ),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("dataset")
    parser.add_argument("settings", nargs="*", help="overrides, such as method.backbone=alexnet")
    parser.add_argument("--recipe", help="in place of the paper's")
    parser.add_argument("--seeds", type=int, default=3)


def run(args: argparse.Namespace) -> None:
    recipe, variants = TABLES[args.table]
    settings = {"data": args.dataset, "repeats": args.seeds} | config.parse_overrides(args.settings)
    if Dataset.open(args.dataset).depth == "none" and not settings.get("depth.estimator"):
        raise SystemExit("These tables need depth. Add depth.estimator=MODEL.")
    results = (scored_seeds(args.recipe or recipe, settings | each) for each in variants.values())

    if args.table != "dmp-5":
        print_header("Method", "Mean-class %", "Overall %")
        for name, seeds in zip(variants, results, strict=True):
            print_row(name, percent(seeds.mean_class), percent(seeds.overall))
        return
    baseline, dmp = ([*seeds.per_class.items(), ("Mean", seeds.mean_class)] for seeds in results)
    print_header("Class", *variants, "Difference")
    for (name, theirs), (_, ours) in zip(baseline, dmp, strict=True):
        print_row(name, *map(percent, (theirs, ours, np.subtract(ours, theirs))))
