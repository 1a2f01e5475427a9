import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy.stats import spearmanr

import depthscene
from depthscene.api.datasets import ingest
from depthscene.cache.block_format import unpack
from depthscene.data.dataset import Dataset
from depthscene.data.rooms import write_rooms
from depthscene.errors import RunError, UserError
from depthscene.estimator.model import DepthEstimator, depth_kind
from depthscene.frames import Frame, Intrinsics
from depthscene.inference.bundle import Bundle
from depthscene.methods.dmp import Dmp
from depthscene.runtime.stages.fill_cache import encode_training_split
from depthscene.storage import Location
from geometry.estimators import save_estimator

CPU = torch.device("cpu")
METRIC = {"depth_estimation_type": "metric", "max_depth": 10}


def noise(*size):
    rgb = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    return Frame(rgb, None, Intrinsics.assumed(*size))


def library_prediction(folder, frame):
    pipeline = transformers.pipeline("depth-estimation", folder, device="cpu")
    return pipeline(Image.fromarray(frame.rgb))["predicted_depth"].numpy()


@pytest.fixture(scope="module")
def metric(tmp_path_factory):
    return save_estimator(tmp_path_factory.mktemp("metric"), **METRIC)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    manifest = write_rooms(folder / "raw", classes=2, rooms_per_class=4, views=1, size=(48, 64))
    ingest(manifest, folder / "set", depth_unit="mm", workers=0)
    return Dataset.open(folder / "set")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_metric_depth_is_the_librarys_whatever_the_batch_and_survives_saving(
    metric, tmp_path, device
):
    frames = [noise(48, 64), noise(900, 600), noise(3, 3), noise(1, 2000)]
    estimator = DepthEstimator.load(metric, torch.device(device))
    depths = [frame.depth for frame in estimator(frames)]
    assert [depth.shape for depth in depths] == [(48, 64), (320, 213), (3, 3), (1, 320)]
    assert depths[0].std() > 0.01
    np.testing.assert_allclose(depths[0], library_prediction(metric, frames[0]), atol=1e-3)
    estimator.save(tmp_path)
    again = DepthEstimator.load(str(tmp_path), torch.device(device))
    assert again.kind == "metric"
    np.testing.assert_array_equal(again(frames[:1])[0].depth, depths[0])


@pytest.mark.parametrize("family", ["depth_anything", "dpt"])
def test_relative_disparity_becomes_depth_on_a_common_scale(tmp_path, family):
    folder, frame = save_estimator(tmp_path, family), noise(48, 64)
    estimator = DepthEstimator.load(folder, CPU)
    depth = estimator([frame])[0].depth
    assert estimator.kind == "relative"
    assert (depth.min(), depth.max()) == (1, 10)
    assert spearmanr(depth.ravel(), library_prediction(folder, frame).ravel()).statistic < -0.9


def test_zoedepths_padding_is_taken_off(tmp_path):
    folder = save_estimator(tmp_path, "zoedepth", bottleneck_features=8, num_relative_features=8)
    frame = noise(48, 64)
    depth = DepthEstimator.load(folder, CPU)([frame])[0].depth
    np.testing.assert_allclose(depth, library_prediction(folder, frame), atol=1e-4)


@pytest.mark.parametrize(
    ("config", "kind"),
    [
        (transformers.DepthAnythingConfig(), "relative"),
        (transformers.DepthAnythingConfig(**METRIC), "metric"),
        (transformers.DPTConfig(), "relative"),
        (transformers.GLPNConfig(), "metric"),
        (transformers.ZoeDepthConfig(), "metric"),
        (transformers.DepthProConfig(use_fov_model=True), "metric"),
        (transformers.DepthProConfig(use_fov_model=False), "relative"),
    ],
)
def test_the_kind_comes_from_the_config_and_not_the_name(tmp_path, config, kind):
    config.save_pretrained(tmp_path / "metric")
    (tmp_path / "metric/model.safetensors").touch()
    assert depth_kind(str(tmp_path / "metric")) == kind


