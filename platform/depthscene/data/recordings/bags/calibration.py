"""What a bag says of its cameras: their lenses, where they sit, and the depth's unit."""

import re
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.camera import Calibration
from depthscene.data.layout.clocks import SECOND
from depthscene.data.layout.role_words import read_name
from depthscene.data.recordings.bags.opening import Message, OpenBag, frame_name
from depthscene.data.recordings.bags.topics import shared_words
from depthscene.data.recordings.registration import Lens

Matrix = NDArray[np.float64]


def camera_info(bag: OpenBag, image: Message, other: Message | None) -> Any:
    """The CameraInfo that is nearer in name to this stream than to the other, or in its frame."""
    common = shared_words(image.topic, other.topic) if other else 0

    def is_its_own(info: Message) -> bool:
        if shared_words(info.topic, image.topic) > common:
            return True
        if image.frame and info.frame:
            return image.frame == info.frame
        above = image.topic.startswith(info.topic.rpartition("/")[0] + "/")
        return above and read_name(info.topic).stream is None

    def nearness(info: Message) -> tuple[int, bool, bool]:
        alike = read_name(info.topic).stream == read_name(image.topic).stream
        return shared_words(info.topic, image.topic), info.frame == image.frame, alike

    infos = filter(is_its_own, map(bag.first, bag.topics("CameraInfo")))
    return getattr(max(infos, key=nearness, default=None), "fields", None)


def lens_of(info: Any, topic: str, shape: tuple[int, int]) -> Lens | None:
    """None for a camera that was never calibrated."""
    if info is None:
        return None
    k, p, d = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kpd")
    rectified = "rect" in topic and p[0] > 0
    fx, fy, cx, cy = (p[[0, 5, 2, 6]] if rectified else k[[0, 4, 2, 5]]).tolist()
    if not min(fx, fy) > 0:
        return None
    size = (info.height, info.width) if info.height and info.width else shape
    if (part := info.roi).width and part.height:
        size, cx, cy = (part.height, part.width), cx - part.x_offset, cy - part.y_offset
    usual = re.match("plumb_bob|rational_polynomial|Brown", info.distortion_model)
    distortion = tuple(d.tolist()) if usual and len(d) in (4, 5, 8) and not rectified else ()
    return Lens(Calibration.of_opencv((fx, fy, cx, cy), size), shape, distortion)


def stated_unit(bag: OpenBag, depth_topic: str) -> float | None:
    """RealSense's own bags give the metres in a unit."""
    for topic in bag.topics("Float32", "Float64"):
        if re.search("depth.?(units?|scale)", topic, re.IGNORECASE):
            sensor = re.split("/option/|/[^/]*$", topic)[0]
            if depth_topic.startswith(sensor) and 0 < (metres := bag.first(topic).fields.data) <= 1:
                return float(f"{1 / metres:.6g}")
    return None


def depth_to_colour(bag: OpenBag, depth: Message, colour: Message) -> Matrix | None:
    if depth.frame and depth.frame == colour.frame:
        return np.eye(4)
    # RealSense's own bags give each stream the transform into it from a reference stream.
    into = [
        _matrix(bag.first(topic).fields)
        for image in (depth, colour)
        for topic in bag.topics("Transform")
        if topic.startswith(image.topic.removesuffix("image/data") + "tf/")
    ]
    if len(into) == 2:
        return np.asarray(into[1] @ np.linalg.inv(into[0]))
    return _through_tf(bag, depth, colour) if depth.frame and colour.frame else None


def _through_tf(bag: OpenBag, depth: Message, colour: Message) -> Matrix | None:
    parents: dict[str, tuple[str, Matrix]] = {}

    def ancestors(frame: str) -> dict[str, Matrix]:
        found = {frame: np.eye(4)}
        while frame in parents and parents[frame][0] not in found:
            parent, step = parents[frame]
            found[parent], frame = step @ found[frame], parent
        return found

    # Before tf_static, drivers repeated fixed transforms on /tf, so its first seconds hold them.
    for topic in sorted(
        bag.topics("TFMessage", "tfMessage"), key=lambda name: "static" not in name
    ):
        end = None if "static" in topic else colour.arrival + 15 * SECOND
        for message in bag.read([topic], end=end):
            for link in message.fields.transforms:
                parent, child = map(frame_name, (link.header.frame_id, link.child_frame_id))
                parents[child] = parent, _matrix(link.transform)
            of_depth, of_colour = ancestors(depth.frame), ancestors(colour.frame)
            for shared in (frame for frame in of_depth if frame in of_colour):
                return np.asarray(np.linalg.inv(of_colour[shared]) @ of_depth[shared])
    return None


def _matrix(transform: Any) -> Matrix:
    turn, shift, matrix = transform.rotation, transform.translation, np.eye(4)
    axis = np.array([turn.x, turn.y, turn.z], float)
    if sine := np.linalg.norm(axis):
        matrix[:3, :3] = cv2.Rodrigues(axis / sine * 2 * np.arctan2(sine, turn.w))[0]
    matrix[:3, 3] = shift.x, shift.y, shift.z
    return matrix
