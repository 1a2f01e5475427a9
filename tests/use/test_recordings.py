import csv
import io
from itertools import pairwise

import numpy as np
import pytest

import depthscene
from data.captures import all_frames, ingested, save, write_manifest
from data.recordings import CAMERA, K, clip, write_bag, write_tum
from depthscene.cli import app
from depthscene.data.ingest import tasks
from depthscene.data.synthetic.furnishing import class_name, furnish
from depthscene.data.synthetic.raycast import Camera, render
from depthscene.frames import Intrinsics
from depthscene.inference.prediction import Prediction
from depthscene.inference.smoothing import Smoother, stretches_of

RATE, STAY_S, ROOMS = 10, 6, (0, 1, 2, 3)


def shares(predictions):
    return [list(each.probabilities.values()) for each in predictions]


def test_every_form_of_the_same_frames_gives_the_same_data_and_predictions(untrained, tmp_path):
    frames, bundle = clip(0, 6), untrained()
    rows = []
    for n, (rgb, depth) in enumerate(frames):
        files = save(tmp_path / f"{n}.png", rgb), save(tmp_path / f"{n}_d.png", depth)
        rows.append([*map(str, files), "hall", "a", *map(str, CAMERA)])
    manifest = write_manifest(
        tmp_path, rows, ["rgb", "depth", "label", "group", *Intrinsics._fields]
    )
    tum = write_tum(tmp_path / "hall/seq", frames)
    save(tum / "camera.txt", " ".join(map(str, K)).encode())
    recordings = [tum, *(write_bag(tmp_path / "hall" / name, frames) for name in ("a.bag", "mcap"))]

    datasets = [
        ingested(source, tmp_path / f"set{n}", depth_unit="mm")
        for n, source in enumerate([manifest, *recordings])
    ]
    assert len({dataset.fingerprint for dataset in datasets}) == 1
    for frame, (rgb, depth) in zip(all_frames(datasets[-1]), frames, strict=True):
        assert np.array_equal(frame.rgb, rgb) and np.array_equal(np.rint(1000 * frame.depth), depth)

    classify = depthscene.load(bundle, depth_unit="mm", intrinsics=tum / "camera.txt")
    for source in (manifest, tmp_path / "set3"):
        found = depthscene.predict(bundle, source, depth_unit="mm").predictions
        np.testing.assert_allclose(shares(found), shares(classify.many(frames)), atol=1e-5)
    camera = classify.smoothed()
    live = [camera(*frame, time=n / 30) for n, frame in enumerate(frames)]
    for source in recordings:
        found = depthscene.predict(bundle, source, depth_unit="mm").predictions
        np.testing.assert_allclose(shares(found), shares(live), atol=1e-5)
        assert [each.label for each in found] == [each.label for each in live]
        assert [each.time for each in found] == pytest.approx([e.time for e in live], abs=1e-5)


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    """A swaying walk through known rooms, with glimpses of others as through their doors."""
    camera, frames, random = Intrinsics.assumed(96, 128), [], np.random.default_rng(0)
    rooms = [furnish(number, np.random.default_rng([0, number, 0])) for number in ROOMS]
    for here in rooms:
        for step in range(STAY_S * RATE):
            if step % 20 == 0:
                glimpse, other = (
                    range(step + 10, step + random.integers(11, 15)),
                    random.choice(rooms),
                )
            room, time = other if step in glimpse else here, step / RATE
            position = room.size[0] * (0.4 + 0.2 * time / STAY_S), 1.5, 0.3
            pose = Camera(position, 0.15 * np.sin(2.5 * time), 0.19 + 0.06 * np.sin(4 * time))
            rgb, metres = render(room, pose, camera, (96, 128), random)
            frames.append((rgb, np.rint(1000 * metres).astype(np.uint16)))
    k = (camera.fx, camera.fy, camera.cx - 1, camera.cy - 1)
    return write_bag(tmp_path_factory.mktemp("tour") / "tour.bag", frames, k, RATE)


