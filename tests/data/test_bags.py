import struct

import cv2
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import depthscene
from data.captures import all_frames, ingested
from data.recordings import (
    BEGAN,
    CAMERA,
    DEPTH,
    RGB,
    SECOND,
    clip,
    distances,
    new_bag,
    number_of,
    tick,
    view,
    write_bag,
)
from depthscene.data.ingest import tasks
from depthscene.data.layout.clocks import Stamped, nearest_pairs
from depthscene.data.recordings.bags import opening
from depthscene.data.recordings.bags.bag import open_bag
from depthscene.errors import UserError

PIXELS, MILLIMETRES = view(0), distances(0)
METRES = MILLIMETRES / np.float32(1000)


def encoded(suffix, array):
    return cv2.imencode(suffix, array)[1].tobytes()


def inverse_depth(metres, a=100 * 101, b=1 - 100 * 101 / 10):
    return struct.pack("<iff", 0, a, b) + encoded(".png", (a / metres + b).astype(np.uint16))


@pytest.mark.parametrize(
    ("name", "colour", "depth"),
    [
        ("a.bag", (PIXELS, "rgb8"), (MILLIMETRES, "16UC1")),
        ("a.bag", (PIXELS[..., ::-1], "bgr8"), (MILLIMETRES.astype(">u2"), "mono16")),
        ("sqlite", (cv2.cvtColor(PIXELS, cv2.COLOR_RGB2BGRA), "bgra8"), (METRES, "32FC1")),
        ("mcap", (PIXELS, "rgb8"), (METRES.astype(">f4"), "32FC1")),
        (
            "a.bag",
            (encoded(".png", PIXELS[..., ::-1]), "rgb8; png compressed bgr8"),
            (bytes(12) + encoded(".png", MILLIMETRES), "16UC1; compressedDepth"),
        ),
        (
            "mcap",
            (encoded(".jpg", PIXELS[..., ::-1]), "jpeg"),
            (inverse_depth(METRES), "32FC1; compressedDepth png"),
        ),
        ("sqlite", (PIXELS, "rgb8"), (encoded(".png", MILLIMETRES), "png")),
    ],
    ids=range(7),
)
def test_encodings_with_padded_rows_in_either_byte_order(tmp_path, name, colour, depth):
    with new_bag(tmp_path / "hall" / name) as bag:
        bag.info("/camera/color/camera_info")
        for topic, (content, encoding) in ((RGB, colour), (DEPTH, depth)):
            if isinstance(content, bytes):
                bag.compressed(f"{topic}/compressed", BEGAN, content, encoding)
            else:
                bag.image(topic, BEGAN, content, encoding, padding=3)
    dataset = ingested(tmp_path / "hall" / name, tmp_path / "set")
    [frame] = all_frames(dataset)
    assert dataset.classes == ("hall",) and frame.intrinsics == CAMERA
    assert abs(frame.rgb - PIXELS.astype(int)).mean() <= (4 if colour[1] == "jpeg" else 0)
    np.testing.assert_allclose(frame.depth, METRES, atol=6e-4 if "32FC1;" in depth[1] else 0)


def test_topics_are_chosen_where_one_pair_fits_and_otherwise_listed(tmp_path):
    def write(path, *cameras):
        with new_bag(path) as bag:
            for n, camera in enumerate(cameras):
                bag.image(f"/{camera}/color/image_raw", BEGAN, view(n), "rgb8", camera)
                bag.image(f"/{camera}/infra1/image_rect_raw", BEGAN, view(9)[..., 0], "mono8", "ir")
                bag.image(f"/{camera}/ir/image", BEGAN, distances(9), "mono16", "ir")
                bag.image(f"/{camera}/depth/image_rect_raw", BEGAN, distances(9), "16UC1", "ir")
                bag.image(f"/{camera}/depth/colorized", BEGAN, view(9), "rgb8", "ir")
                aligned = f"/{camera}/aligned_depth_to_color/image_raw"
                bag.image(aligned, BEGAN, distances(n), "16UC1", camera)
                bag.compressed(
                    f"/{camera}/color/image_raw/compressed", BEGAN, encoded(".jpg", view(9)), "jpeg"
                )
        return path

    [frame] = all_frames(ingested(write(tmp_path / "a/1.bag", "front"), tmp_path / "one"))
    assert np.array_equal(frame.rgb, view(0)) and number_of(frame) == 0
    both = write(tmp_path / "a/2.bag", "front", "rear")
    with pytest.raises(
        UserError, match=r"(?s)--rgb-topic and --depth-topic.*/rear/color/image_raw"
    ):
        ingested(both, tmp_path / "two")
    [frame] = all_frames(ingested(both, tmp_path / "two", rgb_topic="rear/color/image_raw"))
    assert np.array_equal(frame.rgb, view(1)) and number_of(frame) == 1


