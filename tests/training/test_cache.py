"""A warm cache never changes a result, and a model has the weights that it was validated with."""

import csv
import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

import depthscene
from data.captures import HEADER, ingested, write_manifest
from depthscene import UserError, config
from depthscene.cache import encoders as cache
from depthscene.contracts import World
from depthscene.data.dataset import Dataset
from depthscene.data.ingest import packing
from depthscene.methods.acm.backbones.loading import TinyNet
from depthscene.runs.folder import Run
from depthscene.runtime.stages.fill_cache import encode_training_split
from depthscene.training.checkpoints import Checkpoint
from depthscene.training.feeds import open_shard

CPU = torch.device("cpu")
HERE = {"scaling.workers": 0, "scaling.device": "cpu", "method.epochs": 3}


def write_weights(file, seed):
    torch.manual_seed(seed)
    save_file(TinyNet().state_dict(), file)
    return {"method.weights": str(file), "method.frozen": True}


def replace_unseen(file, seed):
    """Other weights of the same size and date."""
    before = file.stat()
    write_weights(file, seed)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def method_of(overrides):
    return config.load("acm-tiny", {"data": "any"} | overrides).method


def frames_through_cache(dataset, method):
    blocks = encode_training_split(dataset, method, workers=0, device="cpu")
    return next(open_shard(blocks, dataset.rows("train"), World(CPU)).batches(1000))


edits = st.lists(st.sampled_from(["keep"] * 4 + ["lose", "drop", "relabel", "test"]), min_size=12)


@settings(max_examples=10)
@given(first=edits, second=edits, frozen=st.booleans())
def test_a_warm_cache_changes_nothing(rooms_manifest, tmp_path_factory, first, second, frozen):
    folder = tmp_path_factory.mktemp("edits")
    method = method_of(write_weights(folder / "w.safetensors", 0) if frozen else {})
    with rooms_manifest.open() as file:
        frames = list(csv.DictReader(file))[::7]

    def ingest(changes):
        rows = []
        for frame, change in zip(frames, ["keep", "keep", *changes], strict=False):
            rgb, depth = (str(rooms_manifest.parent / frame[kind]) for kind in ("rgb", "depth"))
            label, split = ("b" if change == "relabel" else "a"), change.replace("lose", "keep")
            split = "test" if split == "test" else "train"
            rows += [[rgb + "x" * (change == "lose"), depth, label, split]] * (change != "drop")
        manifest = write_manifest(folder, rows, ["rgb", "depth", "label", "split"])
        return ingested(manifest, folder / "set", depth_unit="mm", skip_bad=True, overwrite=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "SHARD_FRAMES", 4)
        for changes in (first, [c.replace("lose", "drop") for c in first], second):
            dataset = ingest(changes)
            patch.setenv("DEPTHSCENE_HOME", str(folder / "warm"))
            warm = frames_through_cache(dataset, method)
            patch.setenv("DEPTHSCENE_HOME", str(folder / dataset.folder))
            cold = frames_through_cache(dataset, method)
            torch.testing.assert_close(warm, cold, rtol=0, atol=0)


def test_a_block_of_other_frames_is_not_believed(rooms, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHSCENE_HOME", str(tmp_path))
    dataset, method = Dataset.open(rooms), method_of({})
    expected = frames_through_cache(dataset, method)
    shutil.copyfile(*sorted(tmp_path.glob("cache/encoded/*/*")))
    torch.testing.assert_close(frames_through_cache(dataset, method), expected)


def test_only_new_frames_are_encoded(rooms_manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHSCENE_HOME", str(tmp_path / "home"))
    encoded, encode = [], cache.encode
    monkeypatch.setattr(cache, "encode", lambda *a: encoded.extend(a[-1]) or encode(*a))
    with rooms_manifest.open() as file:
        rows = [[row[name] for name in HEADER] for row in csv.DictReader(file)]
    rows = [[*(str(rooms_manifest.parent / file) for file in row[:2]), *row[2:]] for row in rows]

    def newly_encoded(rows):
        manifest, before = write_manifest(tmp_path, rows), len(encoded)
        dataset = ingested(manifest, tmp_path / "set", depth_unit="mm", overwrite=True)
        frames_through_cache(dataset, method_of({}))
        return len(encoded) - before

    assert newly_encoded(rows[3:]) == 69
    assert newly_encoded([[*row[:2], row[2][:1], *row[3:]] for row in rows[3:]]) == 0
    assert newly_encoded(rows[::-1]) == 3
    assert newly_encoded([[*row[:3], "train", row[4]] for row in rows]) == 24


def test_a_second_evaluation_encodes_nothing(trained, monkeypatch):
    first = depthscene.evaluate(trained, workers=0)
    monkeypatch.setattr("depthscene.runtime.stages.score.encode", None)
    assert depthscene.evaluate(trained, workers=0) == first


def test_blocks_of_another_precision_are_not_used(rooms, tmp_path, monkeypatch):
    dataset, method = Dataset.open(rooms), method_of(write_weights(tmp_path / "w.safetensors", 0))
    for bf16, dtype in ((True, torch.float16), (False, torch.float32)):
        monkeypatch.setattr(cache, "has_bf16", lambda device, bf16=bf16: bf16)
        assert frames_through_cache(dataset, method)["rgb_summary"].dtype == dtype
    assert cache.training_blocks(dataset, method, "cuda") != cache.training_blocks(dataset, method)


def test_weights_are_known_by_their_content(rooms, tmp_path):
    dataset, file = Dataset.open(rooms), tmp_path / "w.safetensors"
    method = method_of(write_weights(file, 0))
    before, blocks = frames_through_cache(dataset, method), cache.training_blocks(dataset, method)
    replace_unseen(file, 1)
    assert not np.allclose(
        frames_through_cache(dataset, method)["rgb_summary"], before["rgb_summary"]
    )
    with pytest.raises(UserError, match="weights have changed"):
        blocks.make_encoder()


@pytest.mark.parametrize("frozen", [True, False])
def test_weights_that_change_under_a_run_are_refused_at_save_and_resume(
    rooms, tmp_path, monkeypatch, frozen
):
    file, name, save = tmp_path / "w.safetensors", f"changed-{frozen}", Checkpoint.save
    overrides = HERE | write_weights(file, 0) | {"method.frozen": frozen}
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", lambda *a, **k: (save(*a, **k), replace_unseen(file, 1)))
        with pytest.raises(UserError, match=r"w\.safetensors have changed"):
            depthscene.train(
                "acm-tiny", rooms, overrides | {"name": name, "checkpoints.interval_s": 0}
            )
    assert not Run.find(name).bundle.exists()
    with pytest.raises(UserError, match=r"w\.safetensors have changed"):
        depthscene.resume(name)
    write_weights(file, 0)
    resumed = depthscene.resume(name)
    assert resumed.validation == depthscene.train("acm-tiny", rooms, overrides).validation
