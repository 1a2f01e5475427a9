"""An ONNX file takes raw frames, and says of them what `predict` says."""

import json
import logging
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import depthscene
from depthscene import UserError
from depthscene.data.decoding.images import read_frame
from depthscene.estimator.model import DepthEstimator
from depthscene.frames import Frame
from depthscene.inference.bundle import Bundle
from depthscene.inference.camera import Camera
from depthscene.inference.onnx import writing
from depthscene.inference.onnx.checking import Comparison
from depthscene.storage import Location
from geometry.estimators import save_estimator
from use.environments import link_environment

pytestmark = pytest.mark.onnx

ROOT, CPU = Path(__file__).parents[2], torch.device("cpu")


@pytest.fixture(scope="module")
def frames(captures):
    return [read_frame(*pair, **captures.sensor) for pair in captures.pairs]


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return depthscene.export(trained, tmp_path_factory.mktemp("onnx"), format="onnx")


def outputs(file, frames):
    feed = {name: np.stack([getattr(each, name) for each in frames]) for name in ("rgb", "depth")}
    feed["intrinsics"] = np.array([each.intrinsics for each in frames], np.float32)
    return onnxruntime.InferenceSession(file).run(["probabilities", "unknown", "sensors"], feed)


def assert_as_predict(file, model, frames, tolerance=0.02):
    classify = depthscene.load(model, depth_unit="m", intrinsics=frames[0].intrinsics)
    expected = classify.many((each.rgb, each.depth) for each in frames)
    probabilities, unknown, sensors = outputs(file, frames)
    shares = [list(each.probabilities.values()) for each in expected]
    np.testing.assert_allclose(probabilities, shares, atol=tolerance)
    assert unknown.tolist() == [each.unknown for each in expected]
    assert sensors.tolist() == [[s in each.sensors for s in ("rgb", "depth")] for each in expected]
    return expected


def test_the_file_agrees_with_evaluate(exported, frames, evaluated):
    model = onnx.load(exported.path)
    onnx.checker.check_model(model)
    classes = json.loads({each.key: each.value for each in model.metadata_props}["classes"])
    shares = outputs(exported.path, frames)[0]
    assert tuple(classes) == evaluated.classes
    np.testing.assert_allclose(shares, evaluated.probabilities, atol=0.02)
    assert np.median(abs(shares - evaluated.probabilities)) < 1e-4
    assert exported.inputs == {
        "rgb": "uint8 [frames, 96, 128, 3]",
        "depth": "float32 [frames, 96, 128]",
        "intrinsics": "float32 [frames, 4]",
    }
    assert exported.validation.same_labels == 1 and exported.validation.frames > 9
    assert [file.name for file in Path(exported.path).parent.iterdir()] == ["model.onnx"]
    assert sys.prefix.encode() not in Path(exported.path).read_bytes()


def test_holes_and_dead_sensors_are_judged_inside_it(exported, trained, frames):
    frame, random = frames[0], np.random.default_rng(0)
    holed = frame.depth.copy()
    holed[10:30], holed[40:44], holed[:, 50:54], holed[60, 60] = 0, np.nan, np.inf, 70
    night = random.integers(0, 4, frame.rgb.shape, np.uint8)
    night[:4, :30] = 255  # a timestamp
    none, sparse = 0 * frame.depth, frame.depth * (random.random(holed.shape) < 0.03)
    depths = [holed, none, sparse, frame.depth / 50]
    changed = [replace(frame, depth=depth) for depth in depths]
    changed += [replace(frame, rgb=night), replace(frame, rgb=0 * night, depth=none)]

    said = assert_as_predict(exported.path, trained, changed)
    assert [each.sensors for each in said[:4]] == [["rgb", "depth"], ["rgb"], ["rgb"], ["rgb"]]
    assert "rgb" not in said[4].sensors and said[5].unknown
    assert outputs(exported.path, [replace(frame, depth=1000 * frame.depth)])[2].tolist() == [
        [True, False]
    ]


def test_a_drivers_marks_for_no_reading_and_no_calibration(exported, frames):
    frame, far = frames[0], np.arange(128) < 50
    marked = [replace(frame, depth=np.where(far, np.float32(m), frame.depth)) for m in (0, 65.535)]
    plain, saturated = outputs(exported.path, marked)[0]
    np.testing.assert_allclose(saturated, plain, atol=1e-6)

    blind = [replace(frame, intrinsics=each) for each in ((0, 0, 1, 1), (np.nan,) * 4)]
    shares, _, sensors = outputs(exported.path, [replace(frame, depth=0 * frame.depth), *blind])
    np.testing.assert_allclose(shares[1:], shares[[0, 0]], atol=1e-6)
    assert sensors.tolist() == [[True, False]] * 3


