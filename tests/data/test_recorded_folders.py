"""Folders of frames and videos, as datasets, apps and camera tools lay them out."""

import io
import json
import sys

import cv2
import h5py
import numpy as np
import OpenEXR
import pillow_heif
import pytest
from PIL import Image

from data.captures import all_frames, clip_frame, colour, ingested, save, scenery
from data.recordings import CAMERA, clip, distances, number_of, view, write_tum, write_video
from depthscene.data.decoding.camera_files import read_intrinsics
from depthscene.data.decoding.images import read_depth, read_frame
from depthscene.data.ingest import tasks
from depthscene.data.sources.base import Choices
from depthscene.data.sources.frame_folders import LIKE_A_RECORDING
from depthscene.data.sources.unlabelled import list_frames
from depthscene.errors import UserError
from depthscene.inference.classifier import Sensor

MATRIX = "60 0 31\n0 61 24\n0 0 1\n"
OPEN3D = {"width": 64, "height": 48, "intrinsic_matrix": [60, 0, 0, 0, 61, 0, 31, 24, 1]}
ROS_YAML = """image_width: 128
image_height: 96
camera_name: head
camera_matrix: {rows: 3, cols: 3, data: [120, 0, 62.5, 0, 122, 48.5, 0, 0, 1]}
distortion_model: plumb_bob
"""
VIEWER = (
    "Frame Info: \nType,Depth\nResolution x,64\nResolution y,48\n\n"
    "Intrinsic:,\nFx,60\nFy,61\nPPx,31\nPPy,24\n"
)


def raw(n):
    return distances(n).tobytes()


def mask(n):
    return view(n)[..., 0] // 100


def text(content):
    return lambda _: content.encode()


