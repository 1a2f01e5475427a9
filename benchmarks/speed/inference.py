"""Latency and throughput of each way to use a model.

All are checked against the Python API's answers.
With no --run, the model is the paper's ACM-AlexNet with random weights, which cost the same time.
"""

import argparse
import shutil
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

import depthscene
from benchmarks.shared.commands import run_verb
from benchmarks.shared.printing import print_header, print_row
from benchmarks.shared.timing import machine, median_seconds, timed
from depthscene.data.decoding.depth import parse_depth_unit
from depthscene.data.layout.pairing import pair_files
from depthscene.inference.bundle import FRAMES_AT_ONCE, Bundle
from depthscene.inference.classifier import Classifier
from depthscene.inference.network import Network
from depthscene.inference.onnx.graph import INPUTS
from depthscene.methods.acm import Acm
from depthscene.numerics.full_precision import full_precision
from depthscene.numerics.raw_frames import RawFrames
from depthscene.storage import Location

CLIENTS = 32
TOLERANCE, ONNX_TOLERANCE = 1e-3, 0.02

Row = tuple[str, float, float, Any]
"""A name, seconds for one frame, frames a second, and the probabilities of the first frames."""


@dataclass(frozen=True)
class Trial:
    run: str
    classifier: Classifier
    files: list[tuple[Path, Any]]
    scratch: Path


def latency(work: Callable[[], Any]) -> float:
    return median_seconds(work, warm_ups=5, repeats=5, least_seconds=1.5)


def shares(predictions: Any) -> list[list[float]]:
    dictionaries = (p if isinstance(p, dict) else vars(p) for p in predictions)
    return [list(each["probabilities"].values()) for each in dictionaries]


def prepared(trial: Trial, count: int) -> dict[str, torch.Tensor]:
    frames = [trial.classifier.read(*pair).frame for pair in trial.files[:count]]
    return trial.classifier.bundle.prepare(frames)


def network(trial: Trial) -> Iterator[Row]:
    bundle = trial.classifier.bundle
    one, batch = prepared(trial, 1), prepared(trial, FRAMES_AT_ONCE)

    def measured(name: str, forward: Callable) -> Row:
        with torch.no_grad(), full_precision(bundle.device):
            alone = latency(lambda: forward(one).scores.cpu())
            rate = FRAMES_AT_ONCE / latency(lambda: forward(batch).scores.cpu())
            return name, alone, rate, forward(one).scores.softmax(1).cpu().numpy()

    yield measured("network alone, plain PyTorch", bundle.network)
    if bundle.device.type == "cuda":
        yield measured("network alone, as predict runs it", bundle.forward)


def api(trial: Trial) -> Iterator[Row]:
    classifier = trial.classifier
    units = parse_depth_unit(classifier.sensor.depth_unit)
    frames: list = [classifier.read(*pair).frame for pair in trial.files]
    arrays = [(f.rgb, (f.depth * units).round().astype(np.uint16)) for f in frames]

    def measured(name: str, pairs: list) -> Row:
        stream = cycle(pairs)
        alone = latency(lambda: classifier(*next(stream)))
        seconds, predictions = timed(lambda: classifier.many(pairs))
        return name, alone, len(pairs) / seconds, shares(predictions)

    yield measured("API, raw arrays", arrays)
    yield measured("API, files", trial.files)


def onnx(trial: Trial) -> Iterator[Row]:
    import onnxruntime

    frames = [trial.classifier.read(*pair).frame for pair in trial.files[:FRAMES_AT_ONCE]]
    camera = {"size": frames[0].rgb.shape[1::-1], "depth_size": frames[0].depth.shape[::-1]}
    camera["intrinsics"] = frames[0].intrinsics
    exported = depthscene.export(trial.run, trial.scratch / "model.onnx", format="onnx", **camera)
    session = onnxruntime.InferenceSession(exported.path, providers=["CPUExecutionProvider"])
    one, batch = (
        dict(
            zip(
                INPUTS,
                (each.numpy() for each in RawFrames.of(some, torch.device("cpu"))[:3]),
                strict=True,
            )
        )
        for some in (frames[:1], frames)
    )
    alone = latency(lambda: session.run(None, one))
    rate = len(frames) / latency(lambda: session.run(None, batch))
    yield "ONNX Runtime on the CPU, raw arrays", alone, rate, session.run(None, batch)[0]


