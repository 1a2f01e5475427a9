"""Ingest of a generated bag, beside one bare pass of rosbags over it.

The bag holds raw 640x480 colour and depth at 30 Hz, from a camera that pans across generated rooms
and never rests. Each is timed as a whole process, and as a call in a Python that has imported it.
Without --cold the bag is in the page cache.
"""

import argparse
import logging
import os
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import depthscene
from benchmarks.shared.commands import run_python, run_verb, scratch_with_empty_home, watched_verb
from benchmarks.shared.printing import print_header, print_row
from benchmarks.shared.timing import CORES, timed
from depthscene.data.synthetic.furnishing import furnish
from depthscene.data.synthetic.raycast import Camera, render
from depthscene.frames import Intrinsics

RATE, HEIGHT, WIDTH, PAN = 30, 480, 640, 4
FRAMES_IN_A_ROOM = 150
BARE_PASS = """
import pathlib, sys
from rosbags.highlevel import AnyReader
with AnyReader([pathlib.Path(sys.argv[1])]) as reader:
    for connection, _, content in reader.messages():
        reader.deserialize(content, connection.msgtype)
"""


def frames(count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    size = (HEIGHT, WIDTH + PAN * FRAMES_IN_A_ROOM)
    for number in range(count):
        which, step = divmod(number, FRAMES_IN_A_ROOM)
        if not step:
            room = furnish(which % 4, random := np.random.default_rng(which))
            pose = Camera((room.size[0] / 2, 1.5, 0.3), 0, 0.2)
            rgb, metres = render(room, pose, Intrinsics.assumed(*size), size, random)
            depth = np.rint(1000 * metres).astype(np.uint16)
        yield rgb[:, PAN * step :][:, :WIDTH], depth[:, PAN * step :][:, :WIDTH]


def write_bag(path: Path, storage: str, count: int) -> None:
    first = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if first else Stores.ROS2_HUMBLE)
    kind, serialise = (
        "sensor_msgs/msg/Image",
        store.serialize_ros1 if first else store.serialize_cdr,
    )
    header, time = store.types["std_msgs/msg/Header"], store.types["builtin_interfaces/msg/Time"]
    plugin = rosbag2.StoragePlugin["MCAP" if storage == "mcap" else "SQLITE3"]
    with (
        rosbag1.Writer(path)
        if first
        else rosbag2.Writer(path, version=8, storage_plugin=plugin) as bag
    ):
        topics = [bag.add_connection(name, kind, typestore=store) for name in ("/rgb", "/depth")]
        for number, pair in enumerate(frames(count)):
            stamp = 1_700_000_000 * 10**9 + number * 10**9 // RATE
            when = header(*[number] * first, time(*divmod(stamp, 10**9)), "camera")
            for topic, pixels, encoding in zip(topics, pair, ("rgb8", "16UC1"), strict=True):
                data = np.ascontiguousarray(pixels).view(np.uint8).ravel()
                image = store.types[kind](
                    when, HEIGHT, WIDTH, encoding, 0, len(data) // HEIGHT, data
                )
                bag.write(topic, stamp, serialise(image, kind))


def flush(bag: Path, evict: bool) -> None:
    for file in bag.iterdir() if bag.is_dir() else [bag]:
        with file.open("rb") as opened:
            os.fsync(opened)
            if evict:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--storage", choices=("ros1", "mcap", "sqlite"), default="ros1")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="read the bag from the disk each time")
    parser.add_argument("--also", action="append", default=[], help="such as --also=--every=0")


def run(args: argparse.Namespace) -> None:
    count = round(args.gigabytes * 1e9 / (5 * HEIGHT * WIDTH))
    with scratch_with_empty_home() as scratch:
        (scratch / "hall").mkdir()
        bag = scratch / "hall" / ("tour.bag" if args.storage == "ros1" else "tour")
        write_bag(bag, args.storage, count)
        ingest = ("ingest", bag, scratch / "set", "--overwrite")
        calls = {
            "rosbags": partial(run_python, "-c", BARE_PASS, bag),
            "ingest": partial(run_verb, *ingest),
            "rosbags, in Python": partial(
                exec, BARE_PASS.replace("sys.argv[1]", repr(str(bag))), {}
            ),
            "ingest, in Python": partial(depthscene.ingest, bag, scratch / "set", overwrite=True),
        }
        times: dict[str, list[float]] = {name: [] for name in calls}
        logging.disable(logging.WARNING)
        for repeat in range(1 + args.repeats):
            for name, call in calls.items():
                flush(bag, args.cold)
                times[name] += [timed(call)[0]] * bool(repeat)  # the first warms up

        def show(name: str, seconds: list[float], kept: object = "", peak: object = "") -> None:
            bare = times["rosbags, in Python" if "Python" in name else "rosbags"]
            middle = statistics.median(seconds)
            spread = f" ({min(seconds):.2f} to {max(seconds):.2f})" * (len(seconds) > 1)
            ratios = f"{middle / statistics.median(bare):.2f}", f"{count / RATE / middle:.0f}"
            print_row(name, f"{middle:.2f}{spread}", *ratios, kept, peak)

        print(f"{args.gigabytes:g} GB as {args.storage}: {count:,} frames, on {CORES} cores\n")
        print_header("", "Seconds", "Against rosbags", "Times real time", "Frames kept", "Peak GB")
        for name, seconds in times.items():
            show(name, seconds)
        for option in ("", *args.also):
            flush(bag, args.cold)
            summary, took, peak = watched_verb(*ingest, *option.split())
            show(
                f"ingest {option or 'with its memory watched'}",
                [took],
                sum(summary["splits"].values()),
                f"{peak:.2f}",
            )
