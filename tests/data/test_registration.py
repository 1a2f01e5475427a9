"""Registration beside a scene that is ray-cast from both cameras."""

from contextlib import nullcontext

import cv2
import numpy as np
import pytest
from scipy.ndimage import maximum_filter, minimum_filter
from scipy.spatial.transform import Rotation

from data.captures import all_frames, ingested, save, scenery
from data.recordings import BEGAN, distances, new_bag, view
from depthscene.data.layout.role_words import read_name
from depthscene.errors import UserError

COLOUR_SHAPE, COLOUR_K = (240, 320), (305.0, 306.0, 158.0, 121.0)
DEPTH_SHAPE, DEPTH_K = (240, 424), (212.0, 212.0, 213.5, 118.0)
TURN, SHIFT = Rotation.from_euler("xyz", [3, -2, 1], degrees=True), np.array([0.05, -0.01, 0.004])
"""The depth camera's pose in the colour camera's axes."""
NONE = (0.0,) * 5


def cast(shape, k, turn=None, origin=(0, 0, 0), distortion=NONE):
    """Depth along the camera's axis, of a ball in a box."""
    matrix = np.array([[k[0], 0, k[2]], [0, k[1], k[3]], [0, 0, 1]])
    pixels = np.indices(shape, float)[::-1].reshape(2, -1).T[:, None]
    flat = cv2.undistortPoints(pixels, matrix, np.array(distortion))[:, 0]
    rays = (turn or Rotation.identity()).apply(np.c_[flat, np.ones(len(flat))]) + 1e-12
    walls = ((np.where(rays > 0, [1.6, 1.1, 4], [-1.4, -1.5, -1]) - origin) / rays).min(1)
    to_ball, lengths = np.array([0.2, 0.1, 1.5]) - origin, (rays**2).sum(1)
    along = rays @ to_ball / lengths
    inside = along**2 - (to_ball @ to_ball - 0.3**2) / lengths
    return np.where(inside > 0, along - np.sqrt(abs(inside)), walls).reshape(shape)


def measured(distortion=NONE):
    return np.rint(1000 * cast(DEPTH_SHAPE, DEPTH_K, TURN, SHIFT, distortion)).astype(np.uint16)


def write_ros(path, without="", colour_lens=NONE, depth_lens=NONE):
    with new_bag(path) as bag:
        bag.info("/cam/rgb/camera_info", COLOUR_K, "rgb_optical", COLOUR_SHAPE, colour_lens)
        if without != "calibration":
            bag.info("/cam/depth/camera_info", DEPTH_K, "depth_optical", DEPTH_SHAPE, depth_lens)
        if without != "transform":
            mount, place = (
                Rotation.from_euler("xz", [-90, -90], degrees=True),
                np.array([0.1, 0, 1]),
            )
            bag.links(
                ("base", "rgb_optical", place, mount.as_quat()),
                ("base", "depth_link", place + mount.apply(SHIFT), mount.as_quat()),
                ("depth_link", "/depth_optical", (0, 0, 0), TURN.as_quat()),
            )
        bag.image("/cam/rgb/image_raw", BEGAN, scenery(0, COLOUR_SHAPE), "rgb8", "rgb_optical")
        bag.image("/cam/depth/image_raw", BEGAN, measured(depth_lens), "16UC1", "depth_optical")


def write_realsense(path, without=""):
    colour, depth = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
    with new_bag(path) as bag:
        bag.info(f"{colour}/info/camera_info", COLOUR_K, "", COLOUR_SHAPE)
        bag.info(f"{depth}/info/camera_info", DEPTH_K, "", DEPTH_SHAPE)
        unit = bag.make("std_msgs/Float32", 0.00025)
        bag.write("/device_0/sensor_0/option/Depth Units/value", BEGAN, unit)
        if without != "transform":
            bag.write(f"{depth}/tf/0", BEGAN, bag.transform((0, 0, 0), (0, 0, 0, 1)))
            bag.write(f"{colour}/tf/0", BEGAN, bag.transform(SHIFT, TURN.as_quat()))
        bag.image(f"{colour}/image/data", BEGAN, scenery(0, COLOUR_SHAPE), "rgb8", "0")
        bag.image(f"{depth}/image/data", BEGAN, 4 * measured(), "mono16", "0", tail=bytes(4))


