import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.captures import all_frames, ingested, write_frames, write_manifest
from data.recordings import clip, write_bag
from depthscene.columns import numbers_of, table_of
from depthscene.data.dataset import Dataset
from depthscene.errors import UserError

STORED = Path(__file__).parents[1] / "formats/dataset-v1"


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


def test_the_fingerprint_follows_the_depth(tmp_path):
    manifest = write_manifest(tmp_path, write_frames(tmp_path))
    in_mm, other = (ingested(manifest, tmp_path / str(u), depth_unit=u) for u in (1000, 1001))
    assert in_mm.fingerprint != other.fingerprint


def test_a_killed_writer_leaves_nothing_that_is_read_or_in_the_way(tmp_path):
    manifest, target = write_manifest(tmp_path, write_frames(tmp_path)), tmp_path / "set"
    script = """if True:
        import os, sys, depthscene
        from depthscene.data.writer import DatasetWriter
        DatasetWriter.commit = lambda *_: "torch" in sys.modules or os.kill(os.getpid(), 9)
        depthscene.ingest(*sys.argv[1:], depth_unit="mm", workers=0)
    """
    assert subprocess.run([sys.executable, "-c", script, manifest, target]).returncode == -9
    assert list(target.rglob("*.parquet"))
    with pytest.raises(UserError, match="not an ingested data set"):
        Dataset.open(target)
    assert len(all_frames(ingested(manifest, target, depth_unit="mm"))) == 6


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "text": st.none() | st.text(),
                "digest": st.none() | st.binary(min_size=2, max_size=2),
                "count": st.none() | st.integers(-(2**31), 2**31 - 1),
                "share": st.none() | st.floats(allow_nan=False),
                "pair": st.tuples(st.floats(0, 9), st.floats(0, 9)),
            }
        )
    )
)
def test_columns_are_what_pyarrow_makes(rows):
    kinds = "string", pa.binary(2), "int32", "float64", pa.list_(pa.float64(), 2)
    layout = pa.schema(zip(("text", "digest", "count", "share", "pair"), kinds, strict=True))
    (table := table_of(rows, layout)).validate(full=True)
    assert table == pa.Table.from_pylist(rows, layout)
    counts = table["count"].drop_null()[1:]
    assert numbers_of(counts).tolist() == counts.to_pylist()


def test_ingest_of_recordings_imports_no_slow_library(tmp_path):
    for n in range(3):
        write_bag(tmp_path / f"in/hall/{n}.bag", clip(4 * n))
    code = "import sys, depthscene as d; d.ingest('in', 'set'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert not {"pandas", "torch", "ray"} & set(imported.split())
