"""Time and peak memory of one DMP worker on a generated set as large as MIT Indoor-67.

    python benchmarks/dmp_scale.py [--frames 6700] [--classes 67] [key=value ...]

Every frame is a training frame. The images are noise in stripes whose angle gives the class.
"""

import argparse
import csv
import os
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import depthscene
from depthscene import config

SIZE = (300, 225)
SETTINGS = {
    "method.codewords": 1024,
    "method.depth_clusters": 4,
    "method.pyramid": [1, 2, 4],
    "scaling.workers": 0,
}


def write_frames(folder: Path, frames: int, classes: int) -> Path:
    random = np.random.default_rng(0)
    x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) for side in SIZE))
    rows = [("rgb", "depth", "label", "split", "group")]
    for index in range(frames):
        label = index % classes
        angle = np.pi * (label + random.normal(0, 0.3)) / classes
        stripes = 30 * np.sin((x * float(np.cos(angle)) + y * float(np.sin(angle))) / 4)
        clutter = cv2.resize(random.uniform(40, 215, (30, 40)).astype(np.float32), SIZE)
        depth = cv2.resize(random.uniform(500, 8000, (3, 4)), (40, 30))
        rows.append((f"{index}.jpg", f"{index}.png", f"class{label}", "train", f"room{index}"))
        cv2.imwrite(str(folder / rows[-1][0]), (stripes + clutter).astype(np.uint8))
        cv2.imwrite(str(folder / rows[-1][1]), depth.astype(np.uint16))
    with (manifest := folder / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return manifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--frames", type=int, default=6700)
    parser.add_argument("--classes", type=int, default=67)
    args = parser.parse_intermixed_args()
    with TemporaryDirectory() as scratch:
        os.environ["DEPTHSCENE_HOME"] = f"{scratch}/home"
        manifest = write_frames(Path(scratch), args.frames, args.classes)
        depthscene.ingest(manifest, f"{scratch}/data", depth_unit="mm", workers=0)
        start = time.perf_counter()
        settings = SETTINGS | config.parse_overrides(args.settings)
        result = depthscene.train("dmp-paper", f"{scratch}/data", settings)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    stages = ", ".join(f"{stage} {seconds:.0f}" for stage, seconds in result.seconds.items())
    print(
        f"{args.frames} frames, {args.classes} classes: {time.perf_counter() - start:.0f} s "
        f"({stages}), peak {peak_gb:.1f} GB, validation {result.validation.mean_class_accuracy:.1%}"
    )


if __name__ == "__main__":
    main()