def write_folder(path, without=""):
    save(path / "color/0.png", scenery(0, COLOUR_SHAPE))
    save(path / "depth/0.png", 4 * measured())
    cameras = {"color": COLOUR_K, "depth": DEPTH_K}
    cameras.pop({"calibration": "depth", "colour camera": "color"}.get(without), None)
    for stream, (fx, fy, cx, cy) in cameras.items():
        save(path / f"intrinsic_{stream}.txt", f"{fx} 0 {cx}\n0 {fy} {cy}\n0 0 1".encode())
    if without != "transform":
        back = TURN.inv()
        np.savetxt(path / "color_to_depth.txt", np.c_[back.as_matrix(), -back.apply(SHIFT)])


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (write_ros, {}),
        (
            write_ros,
            {"colour_lens": (0.1, -0.2, 0.002, -0.001, 0.05), "depth_lens": (-0.1, 0.02, 0, 0, 0)},
        ),
        (write_realsense, {}),
        (write_folder, {}),
    ],
)
def test_registered_depth_is_within_a_pixel_and_one_percent(tmp_path, write, options):
    write(
        tmp_path / "in/hall/a.bag" if write is not write_folder else tmp_path / "in/hall/a",
        **options,
    )
    unit = 4000 if write is write_folder else None
    [frame] = all_frames(ingested(tmp_path / "in", tmp_path / "set", depth_unit=unit))
    truth = cast(COLOUR_SHAPE, COLOUR_K, distortion=options.get("colour_lens", NONE))
    low, high = 0.99 * minimum_filter(truth, 3), 1.01 * maximum_filter(truth, 3)
    seen = frame.depth > 0
    assert seen.mean() > 0.98  # the ball hides a crescent from the depth camera
    assert ((low <= frame.depth) & (frame.depth <= high))[seen].mean() > 0.999
    assert np.median(abs(frame.depth / truth - 1)) < 0.001


@pytest.mark.parametrize(
    ("write", "without"),
    [
        (write_ros, "transform"),
        (write_ros, "calibration"),
        (write_realsense, "transform"),
        (write_folder, "transform"),
        (write_folder, "calibration"),
        (write_folder, "colour camera"),
    ],
)
def test_depth_that_cannot_be_registered_is_refused_with_the_cause(tmp_path, write, without):
    write(
        tmp_path / "in/hall/a.bag" if write is not write_folder else tmp_path / "in/hall/a", without
    )
    with pytest.raises(UserError, match=f"not registered to its colour, and lacks the .*{without}"):
        ingested(tmp_path / "in", tmp_path / "set", depth_unit="mm")


def test_the_option_may_give_the_colour_camera(tmp_path):
    write_folder(tmp_path / "whole/hall/a")
    write_folder(tmp_path / "part/hall/a", "colour camera")
    whole = ingested(tmp_path / "whole", tmp_path / "1", depth_unit=4000)
    part = ingested(
        tmp_path / "part", tmp_path / "2", depth_unit=4000, intrinsics="305,306,159,122"
    )
    assert part.fingerprint == whole.fingerprint


def test_only_a_name_that_says_so_is_aligned():
    aligned = ["/depth_to_rgb/image_raw", "depth_in_color", "aligned_depth", "depth_registered"]
    others = ["/in_hand/depth/image", "door_to_hall_Depth", "depth_not_aligned", "depth_in_mm"]
    assert [name for name in aligned + others if read_name(name).is_aligned] == aligned


@pytest.mark.parametrize(
    ("topic", "refusal"),
    [
        ("/rear/color/image_raw", None),
        ("/front/color/image_raw", "lacks the .*transform"),
        ("/rear/infra1/image_rect_raw", "has no colour topics"),
        ("/rear/depth/colorized", "has no colour topics"),
    ],
)
def test_aligned_depth_belongs_to_one_colour_camera(tmp_path, topic, refusal):
    with new_bag(path := tmp_path / "hall/a.bag") as bag:
        bag.image(topic, BEGAN, view(0), "rgb8", "one")
        bag.image("/rear/aligned_depth_to_color/image_raw", BEGAN, distances(0), "16UC1", "two")
    with pytest.raises(UserError, match=refusal) if refusal else nullcontext():
        assert all_frames(ingested(path, tmp_path / "set"))[0].depth[0, 0] == 1.5
