import csv
import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from data.captures import all_frames, colour, ingested, millimetres, save
from depthscene.data.sources import SOURCES, choose_format
from depthscene.data.sources.base import Choices
from depthscene.errors import UserError


def write_nyuv2(folder, images, metres, rooms):
    """As MATLAB saves it: a 512-byte header, axes reversed, text as cells of character codes."""
    with h5py.File(folder / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["images"] = np.transpose(images, (0, 3, 2, 1))
        file["depths"] = np.transpose(metres, (0, 2, 1))
        file["rawDepths"] = file["depths"][()] * (np.arange(np.shape(metres)[1]) > 0)
        for name, texts in (("scenes", rooms), ("sceneTypes", [room[:-5] for room in rooms])):
            cells = file.create_dataset(name, (1, len(texts)), h5py.ref_dtype)
            codes = {text: np.uint16([[ord(c)] for c in text]) for text in texts}
            refs = {t: file.create_dataset(f"#refs#/{t}", data=c).ref for t, c in codes.items()}
            cells[0] = [refs[text] for text in texts]


def listed(path):
    listing = SOURCES[choose_format(path, None)].listing(path, Choices())
    assert not listing.problems and not listing.mistakes
    assert len(listing.entries) == listing.official.frames
    return listing.entries


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.real_data)])
def test_nyuv2_frames_come_back_upright_and_equal(tmp_path, real, request, caplog):
    images, depths = [colour(n) for n in range(4)], [millimetres(n, (24, 32)) for n in range(4)]
    if real:
        exact = request.getfixturevalue("real_data") / "nyuv2_exact"
        images, depths = (
            [np.array(Image.open(path)) for path in sorted((exact / kind).iterdir())]
            for kind in ("rgb", "depth")
        )
    metres = np.float32(depths) / 1000
    rooms = ["kitchen_0001", "kitchen_0001", "excercise_room_0001", "home_office_0002"]
    write_nyuv2(tmp_path, images, metres, rooms)
    with pytest.raises(UserError, match=r"incomplete copy of NYUv2: splits\.mat"):
        ingested(tmp_path, tmp_path / "set")
    savemat(tmp_path / "splits.mat", {"trainNdxs": [[1], [2], [4]], "testNdxs": [[3]]})

    dataset = ingested(tmp_path, tmp_path / "set")
    assert np.array_equal([frame.rgb for frame in all_frames(dataset)], images)
    assert np.array_equal([frame.depth for frame in all_frames(dataset)], metres)
    assert dataset.classes == ("home_office", "kitchen", "others")
    assert dataset.index["group"].to_pylist() == rooms
    assert dataset.rows("test").tolist() == [2]
    assert "incomplete copy of NYUv2, with 4 of its 1,449 frames" in caplog.text

    raw = ingested(tmp_path / "nyu_depth_v2_labeled.mat", tmp_path / "raw", depth="raw")
    assert raw.origin["depth"] == "raw" and not all_frames(raw)[0].depth[0].any()
    mat = tmp_path / "nyu_depth_v2_labeled.mat"
    mat.write_bytes(mat.read_bytes()[:5000])
    with pytest.raises(UserError, match="incomplete copy of NYUv2"):
        ingested(mat, tmp_path / "cut")


@pytest.mark.real_data
def test_nyuv2_official_split(tmp_path, real_data):
    rows = read_csv(real_data / "nyuv2/manifest.csv")
    rooms = [f"{row['scene_type']}_0000" for row in rows]
    write_nyuv2(tmp_path, np.zeros((1449, 3, 4, 3), np.uint8), np.ones((1449, 3, 4)), rooms)
    shutil.copy(real_data / "nyuv2/meta/splits.mat", tmp_path)
    entries = listed(tmp_path)
    assert Counter(entry.split for entry in entries) == {"train": 795, "test": 654}
    assert [(e.label, e.split) for e in entries] == [(row["label"], row["split"]) for row in rows]