def cut(path):
    file = next(f for f in path.iterdir() if f.suffix != ".yaml") if path.is_dir() else path
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])


@pytest.mark.parametrize("name", ["b.bag", "sqlite", "mcap"])
def test_a_truncated_bag_is_named_and_nothing_is_written(tmp_path, name):
    write_bag(tmp_path / "in/hall/a.bag", clip(0))
    cut(write_bag(tmp_path / "in/hall" / name, clip(4, 8)))
    with pytest.raises(UserError, match=rf"(?s){name}: is truncated.*leave out 1 recording"):
        ingested(tmp_path / "in", tmp_path / "new/set")
    assert not (tmp_path / "new").exists()
    assert len(ingested(tmp_path / "in", tmp_path / "set", skip_bad=True).index) == 4


@pytest.mark.parametrize("arrives_on_time", [True, False])
@pytest.mark.parametrize("seconds", [-3, 2])
def test_clocks_that_are_seconds_apart_are_refused_though_the_stamps_overlap(
    tmp_path, seconds, arrives_on_time
):
    with new_bag(tmp_path / "hall/a.bag") as bag:
        for time in (tick(n, 10) for n in range(60)):
            bag.image(RGB, time, PIXELS, "rgb8")
            arrival = time if arrives_on_time else None
            bag.image(DEPTH, time + seconds * SECOND, MILLIMETRES, "16UC1", arrival=arrival)
    with pytest.raises(UserError, match=rf"{abs(seconds)}\.0 s .* clocks disagree"):
        ingested(tmp_path / "hall", tmp_path / "set")
    assert not (tmp_path / "set").exists()


def test_a_missing_topic_is_named(tmp_path):
    with new_bag(path := tmp_path / "hall/a.bag") as bag:
        bag.image(RGB, BEGAN, PIXELS, "rgb8")
    for options, cause in [
        ({}, "has no depth topics.*--depth-topic none"),
        ({"depth_topic": "/deep"}, f"(?s)no images on the topic /deep.*{RGB} .rgb8"),
        ({"depth_topic": RGB}, "has no depth that can be read"),
    ]:
        with pytest.raises(UserError, match=cause):
            ingested(path, tmp_path / "set", **options)
    assert ingested(path, tmp_path / "set", depth_topic="none").depth == "none"


@given(*[st.sets(st.integers(0, 400), min_size=1)] * 2, st.integers(0, 300), st.integers(1, 20))
def test_pairs_are_each_others_nearest_and_never_past_the_tolerance(colours, depths, lag, most):
    ms = SECOND // 1000
    frames = [Stamped(t * ms, t * ms, False, t) for t in colours]
    frames += [Stamped(t * ms, (t + lag) * ms, True, t) for t in depths]
    frames.sort(key=lambda frame: frame.arrival)
    found = {(c.content, d.content) for c, d in nearest_pairs(frames, most * ms) if d}
    nearest = {c: min(depths, key=lambda d, c=c: (abs(d - c), d)) for c in colours}
    assert found == {
        (c, d)
        for c, d in nearest.items()
        if abs(d - c) <= most and c == min(colours, key=lambda other, d=d: (abs(d - other), -other))
    }


@pytest.mark.parametrize("name", ["a.bag", "mcap"])
def test_a_bag_read_in_parts_pairs_by_stamp_and_skips_dropped_depth(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tasks, "FRAMES_PER_PART", 25)
    with new_bag(path := tmp_path / "hall" / name) as bag:
        for n in range(120):
            bag.image(RGB, tick(n), PIXELS, "rgb8")
            if n % 7 != 3:  # the rest are taken 15 ms later, and arrive six frames late
                bag.image(DEPTH, tick(n) + 15_000_000, distances(n), "16UC1", arrival=tick(n + 6))
    whole = ingested(path, tmp_path / "all", every=0)
    wanted = [n for n in range(120) if n % 7 != 3]
    assert list(map(number_of, all_frames(whole))) == wanted
    assert whole.index["name"].to_pylist() == [f"hall/{name}@{n / 30:.3f}" for n in wanted]
    assert "Passed over 17 colour frames with no depth near in time." in whole.origin["notices"]
    some = ingested(path, tmp_path / "some", every=0.5)
    assert list(map(number_of, all_frames(some))) == [0, 15, 30, 46, 60, 75, 90, 105]


