"""Depth as sensors, renderers and other programs really save it."""

import io

import cv2
import numpy as np
import pytest

import depthscene
from data.captures import all_frames, ingested, save, scenery
from depthscene.data.decoding.images import frame_from_arrays, read_depth, read_frame
from depthscene.errors import UserError
from geometry.scenes import box_room

METRES = box_room((120, 160))[0][0].numpy()
MILLIMETRES = np.rint(1000 * METRES).astype(np.uint16)


def by_opencv(suffix, values):
    return cv2.imencode(suffix, values)[1].tobytes()


def pgm(maximum):
    return b"P5 160 120 %d\n" % maximum + MILLIMETRES.astype(">u2").tobytes()


@pytest.mark.parametrize(
    "content",
    [
        pgm(10_000),
        pgm(int(MILLIMETRES.max())),
        b"P2 160 120 8191\n" + " ".join(map(str, MILLIMETRES.flat)).encode() + b"\n",
        by_opencv(".pfm", MILLIMETRES.astype(np.float32)),
        *(by_opencv(kind, np.dstack([MILLIMETRES] * 3)) for kind in (".png", ".tif", ".ppm")),
        by_opencv(".png", np.dstack([MILLIMETRES] * 3 + [np.full_like(MILLIMETRES, 65535)])),
    ],
    ids=range(8),
)
def test_the_values_in_the_file_are_the_depth(content):
    assert np.array_equal(np.rint(1000 * read_depth(content, "mm")), MILLIMETRES)


@pytest.mark.parametrize("far", [100, 65504, 1e10])
@pytest.mark.parametrize("rows", [20, 80])
def test_a_renderers_background_is_a_hole(tmp_path, far, rows):
    depth = METRES.copy()
    depth[:rows] = far
    save(tmp_path / "source/a/1.jpg", scenery(0))
    save(tmp_path / "source/a/1.npy", depth)
    summary = depthscene.ingest(tmp_path / "source", tmp_path / "set", depth_unit="m", workers=0)
    assert summary.hole_share == rows / 120 and summary.depth_range_m[1] < 5
    assert not frame_from_arrays(scenery(0), depth, depth_unit="m").depth[:rows].any()


@pytest.mark.parametrize("unit", ["mm", 5000, 10_000])
def test_swapped_bytes_are_named_under_any_unit(tmp_path, unit):
    save(tmp_path / "source/a/1.jpg", scenery(0))
    save(tmp_path / "source/a/1.png", MILLIMETRES.byteswap())
    with pytest.raises(UserError, match="byte order"):
        ingested(tmp_path / "source", tmp_path / "set", depth_unit=unit, skip_bad=True)
    with pytest.raises(UserError, match="byte order"):
        frame_from_arrays(scenery(0), MILLIMETRES.byteswap().astype(float), depth_unit=unit)


def test_negative_depth_is_refused(tmp_path):
    save(tmp_path / "source/a/1.jpg", scenery(0))
    save(tmp_path / "source/a/1.npy", -METRES)
    with pytest.raises(UserError, match="must be positive"):
        ingested(tmp_path / "source", tmp_path / "set", depth_unit="m")


def test_a_sound_file_of_another_format_is_named_and_not_called_damaged():
    np.savetxt(table := io.BytesIO(), METRES, delimiter=",")
    formats = {"CSV": table.getvalue(), "raw": MILLIMETRES.tobytes(), "MATLAB": b"MATLAB 5.0\0"}
    for name, content in formats.items():
        for read in (read_frame, lambda content: read_depth(content, "mm")):
            with pytest.raises(UserError, match=name) as refusal:
                read(content)
            assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_turned_frames_get_a_notice_and_can_be_stood_up(tmp_path, degrees):
    for name, turns in (("up", 0), ("side", degrees // 90)):
        save(tmp_path / f"{name}/a/1.png", np.rot90(scenery(0), turns))
        save(tmp_path / f"{name}/a/1_depth.png", np.rot90(MILLIMETRES, turns))

    def outcome(name, **options):
        out, options = tmp_path / f"{name}{len(options)}", options | {"depth_unit": "mm"}
        summary = depthscene.ingest(tmp_path / name, out / "set", workers=0, **options)
        encoded = depthscene.encode(tmp_path / name / "a/1_depth.png", out / "hha.png", **options)
        advice = [f"--rotate {degrees}" in " ".join(each.notices) for each in (summary, encoded)]
        return advice, summary.fingerprint, (out / "hha.png").read_bytes()

    upright = outcome("up")
    assert (upright[0], outcome("side")[0]) == ([False, False], [True, True])
    assert outcome("side", rotate=degrees) == upright


def test_rotation_turns_the_camera_too(tmp_path):
    save(tmp_path / "source/a/1.png", scenery(0))
    options = {"intrinsics": "100,110,70,50", "rotate": 90}
    [frame] = all_frames(ingested(tmp_path / "source", tmp_path / "set", **options))
    assert frame.intrinsics == (110, 100, 71, 70)
    assert np.array_equal(frame.rgb[69, 70], scenery(0)[49, 69])
