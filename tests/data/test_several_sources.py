"""Manifests of recordings, tables in Python, and new sources joined to old data sets."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import depthscene
from data.captures import HEADER, all_frames, ingested, save, write_frames, write_manifest
from data.recordings import clip, number_of, write_bag, write_tum
from depthscene.cli import app
from depthscene.data.dataset import Dataset
from depthscene.errors import UserError


def test_one_tour_labels_several_rooms(tmp_path):
    write_bag(tmp_path / "tour.bag", clip(0, 12), rate=2)
    write_tum(tmp_path / "seq", clip(20))
    rows = [
        ["tour.bag", "hall", "", "1.5", ""],
        ["tour.bag", "den", "1700000002.5", "1700000004", "flat 2"],
        ["seq", "den", "", "", ""],
        ["./tour.bag", "hall", "0:05", "", ""],
    ]
    manifest = write_manifest(tmp_path, rows, ["recording", "label", "Start (s)", "end", "group"])
    dataset = ingested(manifest, tmp_path / "set", depth_unit="mm")
    labels = (dataset.classes[label] for label in dataset.index["label"].to_pylist())
    numbers = map(number_of, all_frames(dataset))
    assert list(zip(numbers, labels, dataset.index["group"].to_pylist(), strict=True)) == [
        *((n, "hall", "tour.bag") for n in (0, 1, 2)),
        *((n, "den", "flat 2") for n in (5, 6, 7)),
        *((n, "den", "seq") for n in (20, 21, 22, 23)),
        *((n, "hall", "tour.bag") for n in (10, 11)),
    ]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("start,end\na.bag,x,0,2\na.bag,y,1,3", "overlap from 1 s"),
        ("start,end\na.bag,x,60,70", "line 2: no time lies from 60 to 70"),
        ("start,end\na.bag,x,0.6,0.9", "no colour frame from 0.6 to 0.9 s"),
        ("start,end\na.bag,x,noon,", "neither seconds nor"),
        ("start_frame,end_frame\na.bag,x,0,2", "times in seconds"),
        ("start,duration\na.bag,x,0,1", "times in seconds"),
        ("from_frame,to_frame\na.bag,x,0,1", "times in seconds"),
        ("t0,t1\na.bag,x,00:00:00,00:01:00", "is 60 s into a recording of 1.5 s"),
        ("start,end\ngone.bag,x,,", "gone.bag: is missing"),
    ],
)
def test_faulty_rows_of_recordings(tmp_path, table, cause):
    write_bag(tmp_path / "a.bag", clip(0), rate=2)
    with pytest.raises(UserError, match=cause):
        ingested(save(tmp_path / "m.csv", f"rgb,label,{table}".encode()), tmp_path / "set")


def test_new_recordings_join_a_data_set_whose_sources_are_gone(tmp_path):
    for n in range(6):
        write_bag(tmp_path / f"monday/{'hall' if n < 5 else 'den'}/{n % 5}.bag", clip(4 * n))
    old = ingested(tmp_path / "monday", tmp_path / "set")
    before, frames = old.index.select(["name", "split", "group", "frame_digest"]), len(old.index)
    shutil.rmtree(tmp_path / "monday")
    write_bag(tmp_path / "tuesday/Den/0.bag", clip(40))
    write_bag(tmp_path / "attic/1.bag", clip(50))

    words = [tmp_path / name for name in ("set", "tuesday", "attic/1.bag", "set")]
    app(["ingest", *map(str, words), "--overwrite", "--workers", "0"])
    new = Dataset.open(tmp_path / "set")
    assert new.index.select(before.column_names)[:frames].to_pylist() == before.to_pylist()
    assert list(map(number_of, all_frames(new)))[frames:] == [*range(40, 44), *range(50, 54)]
    assert len(new.classes) == 3 and len(new.index["group"].unique()) == 8
    assert new.index["split"].to_pylist()[frames:] == ["test"] * 4 + ["train"] * 4


def test_a_join_that_fails_half_way_leaves_the_data_set_as_it_was(tmp_path):
    rooms, more = tmp_path / "set", tmp_path / "more"
    old = ingested(write_bag(tmp_path / "hall/a.bag", clip(0)), rooms).index
    files = {file: file.read_bytes() for file in rooms.rglob("*") if file.is_file()}
    write_bag(more / "den/b.bag", clip(4))
    save(more / "hall/1.jpg", b"damaged")
    with pytest.raises(UserError, match="nothing was written"):
        depthscene.ingest(rooms, more, rooms, overwrite=True, workers=0)
    with pytest.raises(UserError, match="--rotate does not turn a data set"):
        depthscene.ingest(rooms, rooms, rotate=90, overwrite=True)
    assert files == {file: file.read_bytes() for file in rooms.rglob("*") if file.is_file()}

    options = {"rotate": 180, "intrinsics": "50,50,32,24", "skip_bad": True, "overwrite": True}
    notices = " ".join(depthscene.ingest(rooms, more, rooms, **options).notices)
    assert "4 stored frames are not turned" in notices and "despite --intrinsics" in notices
    assert Dataset.open(rooms).index["frame_digest"][:4] == old["frame_digest"]


def test_a_manifest_of_images_without_suffixes_has_no_times(tmp_path):
    save(tmp_path / "photo", save(tmp_path / "1.png", clip(0, 1)[0][0]).read_bytes())
    manifest = write_manifest(tmp_path, [["photo", "hall", "May"]], ["rgb", "label", "start_date"])
    assert len(ingested(manifest, tmp_path / "set").index) == 1


def test_a_room_that_two_sources_name_is_one_group(tmp_path):
    for n, day in enumerate(["monday", "tuesday"]):
        write_bag(tmp_path / day / "hall/flat3/a.bag", clip(n, 1))
        write_bag(tmp_path / day / "den/a.bag", clip(2 + n, 1))
    summary = depthscene.ingest([tmp_path / "monday", tmp_path / "tuesday"], tmp_path / "set")
    groups = Dataset.open(summary.dataset).index["group"].to_pylist()
    assert groups == ["den/a.bag", "hall/flat3", "tuesday/den/a.bag", "hall/flat3"]


@pytest.mark.parametrize("stored", [False, True])
def test_more_of_a_recording_stays_in_its_group_wherever_it_has_moved(tmp_path, stored):
    def rows(folder, start):
        bags = sorted((tmp_path / folder).iterdir())
        return [{"rgb": bag, "label": "hall", "start": start, "end": start + 1} for bag in bags]

    for n in range(5):
        write_bag(tmp_path / f"flats/{n}.bag", clip(4 * n), rate=2)
    shutil.copytree(tmp_path / "flats", tmp_path / "moved")
    first = rows("flats", 0)
    if stored:  # twice, since a data set has to hand on what it knows of its recordings
        depthscene.ingest(depthscene.ingest(first, tmp_path / "1").dataset, first := tmp_path / "2")
    index = ingested([first, rows("moved", 1)], tmp_path / "set").index.to_pydict()
    assert index["group"][:10] == index["group"][10:] and len(set(index["group"])) == 5
    assert index["split"][:10] == index["split"][10:] and "test" in index["split"]


def test_a_data_set_of_the_first_release_can_be_a_source(tmp_path):
    first = Dataset.open(Path(__file__).parents[1] / "formats/dataset-v1")
    again = ingested(str(first.location), tmp_path / "set")
    assert again.index["frame_digest"] == first.index["frame_digest"]
    assert again.splits == first.splits


def test_tables_in_python_and_hugging_faces_folders_are_manifests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = write_frames(tmp_path)
    options = {"depth_unit": "mm", "workers": 0, "overwrite": True}
    clean = depthscene.ingest(source=write_manifest(tmp_path, rows), dataset="set", **options)
    table = pd.DataFrame(rows, columns=HEADER).assign(notes=None)
    for split, part in table.groupby("split"):
        for name in (*part.rgb, *part.depth):
            save(tmp_path / "hub" / split / name, Path(name).read_bytes())
        part = part.rename(columns={"rgb": "file_name", "depth": "depth_file_name"})
        part.drop(columns="split").to_csv(tmp_path / "hub" / split / "metadata.csv", index=False)
    for source in (table, table.assign(rgb=table.rgb.map(Path)).to_dict("records")):
        assert depthscene.ingest(source, "set", **options).fingerprint == clean.fingerprint
    assert depthscene.ingest("hub", "set", **options).fingerprint == clean.fingerprint
    with pytest.raises(UserError, match="The table, row 2: its label is empty"):
        depthscene.ingest([{"rgb": rows[0][0], "label": 1}, {"rgb": rows[1][0]}], "set", **options)