@pytest.mark.parametrize("name", ["a.bag", "mcap", "sqlite"])
def test_seeking_keeps_the_frames_that_reading_through_does(tmp_path, monkeypatch, name):
    path = write_bag(tmp_path / "hall" / name, [(PIXELS, distances(n)) for n in range(100)])
    for cost in (0, 10**9):
        monkeypatch.setattr(opening, "BYTES_FOR_AN_INDEX_ENTRY", cost)
        frames = all_frames(ingested(path, tmp_path / str(cost), every=0.7))
        assert list(map(number_of, frames)) == [0, 21, 42, 63, 84]


def test_by_default_frames_that_differ_are_kept_and_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "FRAMES_PER_PART", 40)
    noise = np.random.default_rng(0).normal(0, 3, (150, *PIXELS.shape))
    shown = [0] * 90 + [1] * 30 + [2] * 30
    frames = [
        ((view(n) + e).clip(0, 255).astype(np.uint8), distances(n))
        for n, e in zip(shown, noise, strict=True)
    ]
    dataset = ingested(write_bag(tmp_path / "hall/a.bag", frames), tmp_path / "set")
    assert list(map(number_of, all_frames(dataset))) == [0, 1, 2]
    assert "Kept 3 of the 150 frames of 1 recording(s)" in " ".join(dataset.origin["notices"])


def test_the_option_gives_a_unit_to_files_and_overrules_a_bag_only_when_alone(tmp_path):
    path = write_bag(tmp_path / "in/hall/a.bag", clip(0, 1))
    [frame] = all_frames(ingested(path, tmp_path / "alone", depth_unit=2000))
    assert frame.depth[0, 0] == 0.75
    cv2.imwrite(tmp_path / "in/hall/1.jpg", view(1))
    cv2.imwrite(tmp_path / "in/hall/1.png", 5 * MILLIMETRES)
    frames = all_frames(ingested(tmp_path / "in", tmp_path / "mixed", depth_unit=5000))
    assert [frame.depth[0, 0] for frame in frames] == [1.5, 1.5]


@pytest.mark.real_data
def test_a_real_realsense_bag(real_data, tmp_path):
    from rosbags.highlevel import AnyReader

    path = real_data.parent / "cases/realsense-bag/realsense_single_depth_color.bag"
    if not path.exists():
        pytest.skip("librealsense's test bag is not beside the test data")
    with AnyReader([path]) as reader:
        images = [each for each in reader.connections if each.topic.endswith("image/data")]
        depth, colour, _ = (reader.deserialize(m, c.msgtype) for c, _, m in reader.messages(images))
    direct = depth.data.view("<u2").reshape(480, 640)
    bag = open_bag(path, None, None)
    registration, bag.registration = bag.registration, None
    [shot] = bag.shots(0, bag.seconds, 0)
    assert np.array_equal(shot.depth(1000).values, direct) and bag.units_per_metre == 1000

    [frame] = all_frames(ingested(path, tmp_path / "set"))
    assert np.array_equal(frame.rgb.ravel(), colour.data)
    assert frame.intrinsics == pytest.approx((613.2037, 613.4193, 320.9388, 240.1830))
    lenses = registration.depth.matrix, registration.colour.matrix
    transform = np.reshape(registration.transform, (4, 4))
    assert transform[0, 3] == pytest.approx(0.01431, abs=1e-5)
    opencv = cv2.registerDepth(*lenses, None, transform, direct, (640, 480)) / 1000
    assert np.mean(abs(frame.depth - opencv)[opencv > 0] < 0.01 * opencv[opencv > 0]) > 0.98


def test_no_bag_stays_open_after_ingest(tmp_path):
    for n in range(4):
        write_bag(tmp_path / f"in/hall/{n}.bag", clip(4 * n))
    frames = all_frames(ingested(tmp_path / "in", tmp_path / "set"))
    assert list(map(number_of, frames)) == list(range(16))
    assert not [file for file in psutil.Process().open_files() if file.path.endswith(".bag")]


@pytest.mark.ray
def test_recordings_are_spread_over_rays_workers(tmp_path, cluster):
    for n, name in enumerate(["hall/a.bag", "hall/mcap", "den/sqlite"]):
        write_bag(tmp_path / "in" / name, clip(4 * n))
    there = depthscene.ingest(tmp_path / "in", tmp_path / "ray", workers=2)
    assert there.fingerprint == ingested(tmp_path / "in", tmp_path / "here").fingerprint
    assert (there.groups, sum(there.splits.values())) == (3, 12)
