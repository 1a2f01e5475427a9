"""An exported ONNX file beside `predict`, on NYUv2's test frames.

The frames are scored as they are, and some of them again with holes, with no depth, and cropped
and enlarged for a 1280x720 camera. `--python` names an environment that lacks depthscene.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import depthscene
from benchmarks.baselines import onnx_alone
from benchmarks.shared.fitting import confusion, percentages
from benchmarks.shared.manifests import NYUV2_CAMERA, Row, read_manifest
from benchmarks.shared.printing import print_header, print_row
from depthscene.data.conditions import under
from depthscene.data.decoding.images import read_frame

WIDE, WIDE_CAMERA = (1280, 720), "1037.716,1038.940,650.664,386.972"
WAYS = ("as they are", "half holes", "no depth", "1280x720")


def write_frames(rows: list[Row], way: str, folder: Path) -> None:
    for kind in ("rgb", "depth"):
        (folder / kind).mkdir(parents=True)
    for place, row in enumerate(rows):
        frame = read_frame(row["rgb"], row["depth"], depth_unit="mm")
        if way in ("half holes", "no depth"):
            frame = under("holes", "50%" if way == "half holes" else "100%", frame)
        depth = Image.fromarray(np.rint(1000 * frame.depth).astype(np.uint16))
        if way == "1280x720":
            widened(Image.fromarray(frame.rgb), Image.BICUBIC).save(folder / f"rgb/{place:05}.jpg")
            depth = widened(depth, Image.NEAREST)
        else:
            shutil.copyfile(row["rgb"], folder / f"rgb/{place:05}{Path(row['rgb']).suffix}")
        depth.save(folder / f"depth/{place:05}.png", compress_level=1)


def widened(image: Image.Image, method: int) -> Image.Image:
    return image.resize(WIDE, method, (0, image.height / 8, image.width, image.height * 7 / 8))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--changed", type=int, default=50, help="frames in each changed way")


def run(args: argparse.Namespace) -> None:
    test = [row for row in read_manifest(args.manifest) if row["split"] == "test"]
    some = test[:: len(test) // args.changed][: args.changed] if args.changed else []
    accuracies = "Mean-class / overall %: file", "and bundle"
    print_header("Frames", "Count", "Largest gap", "Same label %", "Same unknown %", *accuracies)
    with TemporaryDirectory() as scratch:
        for way in WAYS if some else WAYS[:1]:
            rows, folder, is_wide = (
                test if way == WAYS[0] else some,
                Path(scratch, way),
                way == WAYS[-1],
            )
            file, camera = (
                Path(scratch, f"{is_wide}.onnx"),
                WIDE_CAMERA if is_wide else NYUV2_CAMERA,
            )
            if not file.exists():
                options = {"precision": args.precision, "size": WIDE if is_wide else None}
                classes = depthscene.export(args.run, file, format="onnx", **options).classes
            write_frames(rows, way, folder)
            subprocess.run([args.python, onnx_alone.__file__, file, folder, camera], check=True)
            found, unknown = np.load(folder / "outputs.npz").values()
            frames = folder / "rgb", folder / "depth"
            said = depthscene.predict(
                args.run, *frames, depth_unit="mm", intrinsics=camera
            ).predictions
            expected = np.array([list(each.probabilities.values()) for each in said])
            labels = np.array([classes.index(row["label"]) for row in rows])
            print_row(
                way,
                len(rows),
                f"{np.abs(found - expected).max():.4f}",
                f"{100 * np.mean(found.argmax(1) == expected.argmax(1)):.1f}",
                f"{100 * np.mean(unknown == [each.unknown for each in said]):.1f}",
                *(
                    "{:.1f} / {:.1f}".format(*percentages(confusion(labels, p)))
                    for p in (found, expected)
                ),
            )
