import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import depthscene
from depthscene import UserError
from depthscene.tracking import Store
from use.environments import link_environment

ELSEWHERE = """
import importlib.util, json, pathlib, sys
import mlflow, pandas
assert not importlib.util.find_spec("depthscene") and not importlib.util.find_spec("ray")
address, sensor, pairs = json.loads(sys.argv[1])
files = [[pathlib.Path(file).read_bytes() for file in pair] for pair in pairs]
table = pandas.DataFrame(files, columns=["rgb", "depth"]).assign(**sensor)
print(mlflow.pyfunc.load_model(address).predict(table).to_json(orient="split"))
"""


def test_a_registered_mlflow_model_predicts_in_another_environment(
    trained, captures, assert_agrees, tmp_path
):
    name, folder = Path(trained.run).name, tmp_path / "model"
    exported = depthscene.export(trained, folder, format="mlflow", register=name)
    assert exported.registered == f"models:/{name}/1"
    assert Store.configured().client().get_model_version(name, "1").run_id == trained.mlflow_run_id
    assert not [file for file in folder.rglob("*") if file.suffix in (".pkl", ".pt", ".pth")]

    link_environment((folder / "requirements.txt").read_text().split(), tmp_path / "site")
    job = json.dumps([exported.registered, captures.sensor, captures.pairs], default=str)
    store = {"MLFLOW_TRACKING_URI": Store.configured().uri, "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-S", "-c", ELSEWHERE, job],
        cwd=tmp_path,
        env=os.environ | store | {"PYTHONPATH": str(tmp_path / "site")},
        stdout=subprocess.PIPE,
        check=True,
    )
    table = pd.DataFrame(**json.loads(done.stdout))
    assert_agrees(table["label"], table[[f"p_{name}" for name in exported.classes]])


def test_an_mlflow_model_checks_its_signature_and_takes_missing_depth(
    untrained, captures, tmp_path
):
    bundle, (rgb, depth) = untrained(), captures.pairs[0]
    depthscene.export(bundle, tmp_path, format="mlflow")
    import mlflow

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", sys.path.copy())  # loading puts the model's own source first
        model = mlflow.pyfunc.load_model(tmp_path)
    expected = depthscene.predict(bundle, [rgb, rgb], [depth, None], depth_unit="mm").predictions
    expected = [list(each.probabilities.values()) for each in expected]
    table = pd.DataFrame({"rgb": rgb.read_bytes(), "depth": [depth.read_bytes(), None]})

    found = model.predict(table.assign(depth_unit="mm"))
    assert list(found["sensors"]) == ["rgb+depth", "rgb"] and not found["unknown"].any()
    found = found.filter(like="p_")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(
        model.predict(table[["rgb"]]).iloc[0, 1:4].tolist(), expected[1], 1e-4
    )
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        model.predict(table[["depth"]])


def test_nothing_is_overwritten_unasked_or_left_half_written(untrained, tmp_path, monkeypatch):
    bundle, model = untrained(), tmp_path / "model"
    depthscene.export(bundle, model, format="mlflow")
    first = (model / "MLmodel").read_text()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for name in [name for name in sys.modules if name.startswith("depthscene.") and "onnx" in name]:
        monkeypatch.delitem(sys.modules, name)
    for out, options, cause in [
        (model, {"format": "mlflow"}, "give --overwrite"),
        (tmp_path, {"format": "mlflow", "overwrite": True}, "not an exported model"),
        (model / "MLmodel" / "x", {"format": "mlflow"}, "cannot be written"),
        (tmp_path / "x", {"format": "tflite"}, "not known"),
        (tmp_path / "x", {"format": "onnx", "register": "x"}, "needs --format mlflow"),
        (tmp_path / "x", {"format": "mlflow", "precision": "int8"}, "need --format onnx"),
        (tmp_path / "x", {"format": "onnx", "precision": "int4"}, "not known"),
        (tmp_path / "x", {"format": "onnx"}, "the 'onnx' extra"),
    ]:
        with pytest.raises(UserError, match=cause):
            depthscene.export(bundle, out, **options)
    assert (model / "MLmodel").read_text() == first

    depthscene.export(untrained(("x", "y")), model, format="mlflow", overwrite=True)
    assert "p_x" in (model / "MLmodel").read_text()
    assert list(tmp_path.iterdir()) == [model]