def test_a_hub_name_is_found_in_the_hubs_cache(metric, tmp_path, monkeypatch):
    repository, revision = tmp_path / "models--lab--depth", "0" * 40
    shutil.copytree(metric, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert DepthEstimator.load("lab/depth", CPU).kind == "metric"
    for name in ("lab/other", str(tmp_path / "no/such/folder")):
        with pytest.raises(UserError, match="not a folder, and could not be fetched"):
            depth_kind(name)


def edit_weights(folder, edit):
    file = Path(folder) / "model.safetensors"
    save_file(edit({name: weight.clone() for name, weight in load_file(file).items()}), file)


def without_head(weights):
    return {name: weight for name, weight in weights.items() if not name.startswith("head")}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickled weights"),
        (lambda f: (f / "model.safetensors").write_bytes(b"short"), "cannot be loaded"),
        (lambda f: edit_weights(f, without_head), "lacks 6 of its weights"),
        (lambda f: (f / "preprocessor_config.json").unlink(), "image processor"),
        (lambda f: (f / "config.json").write_text("{"), "config.json"),
        (lambda f: (f / "config.json").write_text(json.dumps({"model_type": "vit"})), "model_type"),
    ],
)
def test_a_model_that_is_not_whole_is_refused(metric, tmp_path, damage, cause):
    damage(shutil.copytree(metric, tmp_path / "copy"))
    with pytest.raises(UserError, match=cause):
        DepthEstimator.load(str(tmp_path / "copy"), CPU)


def cached_depths(dataset, estimator, workers=0):
    """The depth under each of DMP's patches, for the training frames."""
    blocks = encode_training_split(dataset, Dmp(), str(estimator), workers=workers, device="cpu")
    return blocks.folder, unpack(blocks.read(0))["places"][..., 2]


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.ray)])
def test_training_frames_are_encoded_with_the_estimators_depth(
    dataset, metric, tmp_path, request, workers
):
    if workers:
        request.getfixturevalue("cluster")
    estimator = shutil.copytree(metric, tmp_path / "estimator")
    (estimator / "note.json").write_text(str(workers))  # a cache entry of its own
    frames = DepthEstimator.load(metric, CPU)(dataset.read_shard(0)[1])
    expected = Dmp().encoder(pretrained=False).prepare(frames, CPU)["places"][..., 2]
    np.testing.assert_allclose(cached_depths(dataset, estimator, workers)[1], expected, atol=1e-3)


def test_the_cache_follows_the_weights_and_holds_only_whole_entries(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHSCENE_HOME", str(tmp_path / "home"))
    folder = save_estimator(tmp_path / "estimator", **METRIC)
    entry, depths = cached_depths(dataset, folder)
    assert cached_depths(dataset, shutil.copytree(folder, tmp_path / "moved"))[0] == entry

    edit_weights(folder, lambda weights: weights | {"head.conv3.bias": torch.tensor([np.nan])})
    with pytest.raises(RunError, match="not finite"):
        cached_depths(dataset, folder)
    assert len(list(tmp_path.glob("home/cache/encoded/*/*"))) == 1
    edit_weights(folder, lambda weights: weights | {"head.conv3.bias": torch.ones(1)})
    assert not np.allclose(cached_depths(dataset, folder)[1], depths)


def test_a_bundle_predicts_from_colour_alone_once_its_estimator_is_gone(dataset, metric, tmp_path):
    estimator = shutil.copytree(metric, tmp_path / "estimator")
    settings = {"method.codewords": 8, "method.depth_clusters": 2, "method.svm_c": 1}
    settings |= {"depth.estimator": str(estimator), "scaling.workers": 0}
    run = depthscene.train("dmp", str(dataset.location), settings).run
    shutil.rmtree(estimator)
    bundle, frames = Bundle.load(Location.of(run) / "bundle", CPU), dataset.read_rows(range(2))
    colour_only = [replace(frame, depth=None) for frame in frames]
    np.testing.assert_array_equal(bundle.scores(colour_only), bundle.scores(frames))
    without_estimator = replace(bundle, estimator=None)
    assert not np.allclose(without_estimator.scores(colour_only), bundle.scores(colour_only))
    dark = replace(frames[0], rgb=0 * frames[0].rgb)
    assert bundle.judge([frames[0], dark]).sensors == [["rgb"], []]
    assert depthscene.evaluate(run, workers=0).count == 2


def test_relative_depth_is_refused_for_hha(dataset, tmp_path):
    settings = {"depth.estimator": save_estimator(tmp_path), "scaling.workers": 0}
    with pytest.raises(UserError, match="relative depth"):
        depthscene.train("acm-tiny", str(dataset.location), settings)