def test_smoothing_halves_the_false_changes_and_lags_by_under_two_seconds(trained, tour):
    result = depthscene.predict(trained, tour)
    truth = [class_name(number) for number in ROOMS]

    def false_changes(labels):
        return sum(a != b for a, b in pairwise(labels)) - (len(ROOMS) - 1)

    alone = false_changes([each.frame_label for each in result.predictions])
    smoothed = false_changes([each.label for each in result.predictions])
    lags = [
        min(p.time for p in result.predictions[n * STAY_S * RATE :] if p.label == room) - n * STAY_S
        for n, room in enumerate(truth)
    ]
    print(f"False changes: {alone} alone, {smoothed} smoothed. Lags: {np.round(lags, 1)} s.")
    assert alone >= 6 and 2 * smoothed <= alone and max(lags) < 2
    assert [stay.label for stay in result.stretches if stay.end - stay.start > 2] == truth
    assert all(first.end == second.start for first, second in pairwise(result.stretches))


def test_a_sure_room_does_not_outlast_its_end_and_dead_sensors_break_a_stretch():
    def frame(label, share, unknown=False):
        sensors = [] if unknown else ["rgb"]
        return Prediction(None, label, {"a": share, "b": 1 - share}, unknown, sensors, None)

    seen = [frame("a", 0.999)] * 40 + [frame("b", 0.49)] * 40
    seen += [frame("a", 0.5, unknown=True)] * 30 + [frame("b", 0.1)] * 10
    smoother = Smoother()
    stays = stretches_of("tour", [smoother(each, n / 10) for n, each in enumerate(seen)])
    assert [(s.label, s.start, s.end) for s in stays] == [
        ("a", 0, 5.2),
        ("b", 5.2, 7.9),
        ("b", 11, 11.9),
    ]
    assert smoother(seen[0], 0).label == "a"


@pytest.mark.parametrize("before", [0.3, 1, 5, 30, 200])
@pytest.mark.parametrize("after", [0.3, 0.51, 0.9, 1, 1.4, 2, 5, 30])
def test_a_lasting_change_shows_within_two_seconds_at_any_frame_rates(before, after):
    old, new = (Prediction(None, label, {"a": 1, "b": 0}, False, [], None) for label in "ab")
    smoother = Smoother()
    for time in -np.arange(1 / before, 4, 1 / before)[::-1]:
        smoother(old, time)
    times = np.arange(0, 7, 1 / after)
    labels = [smoother(new, time).label for time in times]
    assert labels == sorted(labels)
    # With 2 s or more between frames, no frame but the first falls within the limit.
    assert times[labels.index("b")] < 2 or (after <= 0.5 and labels[1] == "b")


def test_the_command_prints_stretches_or_each_frames_time(untrained, tmp_path, capsys):
    bag, bundle = (
        str(write_bag(tmp_path / "a.bag", clip(0, 6), rate=2)),
        str(untrained(["=a", "=b"])),
    )
    app(["predict", bundle, bag, "--every", "1", "--csv", "--explain", str(tmp_path / "why.html")])
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [float(row["time"]) for row in rows] == [0, 1, 2]
    assert rows[0]["frame_label"].startswith("'=")
    assert "a.bag@2.000" in (tmp_path / "why.html").read_text()
    app(["predict", bundle, bag])
    assert "2.5" in capsys.readouterr().out


@pytest.mark.ray
def test_a_recording_in_parts_on_ray_is_smoothed_as_a_whole(
    cluster, untrained, tmp_path, monkeypatch
):
    bag, bundle = write_bag(tmp_path / "a.bag", clip(0, 9)), untrained()
    here = depthscene.predict(bundle, bag).predictions
    monkeypatch.setattr(tasks, "FRAMES_PER_PART", 3)
    there = depthscene.predict(bundle, bag, workers=1).predictions
    np.testing.assert_allclose(shares(there), shares(here), atol=1e-5)
