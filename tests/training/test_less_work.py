"""What makes the commands quick must change no answer."""

import json
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import depthscene
from depthscene import config
from depthscene.data.dataset import Dataset
from depthscene.methods.acm.backbones.blueprint import Blueprint
from depthscene.methods.acm.trunk import Trunk
from depthscene.numerics import products
from depthscene.numerics.precision import has_bf16
from depthscene.runs.folder import Run
from depthscene.runs.predictions import Predictions
from depthscene.tracking import Store
from depthscene.training.preflight import preflight


@pytest.fixture(scope="module")
def small_vit(tmp_path_factory):
    torch.manual_seed(0)
    file = tmp_path_factory.mktemp("weights") / "vit.safetensors"
    save_file(timm.create_model("test_vit", img_size=128).state_dict(), file)
    sizes = {"crop_size": 128, "image_size": 136, "graph_nodes": 4, "epochs": 20}
    settings = {"backbone": "test_vit", "weights": str(file), "learning_rate": 0.003} | sizes
    return {f"method.{name}": value for name, value in settings.items()}


def test_predict_agrees_with_evaluate_and_outlives_a_sensor(small_vit, rooms):
    run = depthscene.train("acm-fast", rooms, small_vit | {"validation.refit": False})
    assert Run.find(run).experiment().method.depth_scale == 0.5
    depthscene.evaluate(run)
    stored = Predictions.load(Run.find(run).evaluations / "test.parquet")
    frames, bundle = Dataset.open(rooms).read_rows(stored.rows), depthscene.load(run).bundle
    np.testing.assert_allclose(bundle.scores(frames), stored.scores, atol=1e-3)

    for dead, alive in ({"depth": None}, "rgb"), ({"rgb": 0 * frames[0].rgb}, "depth"):
        scores, _, used = bundle.judge(type(f)(**vars(f) | dead) for f in frames)
        assert used == [[alive]] * len(frames)
        assert (scores.argmax(1) == stored.labels).mean() > 0.3


@pytest.mark.parametrize("change", [{"method.graph_nodes": 25}, {"method.crop_size": 112}])
def test_depth_keeps_its_size_where_half_will_not_do(change, small_vit, rooms):
    told, experiment = [], config.load("acm-fast", small_vit | change | {"data": rooms})
    assert preflight(experiment, Dataset.open(rooms), told.append).method.depth_scale == 1
    assert "depth_scale" in told[0]


def test_onednn_gives_the_features_that_mkl_does(monkeypatch):
    trunk, found = Trunk(Blueprint("test_vit", 64), True, "random").eval(), []
    images = 255 * torch.rand(3, 3, 64, 64)
    for by_onednn in (False, True):
        monkeypatch.setattr(products, "_is_amd_with_avx512", lambda answer=by_onednn: answer)
        with torch.no_grad():
            found.append(trunk(images))
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


def test_bf16_is_not_used_where_onednn_may_not_use_its_instructions(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "avx2")
    assert not has_bf16.__wrapped__(torch.device("cpu"))


def test_the_evaluate_command_leaves_mlflow_to_another_process(rooms):
    trained = depthscene.train("acm-tiny", rooms, {"method.epochs": 1})
    script = """if True:
        import sys, depthscene
        print(depthscene.evaluate(sys.argv[1], split="train").overall_accuracy)
        assert "mlflow" not in sys.modules
    """
    printed = subprocess.check_output([sys.executable, "-c", script, trained.run])
    metrics = Store.configured().client().get_run(trained.mlflow_run_id).data.metrics
    assert metrics["train.overall_accuracy"] == float(printed)


def test_a_small_job_on_one_machine_never_imports_ray(rooms_manifest, tmp_path):
    script = """if True:
        import sys, depthscene
        depthscene.ingest(sys.argv[1], sys.argv[2], depth_unit="mm")
        run = depthscene.train("acm-tiny", sys.argv[2], {"method.epochs": 1})
        print([depthscene.evaluate(run).count, int("ray" in sys.modules)])
    """
    output = subprocess.check_output([sys.executable, "-c", script, rooms_manifest, tmp_path / "d"])
    assert json.loads(output) == [24, 0]
