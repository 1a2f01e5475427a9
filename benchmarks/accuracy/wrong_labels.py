"""How many wrong labels `audit` finds, once some training labels are changed at random.

Each draw ingests the manifest with other labels changed, trains on it and audits the run. The
cache is by frame, so the frames are encoded once. It works in DEPTHSCENE_HOME, and cleans up.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import depthscene
from benchmarks.shared.manifests import NYUV2_CAMERA, Row, read_manifest, write_manifest
from benchmarks.shared.printing import mean_and_spread, print_header, print_row
from benchmarks.shared.timing import timed
from depthscene.config import parse_overrides

CHANGED_SHARE, TOP_SHARE = 0.05, 0.10


def relabelled(rows: list[Row], seed: int) -> tuple[list[Row], dict[str, str]]:
    """The rows with some labels changed to another class, and those frames' true labels."""
    random, classes = np.random.default_rng(seed), sorted({row["label"] for row in rows})
    rows, truth = [dict(row) for row in rows], {}
    for place in random.choice(len(rows), round(CHANGED_SHARE * len(rows)), replace=False):
        row = rows[place]
        truth[row["rgb"]] = row["label"]
        row["label"] = str(random.choice([name for name in classes if name != row["label"]]))
    return rows, truth


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", type=Path, help="NYUv2's, with a split column")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--recipes", nargs="+", default=["acm-fast", "acm-frozen"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="one for each draw")


def run(args: argparse.Namespace) -> None:
    rows = [row for row in read_manifest(args.manifest) if row["split"] == "train"]
    settings = {"validation.refit": False} | parse_overrides(args.settings)
    found: dict[str, list[float]] = {recipe: [] for recipe in args.recipes}
    headings = "In the top 10%", "With the true class suggested", "By probability alone", "Seconds"
    print_header("Recipe", "Seed", *headings)
    top = int(TOP_SHARE * len(rows))
    for seed in args.seeds:
        changed, truth = relabelled(rows, seed)
        with TemporaryDirectory() as folder:
            manifest, data = write_manifest(Path(folder, "labels.csv"), changed), f"{folder}/data"
            depthscene.ingest(manifest, data, depth_unit="mm", intrinsics=NYUV2_CAMERA)
            for recipe in args.recipes:
                trained = depthscene.train(recipe, data, settings)
                seconds, audit = timed(depthscene.audit, trained)
                depthscene.clean(trained, yes=True)
                caught = [each for each in audit.suspects[:top] if each.rgb in truth]
                unlikeliest = sorted(audit.suspects, key=lambda each: each.probability)[:top]
                alone = sum(each.rgb in truth for each in unlikeliest)
                fixed = sum(each.suggested == truth[each.rgb] for each in caught)
                found[recipe].append(100 * len(caught) / len(truth))
                count = f"{len(caught)} of {len(truth)}"
                print_row(recipe, seed, count, fixed, alone, f"{seconds:.0f}")
    for recipe, shares in found.items():
        print_row(recipe, "all", f"{mean_and_spread(shares)}%", "", "", "")