LAYOUTS = {
    "tum": {
        "rgb/{s}.png": view,
        "depth/{s_late}.png": distances,
        "depth_colormap/{s_late}.png": view,
        "K.txt": text(MATRIX),
    },
    "scannet-sens": {
        "frame-{n:06}.color.png": view,
        "frame-{n:06}.depth.pgm": distances,
        "_info.txt": text("m_calibrationColorIntrinsic = 60 0 31 0 0 61 24 0 0 0 1 0 0 0 0 1\n"),
    },
    "nanoseconds": {
        "cam0/{ns}.png": view,
        "depth0/{ns_late}.png": distances,
        "../../ost.yaml": text(ROS_YAML),
    },
    "aligned": {
        "color/{ms}.png": view,
        "depth/{ms}.png": lambda n: distances(n + 50),
        "aligned_depth_to_color/{ms_late}.png": distances,
        "camera_intrinsic.json": text(json.dumps(OPEN3D)),
    },
    "rs-convert": {
        "rec_Color_{ms}.png": view,
        "rec_Color_metadata_{ms}.txt": text("Stream: Color\n"),
        "rec_Infrared_{ms_late}.png": mask,
        "rec_Depth_{ms_late}.png": colour,
        "rec_Depth_{ms_late}.raw": raw,
        "rec_Depth_metadata_{ms_late}.txt": text("Stream: Depth\nFrame Counter: 3\n"),
        "intrinsics.txt": text(MATRIX),
    },
    "viewer": {
        "s{n}_Color.png": view,
        "s{n}_Color.raw": lambda n: view(n).tobytes(),
        "s{n}_Color_metadata.csv": text(VIEWER),
        "s{n}_Depth.png": view,
        "s{n}_Depth.raw": raw,
        "s{n}_Depth_metadata.csv": text(VIEWER),
    },
    "scannet": {
        "color/{n}.png": view,
        "depth/{n}.png": lambda n: distances(n)[::2, ::2],
        "label-filt/{n}.png": distances,
        "pose/{n}.txt": text("1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1"),
        "intrinsic/intrinsic_color.txt": text("60 0 31 0\n0 61 24 0\n0 0 1 0\n0 0 0 1"),
        "intrinsic/intrinsic_depth.txt": text("30 0 15.3 0\n0 30.5 11.8 0\n0 0 1 0\n0 0 0 1"),
        "intrinsic/extrinsic_color.txt": text("1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1"),
    },
    "replica": {
        "results/frame{n:06}.png": view,
        "results/depth{n:06}.png": distances,
        "../../cam_params.json": text('{"camera":{"w":64,"h":48,"fx":60,"fy":61,"cx":31,"cy":24}}'),
    },
    "arkitscenes": {
        "41_frames/lowres_wide/41_{uptime}.png": view,
        "41_frames/vga_wide/41_{uptime}.png": colour,
        "41_frames/lowres_depth/41_{uptime}.png": distances,
        "41_frames/highres_depth/41_{uptime}.png": lambda n: distances(n + 50),
        "41_frames/confidence/41_{uptime}.png": mask,
        "41_frames/lowres_wide_intrinsics/41_{uptime}.pincam": text("64 48 60 61 31 24"),
    },
    "euroc": {
        "cam0/data/{ns}.png": view,
        "depth0/data/{ns_late}.png": distances,
        "camera.yaml": text("Camera.fx: 60\nCamera.fy: 61\nCamera.cx: 31\nCamera.cy: 24\n"),
    },
    "topics": {
        "camera_color_image_raw/{ns}.png": view,
        "camera_depth_image_rect_raw/{ns_late}.png": lambda n: distances(n + 50),
        "camera_aligned_depth_to_color_image_raw/{ns_late}.png": distances,
        "fisheye1/{ns}.png": mask,
        "K.txt": text(MATRIX),
    },
    "rs-convert, apart": {
        "png/_Color_{ms}.png": view,
        "png/_Depth_{ms_late}.png": colour,
        "raw/_Depth_{ms_late}.raw": raw,
        "raw/_Depth_metadata_{ms_late}.txt": text(VIEWER.partition("Intrinsic")[0]),
        "K.txt": text(MATRIX),
    },
    "stray": {
        "thumbnail.jpg": view,
        "rgb.mp4": None,
        "depth/{n:06}.png": distances,
        "confidence/{n:06}.png": mask,
        "camera_matrix.csv": text(MATRIX.replace(" ", ", ")),
        "odometry.csv": text("timestamp, frame\n1.5, 000000"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout):
    for first, folder in enumerate(["den/seq1", "den/seq2", "hall/seq1"]):
        for pattern, make in LAYOUTS[layout].items():
            if make is None:
                write_video(
                    tmp_path / "in" / folder / pattern, [view(4 * first + n) for n in range(4)]
                )
            for n in range(4) if make else ():
                names = {"n": n, "uptime": f"{6790.148 + n / 10:.3f}"}
                for late, seconds in (("", 1.7e9 + n / 30), ("_late", 1.7e9 + n / 30 + 0.015)):
                    names |= {f"s{late}": f"{seconds:.6f}", f"ns{late}": int(seconds * 1e9)}
                    names[f"ms{late}"] = f"{seconds * 1e3:.14f}"
                content = make(4 * first + n)
                content = cv2.resize(content, (64, 48)) if make is colour else content
                save(tmp_path / "in" / folder / pattern.format(**names), content)
    dataset = ingested(tmp_path / "in", tmp_path / "set", depth_unit="mm")
    assert dataset.index["label"].to_pylist() == [0] * 8 + [1] * 4
    assert dataset.index["group"].unique().to_pylist() == ["den/seq1", "den/seq2", "hall/seq1"]
    for n, frame in enumerate(all_frames(dataset)):
        assert np.array_equal(frame.rgb, view(n)) and number_of(frame) == n
        assert frame.intrinsics == CAMERA


@pytest.mark.parametrize(
    "name",
    [
        lambda n, ms: f"{n:06}_{1_700_000_000 + ms / 1000:.6f}",
        lambda n, ms: f"{n + 1:07}-{1000 * ms:012}",
        lambda n, ms: f"{1_700_000_000 + ms // 1000}_{ms % 1000 * 10**6:09}",
        lambda n, ms: f"{1_700_000_000 + ms // 1000}.{ms % 1000 * 10**6}",
        lambda n, ms: f"{round(1_700_000_000 + ms / 1000, 3)}",
        lambda n, ms: f"20240501_12{ms // 60_000:02}{ms // 1000 % 60:02}_{ms % 1000:03}",
        lambda n, ms: f"2024-05-01T12-{ms // 60_000:02}-{ms % 60_000 / 1000:09.6f}",
    ],
    ids=["counted", "redwood", "nanoseconds", "unpadded", "rounded", "clock", "iso"],
)
def test_each_way_of_writing_the_time_gives_one_recording(tmp_path, name):
    for n, (rgb, depth) in enumerate(clip(0, 8)):
        save(tmp_path / f"rgb/{name(n, 59_810 + 50 * n)}.png", rgb)
        save(tmp_path / f"depth/{name(n, 59_817 + 50 * n)}.png", depth)
    [entry] = list_frames([(tmp_path, None)], Choices(), "mm", None)
    shots = list(entry.recording.shots(0, 1, 0))
    assert [shot.time for shot in shots] == pytest.approx([n / 20 for n in range(8)], abs=1e-5)
    assert [shot.depth(1000).values[0, 0] - 1500 for shot in shots] == list(range(8))


@pytest.mark.parametrize("stem", ["20240501_120010_{:06}", "1700000000_{:09}", "{}"])
def test_counters_are_not_times(tmp_path, stem):
    names = [f"{stem.format(n)}.png" for n in range(12)]
    for n, name in enumerate(names):
        save(tmp_path / "rgb" / name, view(0))
        save(tmp_path / "depth" / name, distances(n))
    if stem == "{}":
        lines = (f"{n} depth/{n}.png {n} rgb/{n}.png\n" for n in range(12))
        save(tmp_path / "associations.txt", "".join(lines).encode())
    [entry] = list_frames([(tmp_path, None)], Choices(), "mm", None)
    assert entry.recording.seconds == pytest.approx(11 / 30, abs=1e-3)


@pytest.mark.parametrize("frames", ["room{}/results", "4106902{0}/4106902{0}_frames", "scene{}_00"])
def test_a_recording_takes_the_class_around_it_from_any_source(tmp_path, frames):
    for room, label in enumerate(["den", "hall"]):
        folder = tmp_path / label / frames.format(room)
        for n in range(12):
            save(folder / f"frame{n:06}.png", view(room))
            save(folder / f"depth{n:06}.png", distances(n))
        save(folder / "K.txt", MATRIX.encode())
    rooms = [next((tmp_path / label).iterdir()) for label in ("den", "hall")]
    for sources in (rooms, [room.parent for room in rooms]):
        dataset = ingested(sources, tmp_path / "set", depth_unit="mm", overwrite=True)
        assert dataset.classes == ("den", "hall")
        assert dataset.index["group"].to_pylist() == [f"{r.parent.name}/{r.name}" for r in rooms]


def test_a_video_is_kept_whatever_its_name_and_neighbours(tmp_path):
    kept = ["conf_room", "depth_camera_walk", "walk"]
    for n, name in enumerate([*kept, "depth_walk", "tour_depth", "walk_mask"]):
        write_video(tmp_path / f"in/hall/{name}.mp4", [view(n)] * 6)
    for n in range(6):
        save(tmp_path / f"in/hall/walk_depth/{n}.png", distances(n))
    save(tmp_path / "in/hall/photo.jpg", view(9))
    dataset = ingested(tmp_path / "in", tmp_path / "set", depth_unit="mm", every=1)
    names = [f"hall/{name}.mp4@0.000" for name in kept]
    assert dataset.index["name"].to_pylist() == ["hall/photo.jpg", *names]
    assert [frame.depth is not None for frame in all_frames(dataset)] == [False, False, False, True]


def test_lists_give_the_times_of_frames_whose_names_do_not(tmp_path):
    folder = tmp_path / "hall/seq"
    for n, (rgb, depth) in enumerate(clip(0)):
        save(folder / f"rgb/{n}.png", rgb)
        save(folder / f"depth/{9 - n}.png", depth)
    save(
        folder / "rgb.txt",
        ("# file: 'a.bag'\n" + "".join(f"5.{n} rgb/{n}.png\n" for n in range(4))).encode(),
    )
    save(folder / "depth.txt", "".join(f"5.{n}1 depth/{9 - n}.png\n" for n in (0, 1, 3)).encode())
    dataset = ingested(folder, tmp_path / "set", depth_unit="mm")
    assert dataset.classes == ("hall",) and list(map(number_of, all_frames(dataset))) == [0, 1, 3]


def test_numbered_recordings_are_not_classes(tmp_path):
    for n in (1, 2):
        write_tum(tmp_path / f"in/hall/seq{n}", clip(4 * n, 2))
    for n, source in enumerate(["in", "in/hall"]):
        dataset = ingested(tmp_path / source, tmp_path / str(n), depth_unit="mm")
        assert dataset.index["group"].unique().to_pylist() == ["hall/seq1", "hall/seq2"]


def test_folders_whose_clocks_are_apart_are_refused(tmp_path):
    write_tum(tmp_path / "in/hall/seq1", clip(0, 1) * 70, depth_late=1.5)
    with pytest.raises(UserError, match=r"1\.5 s after its colour, so the two clocks disagree"):
        ingested(tmp_path / "in", tmp_path / "set", depth_unit="mm", skip_bad=True)


def test_numbered_footage_is_thinned_only_with_a_camera_file(tmp_path):
    for n in range(12):
        for room in ("hall/filmed", "hall/burst", "attic"):
            save(tmp_path / f"in/{room}/{n}.jpg", clip_frame(len(room), n // 6 * 8))
        save(tmp_path / f"in/den/photos/{n}.jpg", scenery(n))
    height, width = clip_frame(0, 0).shape[:2]
    save(tmp_path / "in/hall/filmed/K.txt", f"{width} {width} {width / 2} {height / 2}".encode())
    dataset = ingested(tmp_path / "in", tmp_path / "set")
    names = dataset.index["name"].to_pylist()
    assert [name for name in names if "filmed" in name] == [f"hall/filmed/{n}.jpg" for n in (0, 6)]
    assert (len(names), dataset.origin["frames_without_group"]) == (38, 12)
    assert LIKE_A_RECORDING in dataset.origin["notices"]


@pytest.mark.parametrize("has_depth", [False, True])
@pytest.mark.parametrize(
    ("first", "step"), [(1, 1), (1_000_012_345, 1), (1_700_000_000_000, 40), (5_000_000, 10_000)]
)
def test_photographs_stay_single_frames_whatever_their_numbers(tmp_path, first, step, has_depth):
    for folder, count in (("den", 2), ("hall", 60), ("hall/flat", 12)):
        for n in range(count):
            save(tmp_path / f"in/{folder}/{first + n * step}.jpg", view(count + n))
            if has_depth:
                save(tmp_path / f"in/{folder}/{first + n * step}.png", distances(n))
    dataset = ingested(tmp_path / "in", tmp_path / "set", depth_unit="mm")
    names = dataset.index["name"].to_pylist()
    assert len(names) == 74 and names == sorted(names)
    assert dataset.origin["frames_without_group"] == 62
    entries = list_frames([(tmp_path / "in/hall", None)], Choices(), "mm", None)
    assert len(entries) == 72 and not any(entry.recording for entry in entries)
    if has_depth:
        (tmp_path / f"in/hall/{first + step}.png").unlink()
        with pytest.raises(UserError, match="its depth file is missing"):
            ingested(tmp_path / "in", tmp_path / "other", depth_unit="mm")


@pytest.mark.parametrize("name", ["walk.mp4", "walk.mkv", "walk.avi"])
def test_a_video_read_in_parts_keeps_step_with_its_depth(tmp_path, monkeypatch, name):
    monkeypatch.setattr(tasks, "FRAMES_PER_PART", 10)
    video = write_video(tmp_path / "hall" / name, [view(n) for n in range(31)], 10, reordered=True)
    assert ingested(video, tmp_path / "alone").depth == "none"
    for n in range(31):
        save(tmp_path / f"hall/walk_depth/{n + 1}.png", distances(n))
    frames = all_frames(ingested(video, tmp_path / "set", depth_unit="mm", every=0))
    assert list(map(number_of, frames)) == list(range(31))
    assert all(abs(frame.rgb - view(n).astype(int)).max() < 4 for n, frame in enumerate(frames))

    (tmp_path / "hall/walk_depth/1.png").unlink()
    with pytest.raises(UserError, match=r"has 31 frames.* has 30 depth maps"):
        ingested(video, tmp_path / "other", depth_unit="mm")
    video.write_bytes(video.read_bytes()[:50_000])
    with pytest.raises(UserError, match="is truncated"):
        ingested(video, tmp_path / "other", depth_unit="mm")


def test_a_phones_video_is_stood_up_as_a_player_would(tmp_path):
    video = write_video(tmp_path / "hall/a.mov", [view(0)] * 2, rotation=-90)
    played = cv2.VideoCapture(video).read()[1][..., ::-1]
    frame = all_frames(ingested(video, tmp_path / "set"))[0]
    assert played.shape == (64, 48, 3) and np.array_equal(frame.rgb, played)


def save_arrays(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    elif path.suffix == ".exr":
        OpenEXR.File({"type": OpenEXR.scanlineimage}, arrays).write(str(path))
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


@pytest.mark.parametrize(
    ("suffix", "name", "others"),
    [
        (".npz", "arr_0", ""),
        (".npz", "depth_map", "confidence"),
        (".hdf5", "dataset", ""),
        (".h5", "frame/depth", "frame/normals"),
        (".exr", "Y", ""),
        (".exr", "Z", "R G B"),
        (".exr", "R G B", ""),
    ],
)
def test_depth_in_files_of_arrays(tmp_path, suffix, name, others):
    metres = distances(0) / np.float32(1000)
    arrays = dict.fromkeys(name.split(), metres) | dict.fromkeys(others.split(), 2 * metres)
    save(tmp_path / "in/hall/1.jpg", view(0))
    save_arrays(tmp_path / f"in/hall/1{suffix}", **arrays)
    [frame] = all_frames(ingested(tmp_path / "in", tmp_path / "set", depth_unit="m"))
    assert np.array_equal(frame.depth, metres)


def test_arrays_that_are_ambiguous_or_elsewhere_are_refused(tmp_path):
    with pytest.raises(UserError, match="'a', 'b', so it is unclear"):
        read_depth(save_arrays(tmp_path / "1.npz", a=distances(0), b=distances(1)), "mm")
    outside = save(tmp_path / "private", raw(0))
    with h5py.File(upload := io.BytesIO(), "w") as file:
        file.create_dataset("depth", (48, 64), "u2", external=str(outside))
    with pytest.raises(UserError, match="in other files"):
        read_depth(upload.getvalue(), "mm")


def test_heic_is_turned_with_its_depth_and_names_its_extra(tmp_path, monkeypatch):
    pillow_heif.register_heif_opener()
    (exif := Image.Exif())[0x0112] = 6
    file = save(tmp_path / "1.heic", scenery(0, (96, 128)), quality=95, exif=exif.tobytes())
    frame = read_frame(file, save(tmp_path / "1.png", distances(0)), depth_unit="mm")
    assert abs(frame.rgb - np.rot90(scenery(0, (96, 128)), -1).astype(int)).mean() < 3
    assert np.array_equal(np.rint(1000 * frame.depth), np.rot90(distances(0), -1))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UserError, match="needs the 'media' extra"):
        read_frame(file)


def test_a_named_camera_file_overrules_one_that_is_found(tmp_path):
    write_tum(tmp_path / "in/hall/seq1", clip(0))
    save(tmp_path / "in/hall/seq1/intrinsics.txt", b"90 0 30 0 90 20 0 0 1")
    storage = cv2.FileStorage(file := str(tmp_path / "opencv.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", np.loadtxt(io.StringIO(MATRIX)))
    storage.release()
    dataset = ingested(tmp_path / "in", tmp_path / "set", depth_unit="mm", intrinsics=file)
    assert {frame.intrinsics for frame in all_frames(dataset)} == {CAMERA}

    with pytest.raises(UserError, match="does not describe one camera"):
        read_intrinsics(save(tmp_path / "pose.txt", b"1 0 0 0 1 0 0 0 1"))
    with pytest.raises(UserError, match="calibrated at 128x96"):
        camera = read_intrinsics(save(tmp_path / "ost.yaml", ROS_YAML.encode()))
        read_frame(save(tmp_path / "wide.png", scenery(0, (36, 64))), intrinsics=camera)
    with pytest.raises(UserError, match="not four numbers"):  # a server's clients name no files
        Sensor().overridden(None, file)