def test_sunrgbd_rotation_protocol_and_depth_choice(tmp_path):
    true = millimetres(0)
    true[0, :4] = 8191, 8192, 9000, 0
    bits = [f"{value:016b}" for value in true.flat]
    stored = np.uint16([int(text[3:] + text[:3], 2) for text in bits]).reshape(true.shape)
    frames = {"kv1/NYUdata/1": "office", "xtion/sun3ddata/a/b/2": "lab", "kv2/align_kv2/3": "idk"}
    for n, (name, scene) in enumerate(frames.items()):
        folder = tmp_path / "SUNRGBD" / name
        save(folder / "image/x.jpg", colour(n))
        save(folder / "depth_bfx/y.png", stored)
        save(folder / "depth/y.png", stored // 8 * 8)
        save(folder / "scene.txt", scene.encode())
        save(folder / "intrinsics.txt", f"3{n} 0 16\n0 29 12  0 0 1".encode())
    train, *test = (f"/n/fs/data/SUNRGBD/{name}/" for name in frames)
    lists = tmp_path / "SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat"
    lists.parent.mkdir(parents=True)
    savemat(lists, {"alltrain": np.array([train], object), "alltest": np.array(test, object)})

    dataset = ingested(tmp_path / "SUNRGBD", tmp_path / "set")
    first, second = all_frames(dataset)
    assert (dataset.classes, dataset.splits) == (("lab", "office"), {"train": 1, "test": 1})
    assert first.depth[0, :4].tolist() == np.float32([8.191, 8.192, 9, 0]).tolist()
    assert (first.intrinsics, second.intrinsics) == ((30, 29, 16, 12), (31, 29, 16, 12))
    assert dataset.index["group"][1].as_py() == "xtion/sun3ddata/a/b"
    raw = ingested(tmp_path, tmp_path / "raw", depth="raw")
    assert (dataset.origin["depth"], raw.origin["depth"]) == ("filled", "raw")
    assert all_frames(raw)[0].depth[0, 2] == np.float32(0.808)
    with pytest.raises(UserError, match="Leave --depth-unit out"):
        ingested(tmp_path, tmp_path / "other", depth_unit=10_000)


@pytest.mark.real_data
def test_sunrgbd_official_split(tmp_path, real_data):
    for row in read_csv(real_data / "sunrgbd/labels.csv"):
        if not (template := tmp_path / f"type-{row['scene_type']}").exists():
            shutil.copytree(real_data / "sunrgbd/SUNRGBD/kv1/b3dodata/img_0063", template)
            template.chmod(0o755)
            (template / "scene.txt").unlink()
            (template / "scene.txt").write_text(row["scene_type"])
        frame = tmp_path / "SUNRGBD" / row["path"]
        frame.parent.mkdir(parents=True, exist_ok=True)
        frame.symlink_to(template)
    shutil.copy(real_data / "sunrgbd/allsplit.mat", tmp_path)
    entries = listed(tmp_path)
    assert Counter(entry.split for entry in entries) == {"train": 4845, "test": 4659}
    assert len({entry.label for entry in entries}) == 19


@pytest.mark.real_data
def test_two_real_sunrgbd_frames_are_an_incomplete_copy(tmp_path, real_data):
    with pytest.raises(UserError, match="incomplete copy of SUN RGB-D, with 2 of its 9,504"):
        ingested(real_data / "sunrgbd", tmp_path / "set")
    first, second = all_frames(ingested(real_data / "sunrgbd", tmp_path / "set", skip_bad=True))
    assert (first.intrinsics.fx, second.intrinsics.fx) == (520.532, 529.5)
    assert all(0.8 < np.median(frame.depth) < 4 for frame in (first, second))


def test_mit67_takes_only_listed_images(tmp_path):
    for n, name in enumerate(["bar/a b.jpg", "gym/c.jpg", "gym/unlisted.jpg"]):
        save(tmp_path / "Images" / name, colour(n))
    save(tmp_path / "TrainImages.txt", b"bar/a b.jpg\r\nbar/gone.jpg")
    save(tmp_path / "TestImages.txt", b"gym/c.jpg")
    with pytest.raises(UserError, match="incomplete copy of MIT Indoor-67, with 2 of its 6,700"):
        ingested(tmp_path, tmp_path / "set")
    dataset = ingested(tmp_path, tmp_path / "set", skip_bad=True)
    assert dataset.index["name"].to_pylist() == ["bar/a b.jpg", "gym/c.jpg"]
    assert (dataset.splits, dataset.depth) == ({"train": 1, "test": 1}, "none")


@pytest.mark.real_data
def test_mit67_official_split(real_data):
    entries = listed(real_data / "mit67")
    assert Counter(entry.split for entry in entries) == {"train": 5360, "test": 1340}
    assert len({entry.label for entry in entries}) == 67


def test_sun397_gives_80_and_20_of_each_chosen_class(tmp_path):
    for n in range(210):
        name = f"SUN397/v/volleyball_court/{('indoor', 'outdoor')[n % 2]}/sun_{n}.jpg"
        save(tmp_path / name, colour(n, (8, 8)))
    save(tmp_path / "SUN397/a/abbey/sun_0.jpg", colour(0))
    pair = ingested(tmp_path, tmp_path / "pair")
    assert pair.classes == ("volleyball_court/indoor", "volleyball_court/outdoor")
    labels = np.asarray(pair.index["label"])
    counts = [np.bincount(labels[pair.rows(split)]).tolist() for split in ("train", "test")]
    assert counts == [[80, 80], [20, 20]]
    assert pair.origin["incomplete_copy_of"] is None
    with pytest.raises(UserError, match="incomplete copy of SUN397"):
        ingested(tmp_path, tmp_path / "set", classes="/a/abbey,alley")
    with pytest.raises(UserError, match="Did you mean 'abbey'"):
        ingested(tmp_path, tmp_path / "set", classes=["abby"])
