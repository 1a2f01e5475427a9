"""Adds a class to a model with `init`: the command's time, and what it costs the old classes.

Each class in turn is left out of a first run, and then added from a few of its training frames.
Accuracy is on the test split. The runs stay in DEPTHSCENE_HOME, whose cache they share.
"""

import argparse
import random
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import depthscene
from benchmarks.shared.commands import run_verb
from benchmarks.shared.manifests import NYUV2_CAMERA, Row, read_manifest, write_manifest
from benchmarks.shared.printing import print_header, print_row
from benchmarks.shared.timing import timed


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", type=Path, help="NYUv2's, with depth in millimetres")
    parser.add_argument("--recipe", default="acm-frozen")
    parser.add_argument("--classes", nargs="+", help="those to add, in place of all")
    parser.add_argument("--frames", type=int, default=20, help="of the added class, at most")
    parser.add_argument("--few", type=int, default=4, help="of each old class, in a second trial")


def run(args: argparse.Namespace) -> None:
    rows, results = read_manifest(args.manifest), []
    trials = ("all old frames", f"{args.few} of each")
    figures = ("seconds", "old classes' change", "new class %")
    print_header("Added", *(f"With {trial}: {figure}" for trial in trials for figure in figures))
    for name in args.classes or sorted({row["label"] for row in rows}):
        with TemporaryDirectory() as folder:
            results.append(add_class(name, rows, Path(folder), args))
        print_row(name, *map("{:.1f}".format, results[-1]))
    print_row("Mean", *(f"{fmean(column):.1f}" for column in zip(*results, strict=True)))


def add_class(name: str, rows: list[Row], folder: Path, args: argparse.Namespace) -> list[float]:
    def ingested(title: str, chosen: list[Row]) -> str:
        source, options = write_manifest(folder / f"{title}.csv", chosen), {"depth_unit": "mm"}
        return depthscene.ingest(source, folder / title, intrinsics=NYUV2_CAMERA, **options).dataset

    def drawn(label: str, count: int) -> list[Row]:
        own = [row for row in rows if (row["label"], row["split"]) == (label, "train")]
        return random.Random(0).sample(own, min(count, len(own)))

    old = [row for row in rows if row["label"] != name]
    first = depthscene.train(args.recipe, ingested("old", old))
    before, figures = depthscene.evaluate(first).per_class, []
    shared = drawn(name, args.frames) + [row for row in rows if row["split"] == "test"]
    for title, kept in {
        "all": [row for row in old if row["split"] == "train"],
        "few": [row for label in before for row in drawn(label, args.few)],
    }.items():
        words = f"data={ingested(title, kept + shared)}", f"init={first.run}"
        seconds, result = timed(run_verb, "train", args.recipe, *words)
        after = depthscene.evaluate(result["run"]).per_class
        figures += [seconds, 100 * fmean(after[c] - before[c] for c in before), 100 * after[name]]
    return figures
