import csv
import hashlib
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import depthscene
from depthscene import UserError
from depthscene.cli import app
from depthscene.inference import bundle as bundles
from depthscene.inference.classifier import NO_DEPTH, NO_INTRINSICS
from depthscene.inference.novelty import NOT_CHECKED
from depthscene.numerics.full_precision import full_precision
from depthscene.runtime.stages import predict as runtime

REMARKS = ("unknown", "sensors", "notice")


def parts(predictions):
    return [p.label for p in predictions], [list(p.probabilities.values()) for p in predictions]


def test_files_folders_and_arrays_give_what_evaluate_gave(trained, captures, assert_agrees):
    files = list(zip(*captures.pairs, strict=True))
    arrays = [np.stack([Image.open(file) for file in kind]) for kind in files]
    contents = [[file.read_bytes() for file in kind] for kind in files]
    folders = captures.folder / "rgb", captures.folder / "depth"
    for inputs in (arrays, contents, files, folders, [captures.folder]):
        predictions = depthscene.predict(trained, *inputs, **captures.sensor).predictions
        assert_agrees(*parts(predictions))
    assert [p.rgb for p in predictions] == list(map(str, files[0]))

    classifier = depthscene.load(trained, **captures.sensor | {"depth_unit": "m"})
    assert_agrees(*parts([classifier(rgb, mm / 1000) for rgb, mm in zip(*arrays, strict=True)]))


