"""A prediction says what it rests on, and no verb harms what is not its own."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import depthscene
from depthscene import UserError
from depthscene.cli import app
from depthscene.inference.classifier import NO_COLOUR, NO_DEPTH
from depthscene.inference.novelty import NOT_CHECKED
from depthscene.results import Training
from depthscene.storage import Location


@pytest.fixture(scope="module")
def pair(captures):
    return [np.array(Image.open(file)) for file in captures.pairs[0]]


def test_a_frame_with_no_working_sensor_is_unknown(trained, captures, pair):
    classify, (rgb, depth) = depthscene.load(trained, **captures.sensor), pair
    sound, no_depth = classify(rgb, depth), classify(rgb, 0 * depth)
    assert (sound.unknown, sound.sensors, sound.notice) == (False, ["rgb", "depth"], None)
    assert (no_depth.unknown, no_depth.sensors) == (False, ["rgb"])
    assert no_depth.notice == f"{NO_DEPTH} {NOT_CHECKED}"
    noise = np.random.default_rng(0).integers(4, 12, rgb.shape, np.uint8)
    noise[:4, :30] = 255  # a timestamp
    for dead in (
        (0 * rgb, None),
        (noise, 0 * depth),
        (noise, np.full(depth.shape, 1e10)),
        (0 * rgb + 255, np.full(depth.shape, np.nan)),
    ):
        found = classify(*dead)
        assert (found.unknown, found.sensors) == (True, [])
        assert list(found.probabilities.values()) == [0.25] * 4


def test_one_working_sensor_is_named(untrained, captures, pair):
    rgb, depth = pair
    dark = depthscene.load(untrained(), **captures.sensor)(0 * rgb, depth)
    assert (dark.unknown, dark.sensors) == (False, ["depth"])
    assert dark.notice == f"{NO_COLOUR} {NOT_CHECKED}"
    assert depthscene.load(untrained(modalities=["depth"]), **captures.sensor)(
        rgb, 0 * depth
    ).unknown


@pytest.mark.parametrize("millimetres", [30, 80, 40_000])
def test_a_camera_loop_survives_an_obstacle_or_the_horizon(trained, captures, pair, millimetres):
    classify = depthscene.load(trained, **captures.sensor)
    found = classify(pair[0], np.full_like(pair[1], millimetres))
    assert (found.sensors, found.probabilities) == (["rgb"], classify(pair[0]).probabilities)
    assert "obstacle" in found.notice


@pytest.mark.parametrize("unit", [250, 5000])
def test_a_wrong_unit_is_noticed_in_every_frame(trained, captures, unit):
    sensor = captures.sensor | {"depth_unit": unit}
    found = depthscene.predict(trained, captures.folder, **sensor).predictions
    assert all("trained on. Check the depth unit" in each.notice for each in found)


def test_every_verb_doubts_the_depth_cameras_intrinsics(trained, captures, pair, tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    Image.fromarray(pair[0].repeat(2, 0).repeat(2, 1)).save(tmp_path / "in/a/1.jpg")
    Image.fromarray(pair[1]).save(tmp_path / "in/a/1.png")
    notices = [
        depthscene.ingest(tmp_path / "in", tmp_path / "set", workers=0, **captures.sensor).notices,
        depthscene.encode(tmp_path / "in", tmp_path / "hha", **captures.sensor).notices,
        [depthscene.predict(trained, tmp_path / "in", **captures.sensor).predictions[0].notice],
    ]
    assert all("not the depth camera's" in " ".join(each) for each in notices)


def test_a_turned_camera_is_noticed_and_stood_up(trained, pair):
    upright = depthscene.load(trained, depth_unit="mm")(*pair)
    turned = [np.rot90(each) for each in pair]
    assert "--rotate 90" in depthscene.load(trained, depth_unit="mm")(*turned).notice
    assert depthscene.load(trained, depth_unit="mm", rotate=90)(*turned) == upright


def test_the_table_shows_no_class_for_an_unknown_frame(untrained, tmp_path, capsys):
    Image.new("RGB", (64, 48)).save(tmp_path / "black.png")
    app(["predict", str(untrained()), str(tmp_path / "black.png")])
    assert "unknown" in (table := capsys.readouterr().out) and "%" not in table


def test_only_an_earlier_output_is_replaced(trained, rooms, captures, tmp_path):
    rgb, depth = captures.pairs[0]
    verbs = {
        "sheet.png": lambda out: depthscene.inspect(rooms, sheet=out),
        "plot.png": lambda out: depthscene.compare(trained, trained, plot=out),
        "hha.png": lambda out: depthscene.encode(depth, out, depth_unit="mm", overwrite=True),
        "page.html": lambda out: depthscene.predict(trained, rgb, explain=out),
    }
    for name, write in verbs.items():
        write(tmp_path / name)
        write(tmp_path / name)
    verbs["a.onnx"] = lambda out: depthscene.export(trained, out, format="onnx", overwrite=True)
    for name, write in verbs.items():
        (tmp_path / name).write_bytes(depth.read_bytes())
        with pytest.raises(UserError, match="exists and is not an"):
            write(tmp_path / name)
        assert (tmp_path / name).read_bytes() == depth.read_bytes()
    (tmp_path / "MLmodel").write_text("flavors: {sklearn: {}}")
    with pytest.raises(UserError, match="not an exported model"):
        depthscene.export(trained, tmp_path, format="mlflow", overwrite=True)


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("address", ["s3://KEY:hush/hush@bucket/a", "https://host/a?sig=hush"])
def test_no_error_repeats_a_secret(untrained, rooms, captures, tmp_path, kind, address):
    secret, bundle, here = kind(address), untrained(), {"scaling.workers": 0}
    (tmp_path / "manifest.csv").write_text(f"rgb,label\n{address},a")
    for call in [
        lambda: depthscene.ingest(secret, tmp_path / "set"),
        lambda: depthscene.ingest(tmp_path, secret),
        lambda: depthscene.ingest(tmp_path, tmp_path / "set"),
        lambda: depthscene.predict(bundle, secret),
        lambda: depthscene.predict(bundle, captures.pairs[0][0], explain=secret),
        lambda: depthscene.predict(secret, captures.pairs[0][0]),
        lambda: depthscene.load(bundle)(secret),
        lambda: depthscene.encode(secret, tmp_path, depth_unit="mm"),
        lambda: depthscene.train(secret, rooms),
        lambda: depthscene.train("acm-tiny", rooms, here | {"method.weights": secret}),
        lambda: depthscene.train("acm-tiny", rooms, here | {"method.epochs": secret}),
        lambda: depthscene.train("dmp", rooms, here | {"depth.estimator": secret}),
    ]:
        with pytest.raises(UserError) as refusal:
            call()
        assert "hush" not in repr(refusal.value)


def test_a_result_of_any_size_stands_for_its_run(trained, captures):
    large = Training(trained.run, None, trained.validation, {str(n): 0.0 for n in range(99)})
    assert Location.of(large).path == os.fspath(trained)
    assert depthscene.predict(large, captures.pairs[0][0]).predictions