def command(trial: Trial) -> Iterator[Row]:
    sensor = vars(trial.classifier.sensor)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in sensor.items() if value]

    def predict(*paths: Path) -> Any:
        return run_verb("predict", trial.run, *paths, *options)["predictions"]

    folders = [trial.scratch / "rgb", trial.scratch / "depth"]
    for folder, files in zip(folders, zip(*trial.files, strict=True), strict=True):
        folder.mkdir()
        for place, file in enumerate(files):
            shutil.copyfile(file, folder / f"{place:06d}{file.suffix}")
    alone, _ = timed(lambda: predict(*trial.files[0]))
    seconds, predictions = timed(lambda: predict(*folders))
    yield "command, start-up included", alone, len(trial.files) / seconds, shares(predictions)


def server(trial: Trial) -> Iterator[Row]:
    import httpx

    uploads = [{"rgb": rgb.read_bytes(), "depth": d.read_bytes()} for rgb, d in trial.files]
    with (
        depthscene.serve(trial.run, port=0, **vars(trial.classifier.sensor)) as running,
        httpx.Client(base_url=running.url, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(CLIENTS) as clients,
    ):

        def post(files: dict[str, bytes]) -> Any:
            return client.post("/predict", files=files).raise_for_status().json()

        list(clients.map(post, uploads[: 2 * CLIENTS]))
        stream = cycle(uploads)
        alone = latency(lambda: post(next(stream)))
        seconds, predictions = timed(lambda: list(clients.map(post, uploads)))
    yield f"server, 1 client and {CLIENTS}", alone, len(uploads) / seconds, shares(predictions)


PARTS = {part.__name__: part for part in (network, api, onnx, command, server)}


def untrained_alexnet(folder: Path) -> str:
    torch.manual_seed(0)
    method, classes = Acm(backbone="alexnet", weights="random"), tuple("abcdefghij")
    # A low temperature spreads the probabilities, so that agreement means something.
    sharpened = Network(method.encoder(pretrained=False), method.model(len(classes)), 0.02)
    for head in sharpened.model.heads.values():  # they start at zero
        head.reset_parameters()
    Bundle(method, classes, sharpened, torch.device("cpu")).save(Location.of(folder))
    return str(folder)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rgb", type=Path)
    parser.add_argument("depth", type=Path)
    parser.add_argument("--depth-unit", required=True)
    parser.add_argument("--intrinsics")
    parser.add_argument("--run")
    parser.add_argument("--frames", type=int, default=256)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))


def run(args: argparse.Namespace) -> None:
    files, agreed = pair_files(args.rgb, args.depth)[: args.frames], []
    with TemporaryDirectory() as scratch:
        model = args.run or untrained_alexnet(Path(scratch, "bundle"))
        classifier = depthscene.load(model, depth_unit=args.depth_unit, intrinsics=args.intrinsics)
        trial = Trial(model, classifier, files, Path(scratch))
        print(f"{machine()}, {torch.get_num_threads()} threads, {len(files)} frames")
        print_header("Way", "ms for one", "Frames a second", "Largest gap")
        expected = np.array(shares(classifier.many(files)))
        for part in args.parts:
            for name, alone, rate, found in PARTS[part](trial):
                gap = np.abs(found - expected[: len(found)]).max()
                agreed.append(gap <= (ONNX_TOLERANCE if part == "onnx" else TOLERANCE))
                print_row(name, f"{1000 * alone:,.2f}", f"{rate:,.0f}", f"{gap:.0e}")
    if not all(agreed):
        sys.exit(f"Probabilities differ by over {TOLERANCE}, or {ONNX_TOLERANCE} in ONNX.")
