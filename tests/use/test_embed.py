import csv

import numpy as np
import pyarrow.parquet as pq
import pytest

import depthscene
from data.recordings import clip, write_bag
from depthscene import UserError
from depthscene.data.dataset import Dataset


def features(file):
    return np.stack(pq.read_table(file)["features"].to_numpy())


@pytest.fixture(scope="module")
def bundle(untrained):
    return untrained()


@pytest.mark.ray
def test_zero_one_and_two_workers_give_the_same_rows(cluster, bundle, rooms, tmp_path):
    here, *on_ray = (
        pq.read_table(depthscene.embed(bundle, rooms, tmp_path / "f.parquet", workers=n).path)
        for n in (0, 1, 2)
    )
    dataset = Dataset.open(rooms)
    for column in ("name", "group", "split"):
        assert here[column].to_pylist() == dataset.index[column].to_pylist()
    assert here["label"].to_pylist() == [
        dataset.classes[n] for n in dataset.index["label"].to_numpy()
    ]
    assert on_ray == [here, here]


def test_files_give_the_features_of_load_with_any_labels(
    bundle, rooms_manifest, captures, tmp_path
):
    model, out = depthscene.load(bundle, **captures.sensor), tmp_path / "f.parquet"
    with rooms_manifest.open() as file:
        rows = list(csv.DictReader(file))[::20]
    for row in rows:
        row |= {kind: rooms_manifest.parent / row[kind] for kind in ("rgb", "depth")}
    result = depthscene.embed(bundle, rows, out, depth_unit="mm")
    expected = np.stack([model.embed(row["rgb"], row["depth"]) for row in rows])
    assert (result.count, result.width) == expected.shape
    np.testing.assert_allclose(features(out), expected, atol=1e-5)
    assert pq.read_table(out)["label"].to_pylist() == [row["label"] for row in rows]

    rows.append(rows[0] | {"label": rows[0]["label"].upper()})
    depthscene.embed(bundle, rows, out, depth_unit="mm")
    assert pq.read_table(out)["label"][-1] == pq.read_table(out)["label"][0]

    result = depthscene.embed(bundle, [{"rgb": row["rgb"], "split": "valid"} for row in rows], out)
    assert pq.read_table(out)["split"].to_pylist() == ["val"] * len(rows)
    assert pq.read_table(out)["label"].to_pylist() == [None] * len(rows)
    assert "colour image alone" in result.notices[0]


def test_a_recordings_rows_have_their_times(bundle, tmp_path):
    frames, out = clip(0, 6), tmp_path / "f.parquet"
    depthscene.embed(bundle, write_bag(tmp_path / "a.bag", frames), out, every=0.1)
    assert pq.read_table(out)["time"].to_pylist() == pytest.approx([0, 0.1], abs=1e-5)


def test_a_failure_leaves_what_was_there(bundle, captures, tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(b"not a picture")
    good, out = {"rgb": captures.pairs[0][0]}, tmp_path / "f.parquet"
    depthscene.embed(bundle, [good], out)
    before = out.read_bytes()
    with pytest.raises(UserError, match=r"broken\.jpg"):
        depthscene.embed(bundle, [good, {"rgb": broken}], out)
    assert out.read_bytes() == before

    pq.write_table(pq.read_table(out).replace_schema_metadata(), out)
    with pytest.raises(UserError, match="left alone"):
        depthscene.embed(bundle, [good], out)
    with pytest.raises(UserError, match="cannot be written"):
        depthscene.embed(bundle, [good], broken / "f.parquet")
    assert {file.name for file in tmp_path.iterdir()} == {"broken.jpg", "f.parquet"}
