"""Milliseconds from one raw frame to its probabilities, in ONNX Runtime on the CPU.

The rival is release 0.1.0's way: `acm-frozen` with its mirror view, as a float32 graph of the
networks alone, after preprocessing in torch. Its weights are random, which cost the same time.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import torch

import depthscene
from benchmarks.shared.printing import print_header, print_row
from benchmarks.shared.timing import machine, median_seconds
from depthscene import config
from depthscene.data.decoding.images import read_frame
from depthscene.frames import Frame
from depthscene.inference.camera import VGA
from depthscene.inference.network import Network

ROUNDS = 5


def prepared_apart(frame: Frame, file: Path) -> Callable:
    """Writes the graph, and returns the function that makes its inputs."""
    method = config.load("acm-frozen", ["data=none", "method.flip=true"]).method
    network = Network(method.encoder(pretrained=False), method.model(10), 1.0).eval()
    prepare = partial(network.encoder.prepare, [frame], torch.device("cpu"))
    names = list(example := prepare())
    torch.onnx.export(network, (example, {}), input_names=names, verbose=False).save(file)
    return lambda: {name: each.numpy() for name, each in prepare().items()}


def latency(file: Path, feed: Callable) -> float:
    """One session lives at a time, since an idle one's threads spin and would slow the others."""
    session = onnxruntime.InferenceSession(file)
    return median_seconds(lambda: session.run(None, feed()), 3, 5, 1)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run")
    parser.add_argument("rgb", type=Path)
    parser.add_argument("depth", type=Path, help="in millimetres")
    parser.add_argument("--precisions", nargs="+", default=["int8", "fp32"])


def run(args: argparse.Namespace) -> None:
    frame = VGA.view(read_frame(args.rgb, args.depth, depth_unit="mm"))
    feed = {"rgb": frame.rgb[None], "depth": frame.depth[None]}
    feed["intrinsics"] = np.array([frame.intrinsics], np.float32)
    with TemporaryDirectory() as scratch:
        files = {name: Path(scratch, f"{name}.onnx") for name in ["rival", *args.precisions]}
        ways = {"rival": prepared_apart(frame, files["rival"])}
        for name in args.precisions:
            depthscene.export(args.run, files[name], format="onnx", precision=name, size="640x480")
            ways[name] = feed.copy
        rounds = [[latency(files[name], ways[name]) for name in files] for _ in range(ROUNDS)]
        print(f"{machine()}, colour and depth of 640x480")
        print_header("File", "MB", "ms", "Frames a second", "Speed against the rival")
        seconds = np.median(rounds, 0)
        for (name, file), own in zip(files.items(), seconds, strict=True):
            size, ratio = f"{file.stat().st_size / 1e6:.1f}", f"{seconds[0] / own:.1f}x"
            print_row(name, size, f"{1000 * own:.1f}", f"{1 / own:.0f}", ratio)
