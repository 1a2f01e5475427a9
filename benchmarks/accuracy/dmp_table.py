"""The DMP paper's Table 1 on any data set: mean-class % on its test split.

Every cell is the dmp-paper recipe with four groups, and C chosen on the training split.
"""

import argparse

from benchmarks.shared.printing import print_header, print_row
from benchmarks.shared.seeds import percent, scored_seeds
from depthscene import config
from depthscene.data.dataset import Dataset


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset")
    parser.add_argument("settings", nargs="*", help="overrides, such as method.pyramid=[1,2,4]")
    parser.add_argument("--estimator", help="adds a row with this model's depth")
    parser.add_argument("--codewords", type=int, nargs="+", default=[16, 64, 256, 1024])
    parser.add_argument("--groups", type=int, default=4, help="depth planes, or feature clusters")
    parser.add_argument("--seeds", type=int, default=3)


def run(args: argparse.Namespace) -> None:
    settings = {"data": args.dataset, "repeats": args.seeds} | config.parse_overrides(args.settings)
    plain, planes = {"method.depth_clusters": 1}, {"method.depth_clusters": args.groups}
    rows = {
        "Plain LLC": plain,
        "Baseline: feature clusters": plain | {"method.feature_clusters": args.groups},
    }
    if Dataset.open(args.dataset).depth != "none":
        rows["DMP, sensor depth"] = planes
    if args.estimator:
        rows["DMP, estimated depth"] = planes | {"depth.estimator": args.estimator}

    print_header("Codewords", *args.codewords)
    for name, row in rows.items():
        cells = (settings | row | {"method.codewords": size} for size in args.codewords)
        print_row(name, *(percent(scored_seeds("dmp-paper", cell).mean_class) for cell in cells))