def test_the_command_needs_only_the_bundle(trained, captures, assert_agrees, tmp_path):
    shutil.copytree(Path(trained.run, "bundle"), tmp_path / "copied")
    script = (
        "import sys; sys.modules.update(ray=None, mlflow=None, optuna=None, matplotlib=None);"
        "from depthscene.cli import main; main()"
    )
    words = ["predict", "copied", captures.folder, "--depth-unit", "mm", "--json"]
    done = subprocess.run(
        [sys.executable, "-c", script, *words, "--intrinsics", captures.sensor["intrinsics"]],
        cwd=tmp_path,
        env=os.environ | {"DEPTHSCENE_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    found = json.loads(done.stdout)["predictions"]
    assert_agrees([p["label"] for p in found], [list(p["probabilities"].values()) for p in found])
    assert not (tmp_path / "empty").exists()


@pytest.mark.ray
def test_many_files_go_through_ray_data(cluster, untrained, captures, monkeypatch):
    bundle = untrained()
    here = depthscene.predict(bundle, captures.folder, depth_unit="mm").predictions
    monkeypatch.setattr(runtime, "MOST_WITHOUT_RAY", 10)
    monkeypatch.setattr(runtime, "Stage", partial(runtime.Stage, least_for_ray=0))
    monkeypatch.setattr(bundles.Bundle, "judge", None)  # so only another process can answer
    monkeypatch.chdir(captures.folder)
    there = depthscene.predict(bundle, "rgb", "depth", depth_unit="mm").predictions

    np.testing.assert_allclose(parts(there)[1], parts(here)[1], atol=1e-5)
    assert [p.rgb for p in there] == [f"rgb/{rgb.name}" for rgb, _ in captures.pairs]


def test_what_is_assumed_is_told_once(trained, captures, told):
    with_none = depthscene.predict(trained, captures.folder / "rgb").predictions
    classifier = depthscene.load(trained, depth_unit="mm")
    with_depth = [classifier(*pair) for pair in captures.pairs[:2]]

    assert told.messages == [NO_DEPTH, NOT_CHECKED, NO_INTRINSICS]
    assert sum(with_none[0].probabilities.values()) == pytest.approx(1)
    assert with_none[0].probabilities != pytest.approx(with_depth[0].probabilities, abs=1e-4)


def test_a_model_of_one_modality(untrained, captures, told):
    rgb = captures.pairs[0][0]
    depthscene.predict(untrained(modalities=["rgb"]), rgb)
    assert not told.messages
    with pytest.raises(UserError, match="depth alone"):
        depthscene.predict(untrained(modalities=["depth"]), rgb)


def test_bad_input_names_its_cause(untrained, captures, tmp_path):
    bundle, (rgb, depth), pixels = untrained(), captures.pairs[0], np.zeros((8, 8, 3), np.uint8)
    (cut := tmp_path / "cut.jpg").write_bytes(rgb.read_bytes()[:900])
    (empty := tmp_path / "empty").mkdir()
    mm = {"depth_unit": "mm"}
    for inputs, options, cause in [
        ((rgb, depth), {}, "depth unit is not declared"),
        ((rgb, depth), {"depth_unit": "m"}, "absurd for a room"),
        ((rgb,), {"intrinsics": "1,2,3"}, "not four numbers"),
        ((depth, rgb), mm, "swapped"),
        ((cut,), {}, "cut.jpg: is truncated"),
        ((tmp_path / "gone.jpg",), {}, "gone.jpg: there is no such"),
        ((empty,), {}, "holds no images"),
        ((rgb.parent, depth), mm, "only one is a folder"),
        ((pixels / 255,), {}, "Give uint8"),
        ((pixels, depth), mm, "both as NumPy arrays"),
        (([rgb, rgb], [depth]), mm, "as many depth maps"),
        ((rgb,), {"explain": rgb}, "should end in .html"),
        ((rgb,), {"device": "gpu"}, "'gpu' is not known"),
        ((rgb,), {"workers": -1}, "--workers is -1"),
    ]:
        with pytest.raises(UserError, match=cause):
            depthscene.predict(bundle, *inputs, **options)
    with pytest.raises(UserError, match="No run has"):
        depthscene.predict("nowhere", rgb)


def test_large_frames_are_decoded_few_at_a_time(untrained, captures, monkeypatch):
    classifier, sizes = depthscene.load(untrained(), **captures.sensor), []
    expected = classifier.many(captures.pairs[:5])
    monkeypatch.setattr(bundles, "PIXELS_AT_ONCE", 2 * 96 * 128)
    classifier.bundle.network.register_forward_hook(
        lambda *call: sizes.append(len(call[-1].scores))
    )

    found = classifier.many(captures.pairs[:5])

    assert sizes == [2, 2, 1]
    np.testing.assert_allclose(parts(found)[1], parts(expected)[1], atol=1e-5)


def test_names_stay_text_in_csv_and_the_table(untrained, captures, tmp_path, monkeypatch, capsys):
    classes = ("=1+1", "@[red]<script>", '-a,"b";=2')
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(captures.pairs[0][0], "=1+1.jpg")
    bundle = str(untrained(classes))
    expected = depthscene.predict(bundle, "=1+1.jpg").predictions[0]

    app(["predict", bundle, "=1+1.jpg", "--csv"])
    headings, row = csv.reader(io.StringIO(capsys.readouterr().out))
    assert headings == ["rgb", "label", *(f"p_{name}" for name in classes), *REMARKS]
    assert row[:2] == ["'=1+1.jpg", f"'{expected.label}"]
    assert list(map(float, row[2:5])) == pytest.approx(parts([expected])[1][0], abs=1e-6)

    app(["predict", str(untrained(classes[:2])), "=1+1.jpg"])
    assert "@[red]<script>" in capsys.readouterr().out


def test_threads_never_see_tf32_and_leave_the_switches_as_they_were():
    def look(_):
        with full_precision(torch.device("cuda")):
            time.sleep(0.002)
            return torch.backends.cudnn.conv.fp32_precision

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(look, range(20))) == {"ieee"}
    assert torch.backends.cudnn.allow_tf32


def rewrite_header(folder, **changes):
    header = folder / "bundle.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | changes))


class TouchesWhenLoaded:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def swap_in_a_pickle(folder):
    content = pickle.dumps(TouchesWhenLoaded(folder / "unpickled"))
    (folder / "weights.safetensors").write_bytes(content)
    rewrite_header(folder, sha256={"weights.safetensors": hashlib.sha256(content).hexdigest()})


DAMAGE = {
    "format version 99": lambda folder: rewrite_header(folder, format_version=99),
    "has no bundle.json": lambda folder: (folder / "bundle.json").unlink(),
    "damaged: bundle.json": lambda folder: (folder / "bundle.json").write_text('{"format'),
    "weights.safetensors is missing": lambda folder: (folder / "weights.safetensors").unlink(),
    "not the file that was saved": lambda folder: os.truncate(folder / "weights.safetensors", 999),
    "damaged.*size mismatch": lambda folder: rewrite_header(folder, classes=["a", "b"]),
    "damaged.*temperature": lambda folder: rewrite_header(folder, temperature=0),
    "damaged.*SafetensorError": swap_in_a_pickle,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_or_newer_bundle_is_refused(untrained, cause):
    DAMAGE[cause](folder := untrained())
    with pytest.raises(UserError, match=cause):
        depthscene.load(folder)
    assert not (folder / "unpickled").exists()
