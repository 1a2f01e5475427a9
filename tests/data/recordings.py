"""Writes recordings as robots and phones do, through the libraries that make those formats."""

from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from data.captures import save, scenery

SECOND, BEGAN = 10**9, 1_700_000_000 * 10**9
SHAPE = (48, 64)
K = (60.0, 61.0, 31.0, 24.0)
"""As OpenCV and ROS count pixels, from 0."""
CAMERA = (60.0, 61.0, 32.0, 25.0)
RGB, DEPTH = "/camera/color/image_raw", "/camera/depth/image_rect_raw"
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
if "tf2_msgs/msg/TFMessage" not in ROS1.types:
    definition = "geometry_msgs/TransformStamped[] transforms"
    ROS1.register(get_types_from_msg(definition, "tf2_msgs/msg/TFMessage"))


def view(n):
    return scenery(n, SHAPE)


def distances(n):
    """A slanted wall in millimetres, whose first pixel says which frame it is."""
    return (1500 + n + 7 * np.add.outer(*map(np.arange, SHAPE))).astype(np.uint16)


def number_of(frame):
    return round(1000 * frame.depth[0, 0]) - 1500


def tick(n, rate=30):
    return BEGAN + n * SECOND // rate


class Bag:
    def __init__(self, writer, store):
        self.writer, self.store, self.connections = writer, store, {}

    def make(self, kind, *fields, **named):
        return self.store.types[kind.replace("/", "/msg/")](*fields, **named)

    def header(self, stamp, frame):
        time = self.make("builtin_interfaces/Time", *divmod(stamp, SECOND))
        return self.make("std_msgs/Header", *[0] * (self.store is ROS1), time, frame)

    def write(self, topic, arrival, message, tail=b""):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialise = ROS1.serialize_ros1 if self.store is ROS1 else ROS2.serialize_cdr
        self.writer.write(self.connections[topic], arrival, bytes(serialise(message, kind)) + tail)

    def image(self, topic, stamp, pixels, encoding, frame="cam", arrival=None, padding=0, tail=b""):
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
        rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
        layout = (*pixels.shape[:2], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1])
        message = self.make("sensor_msgs/Image", self.header(stamp, frame), *layout, rows.ravel())
        self.write(topic, arrival or stamp, message, tail)

    def compressed(self, topic, stamp, content, format):
        fields = self.header(stamp, "cam"), format, np.frombuffer(content, np.uint8)
        self.write(topic, stamp, self.make("sensor_msgs/CompressedImage", *fields))

    def info(self, topic, k=K, frame="cam", shape=SHAPE, distortion=(0.0,) * 5):
        matrix = np.array([[k[0], 0, k[2], 0], [0, k[1], k[3], 0], [0, 0, 1, 0]], float)
        lens = np.array(distortion), matrix[:, :3].ravel(), np.eye(3).ravel(), matrix.ravel()
        whole = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = self.header(BEGAN, frame), *shape, "plumb_bob", *lens, 0, 0, whole
        self.write(topic, BEGAN, self.make("sensor_msgs/CameraInfo", *fields))

    def transform(self, shift, quaternion):
        parts = (
            self.make("geometry_msgs/Vector3", *shift),
            self.make("geometry_msgs/Quaternion", *quaternion),
        )
        return self.make("geometry_msgs/Transform", *parts)

    def links(self, *links):
        stamped = [
            self.make(
                "geometry_msgs/TransformStamped",
                self.header(BEGAN, parent),
                child,
                self.transform(*pose),
            )
            for parent, child, *pose in links
        ]
        self.write("/tf_static", BEGAN, self.make("tf2_msgs/TFMessage", stamped))


@contextmanager
def new_bag(path):
    """ROS 1 for a .bag, and otherwise a ROS 2 folder: of MCAP if its name says so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    storage = rosbag2.StoragePlugin["MCAP" if "mcap" in path.name else "SQLITE3"]
    first = path.suffix == ".bag"
    with (
        rosbag1.Writer(path)
        if first
        else rosbag2.Writer(path, version=8, storage_plugin=storage) as writer
    ):
        yield Bag(writer, ROS1 if first else ROS2)


def write_bag(path, frames, k=K, rate=30, depth_late=SECOND // 100):
    frames = list(frames)
    with new_bag(path) as bag:
        bag.info("/camera/color/camera_info", k, shape=frames[0][0].shape[:2])
        for n, (rgb, depth) in enumerate(frames):
            bag.image(RGB, tick(n, rate), rgb, "rgb8")
            bag.image(DEPTH, tick(n, rate) + depth_late, depth, "16UC1")
    return path


def clip(first, count=4):
    return [(view(n), distances(n)) for n in range(first, first + count)]


def write_tum(folder, frames, depth_late=0.01):
    for n, (rgb, depth) in enumerate(frames):
        save(folder / f"rgb/{tick(n) / SECOND:.6f}.png", rgb)
        save(folder / f"depth/{tick(n) / SECOND + depth_late:.6f}.png", depth)
    return folder


def write_video(path, pictures, rate=30, rotation=0, reordered=False):
    """H.264 in RGB with no loss or, if frames are stored out of turn, with very little."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as video:
        options = (
            {"qp": "1", "x264-params": "bframes=2:b-adapt=0:scenecut=0"}
            if reordered
            else {"qp": "0"}
        )
        track = video.add_stream("libx264rgb", rate, options | {"g": "12"})
        codec = track.codec_context
        codec.height, codec.width, codec.pix_fmt = *pictures[0].shape[:2], "rgb24"
        if rotation:
            track.set_display_rotation(rotation)
        for n, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = n, Fraction(1, rate)
            video.mux(track.encode(frame))
        video.mux(track.encode())
    return path
