import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from data.captures import all_frames
from depthscene.data.dataset import Dataset
from depthscene.data.writer import DatasetWriter
from depthscene.errors import UserError
from depthscene.storage import Location

STORED = Path(__file__).parents[1] / "formats/dataset-v1"


def rewrite(dataset, writer, depth_of=lambda frame: frame.depth):
    return [
        writer.sink.write_with_depth(dataset, n, list(map(depth_of, dataset.read_shard(n)[1])))
        for n in dataset.shards()
    ]


def test_version_1_opens():
    dataset = Dataset.open(STORED)
    assert (dataset.classes, dataset.splits) == (("hall", "office"), {"train": 2, "test": 1})
    assert dataset.rows("train").tolist() == [1, 2]
    for n, frame in zip((1, 2, 0), dataset.read_rows([2, 0, 1]), strict=True):
        assert frame.rgb.shape == (12, 16, 3) and (frame.rgb == (10 * n, 100, 200)).all()
        assert np.rint(frame.depth * 1000).ravel().tolist() == [*2000 + 100 * n + np.arange(48)]
        assert frame.intrinsics == (14, 14, 8.5, 6.5)
    assert dataset.read_shard(dataset.shards("test")[0], "train")[1] == []
    with pytest.raises(UserError, match="It has: train, test"):
        dataset.rows("val")
    assert len(pickle.dumps(dataset)) < 1500 and pickle.loads(pickle.dumps(dataset)) == dataset


def test_a_missing_newer_or_damaged_data_set_is_named(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        Dataset.open(tmp_path / "set")
    dataset = Dataset.open(shutil.copytree(STORED, tmp_path / "set"))
    shard = tmp_path / "set" / dataset.folder / "0000001.parquet"
    shard.write_bytes(shard.read_bytes().replace(b"IDAT", b"IDAX"))
    with pytest.raises(UserError, match=r"damaged: 0000001\.parquet"):
        all_frames(dataset)
    for version, cause in ((2, "Upgrade"), (1, "damaged")):
        (tmp_path / "set/dataset.json").write_text(json.dumps({"format_version": version}))
        with pytest.raises(UserError, match=cause):
            Dataset.open(tmp_path / "set")


def test_of_two_writers_of_a_cache_entry_the_first_to_commit_stands(tmp_path):
    original, target = Dataset.open(STORED), Location.of(tmp_path / "derived")
    with DatasetWriter(target, shared=True) as slow:
        late = rewrite(original, slow, lambda frame: frame.depth * 2)
        with pytest.raises(UserError, match="not an ingested data set"):
            Dataset.open(target)
        with DatasetWriter(target, shared=True) as quick:
            first = quick.commit(rewrite(original, quick), "metric", {})
        assert slow.commit(late, "relative", {}) == first
    assert {entry.name for entry in target.children()} == {"dataset.json", first.folder}
    assert first.fingerprint == original.fingerprint
    assert first.index["name"] == original.index["name"]


def test_the_fingerprint_follows_the_depth(tmp_path):
    original = Dataset.open(STORED)
    with DatasetWriter(Location.of(tmp_path / "derived")) as writer:
        shards = rewrite(original, writer, lambda frame: frame.depth + 0.001)
        assert writer.commit(shards, "metric", {}).fingerprint != original.fingerprint


def test_a_killed_writer_leaves_nothing_that_is_read_or_in_the_way(tmp_path):
    script = f"""
import os, sys
from depthscene.data.writer import Dataset, DatasetWriter, Location
with DatasetWriter(Location.of({str(tmp_path)!r})) as writer:
    writer.sink.write_with_depth(Dataset.open({str(STORED)!r}), 1, [None])
    assert "torch" not in sys.modules
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    with pytest.raises(UserError, match="not an ingested data set"):
        Dataset.open(tmp_path)
    with DatasetWriter(Location.of(tmp_path)) as writer:
        again = writer.commit(rewrite(Dataset.open(STORED), writer), "metric", {})
    assert len(all_frames(again)) == 3