def test_the_manuals_camera_loop_needs_only_onnx_runtime(exported, trained, frames, tmp_path):
    loop, node = re.findall(r"```python\n(.*?)```", (ROOT / "docs/robot.md").read_text(), re.DOTALL)
    compile(node, "room_node.py", "exec")
    (tmp_path / "camera_loop.py").write_text(loop)
    link_environment(["onnxruntime"], tmp_path / "site")
    shown = [*frames[:3], replace(frames[0], rgb=0 * frames[0].rgb, depth=0 * frames[0].depth)]
    for place, frame in enumerate(shown):
        millimetres = np.rint(1000 * frame.depth).astype(np.uint16)
        np.savez(
            tmp_path / f"{place}.npz",
            rgb=frame.rgb,
            millimetres=millimetres,
            intrinsics=frame.intrinsics,
        )

    command = [
        sys.executable,
        "-S",
        "camera_loop.py",
        exported.path,
        *sorted(tmp_path.glob("*.npz")),
    ]
    printed = subprocess.check_output(command, cwd=tmp_path, env={"PYTHONPATH": "site"}, text=True)
    said = assert_as_predict(exported.path, trained, shown)
    rooms = ["unknown" if each.unknown else each.label for each in said]
    assert [line.split("\t")[0] for line in printed.splitlines()] == rooms
    assert rooms[-1] == "unknown" != rooms[0]


def test_a_file_that_loses_a_point_is_refused(exported, trained, frames):
    bundle = Bundle.load(Location.of(trained.run) / "bundle", CPU)
    bundle.network.temperature *= -1  # so the bundle's labels are never the file's
    labels = bundle.scores(frames).argmax(1)
    with pytest.raises(UserError, match=r"file is right on 0\.0% and the bundle on 100\.0%"):
        Comparison(bundle, bundle.camera, Path(exported.path)).score(frames, labels)


def test_a_frozen_vit_for_a_wide_camera_in_each_precision(untrained, frames, tmp_path, monkeypatch):
    settings = {"backbone": "test_vit", "crop_size": 64, "frozen": True, "weights": "pretrained"}
    settings |= {"depth_scale": 0.5, "flip": True, "depth_input": "normals", "by_quality": True}
    bundle = untrained(**settings, pool=True, graph_nodes=0)
    wide = [
        Frame(
            cv2.resize(each.rgb[12:84], (1280, 720)),
            cv2.resize(each.depth[12:84], (848, 480), interpolation=cv2.INTER_NEAREST),
            each.intrinsics._replace(cy=36.5).resized((72, 128), (720, 1280)),
        )
        for each in frames[::6]
    ]
    traced, trace = [], writing.trace

    def trace_once(*arguments):  # tracing is most of the time, and the same for every precision
        import onnx_ir

        traced[:] = traced or [program := trace(*arguments), onnx_ir.to_proto(program.model)]
        traced[0].model = onnx_ir.from_proto(traced[1])
        return traced[0]

    monkeypatch.setattr(writing, "trace", trace_once)
    sizes, handlers = {}, logging.root.handlers.copy()
    for precision, tolerance in {"fp32": 0.002, "fp16": 0.01, "int8": 0.03}.items():
        file, camera = (
            tmp_path / f"{precision}.onnx",
            {"size": "1280x720", "depth_size": (848, 480)},
        )
        depthscene.export(bundle, file, format="onnx", precision=precision, **camera)
        said = assert_as_predict(file, bundle, wide, tolerance)
        sizes[precision] = file.stat().st_size
    assert np.ptp([list(each.probabilities.values()) for each in said], axis=0).max() > 0.03
    assert sizes["int8"] < sizes["fp16"] < sizes["fp32"]
    assert logging.root.handlers == handlers


def test_a_bundle_of_the_first_release_exports_and_says_that_it_has_no_threshold(
    frames, tmp_path, told
):
    bundle = shutil.copytree(ROOT / "tests/formats/runs-v1/dmp/bundle", tmp_path / "bundle")
    file = depthscene.export(bundle, tmp_path / "old.onnx", format="onnx", size="128x96").path
    assert "no threshold" in told.text
    said = assert_as_predict(file, bundle, frames[:4])
    assert all("no threshold" in each.notice and not each.unknown for each in said)
    metadata = onnxruntime.InferenceSession(file).get_modelmeta().custom_metadata_map
    assert "no threshold" in metadata["notice"]


def test_a_depth_estimator_goes_into_the_file(untrained, frames, tmp_path):
    bundle = Bundle.load(Location.of(untrained(depth_input="normals", graph_nodes=0)), CPU)
    estimator = DepthEstimator.load(save_estimator(tmp_path / "estimator"), CPU)
    camera = Camera((96, 128), (96, 128), frames[0].intrinsics)
    replace(bundle, estimator=estimator, camera=camera).save(Location.of(tmp_path / "bundle"))
    file = depthscene.export(tmp_path / "bundle", tmp_path / "model.onnx", format="onnx").path
    for frame in (frames[0], replace(frames[0], rgb=0 * frames[0].rgb)):
        assert_as_predict(file, tmp_path / "bundle", [frame])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": "720p"}, "as in 1280x720"),
        ({"size": "100000x9"}, "from 16 to 8192"),
        ({"size": "1280x720", "depth_size": "640x480"}, "cannot show the same view"),
        ({"size": "320x240", "intrinsics": "900,900,640,360"}, "principal point"),
    ],
)
def test_a_camera_that_cannot_be_is_refused(untrained, tmp_path, options, cause):
    with pytest.raises(UserError, match=cause):
        depthscene.export(untrained(), tmp_path / "model.onnx", format="onnx", **options)
    assert not list(tmp_path.iterdir())
