"""A bag as a recording."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from depthscene.data.decoding.colour import examine_colour
from depthscene.data.decoding.depth import DepthMap
from depthscene.data.layout.clocks import (
    SECOND,
    Stamped,
    check_clocks,
    nearest_pairs,
    tolerance_for,
)
from depthscene.data.layout.role_words import read_name
from depthscene.data.recordings.bags import calibration
from depthscene.data.recordings.bags.opening import Message, OpenBag, opened_bag
from depthscene.data.recordings.bags.pictures import colour_of, depth_of
from depthscene.data.recordings.bags.topics import choose_topics
from depthscene.data.recordings.base import MOST_PARTS, Recording, Shot, start_of, step_of
from depthscene.data.recordings.registration import Lens, Registration, registration_for
from depthscene.frames import FARTHEST_METRES

FRAMES_SAMPLED = 5
TRANSPORT_WORDS = {"/", "compressed", "compresseddepth"}
LONGEST_LEAD = 600 * SECOND
"""A message this long before the first frame was stamped by hand, and is not the bag's start."""


@dataclass(kw_only=True)
class Bag(Recording):
    path: Path
    start: int
    """The arrival that counts as time 0."""
    rgb_topic: str
    depth_topic: str | None = None
    tolerance: int = 0
    lag: int = 0
    """How much longer one stream takes to arrive than the other."""
    registration: Registration | None = None

    def shots(self, start: float, end: float, step: float) -> Iterator[Shot]:
        first, last = (self.start + round(time * SECOND) for time in (start, end))
        with opened_bag(self.path) as bag:
            margin = self.lag + 2 * self.tolerance
            if step * SECOND < 8 * margin or not step or not bag.repays_seeking(step):
                yield from self._between(bag, first, last, SECOND)
                return
            for number in range(step_of(start, step), step_of(end, step) + 1):
                low, high = (
                    self.start + round(start_of(n, step) * SECOND) for n in (number, number + 1)
                )
                for shot in self._between(bag, max(first, low), min(last, high), margin):
                    yield shot
                    if shot.depth or not self.has_depth:
                        break

    def _between(self, bag: OpenBag, first: int, last: int, margin: int) -> Iterator[Shot]:
        topics = list(filter(None, (self.rgb_topic, self.depth_topic)))
        frames = (
            Stamped(
                message.stamp, message.arrival, message.topic == self.depth_topic, message.fields
            )
            for message in bag.read(topics, first - margin, last + margin)
        )
        alone = ((frame, None) for frame in frames)
        for colour, depth in nearest_pairs(frames, self.tolerance) if self.has_depth else alone:
            if colour.arrival >= last:
                return
            if colour.arrival >= first:
                time = (colour.arrival - self.start) / SECOND
                read = partial(self._depth, depth.content) if depth else None
                yield Shot(partial(colour_of, colour.content), read, time, f"@{time:.3f}")

    def _depth(self, image: Any, units_per_metre: float) -> DepthMap:
        depth = depth_of(image, units_per_metre)
        if not self.registration:
            return depth
        depth.check_byte_order()
        return self.registration(depth)


def open_bag(path: Path, rgb_topic: str | None, depth_topic: str | None) -> Bag:
    with opened_bag(path) as bag:
        colour, depth = choose_topics(bag, rgb_topic, depth_topic)
        start = bag.start if colour.arrival - bag.start < LONGEST_LEAD else colour.arrival
        info = calibration.camera_info(bag, colour, depth)
        first = examine_colour(colour_of(colour.fields))
        lens = calibration.lens_of(info, colour.topic, first.shape)
        # rosbags unpacks a bag that was compressed as whole files each time that it opens it.
        packed = path.is_dir() and any(file.suffix == ".zstd" for file in path.iterdir())
        recording = Bag(
            path=path,
            start=start,
            began=start / SECOND,
            seconds=(bag.end - start + 1) / SECOND,
            frames=bag.counts[colour.topic],
            has_depth=depth is not None,
            sample=first.digest,
            rgb_topic=colour.topic,
            intrinsics=lens.camera if lens else None,
            most_parts=1 if packed else MOST_PARTS,
        )
        if depth:
            _add_depth(recording, bag, colour, depth, lens)
    return recording


def _add_depth(
    recording: Bag, bag: OpenBag, colour: Message, depth: Message, lens: Lens | None
) -> None:
    recording.depth_topic = depth.topic
    recording.tolerance, recording.lag = _timing(bag, colour, depth)
    recording.notices.append(
        f"Paired {colour.topic} with {depth.topic}, "
        f"at most {recording.tolerance / 1e6:.0f} ms apart."
    )
    values = depth_of(depth.fields, 1).values
    if stated := values.itemsize == 2 and calibration.stated_unit(bag, depth.topic):
        recording.units_per_metre, recording.unit_is_stated = stated, True
    elif values.itemsize == 2:
        recording.units_per_metre = 1000.0
    elif np.count_nonzero(values > 3 * FARTHEST_METRES) < 0.9 * np.count_nonzero(values) + 1:
        recording.units_per_metre, recording.unit_is_stated = 1.0, True

    own = calibration.lens_of(
        calibration.camera_info(bag, depth, colour), depth.topic, values.shape
    )
    names = [read_name(each.topic) for each in (colour, depth)]
    apart = bool(depth.frame and colour.frame) and depth.frame != colour.frame
    # /rear/aligned_depth_to_color is aligned, but not to /front/color.
    cameras = {frozenset(name.words()) - TRANSPORT_WORDS for name in names}
    aligned = any(name.is_aligned for name in names) and not (apart and len(cameras) > 1)
    if not aligned:
        transform = calibration.depth_to_colour(bag, depth, colour)
        recording.registration = registration_for(own, lens, transform, apart=apart)
    if recording.registration:
        recording.notices.append(f"Registered {depth.topic} to the colour camera.")
    elif own and not lens and (not aligned or depth.frame == colour.frame):
        recording.intrinsics = own.camera


def _timing(bag: OpenBag, colour: Message, depth: Message) -> tuple[int, int]:
    """The tolerance and the lag.

    Clocks disagree where stamps part from arrivals, or one stream both begins and ends later.
    """
    samples = [
        [(each.stamp, each.arrival) for each in islice(bag.read([first.topic]), FRAMES_SAMPLED)]
        for first in (colour, depth)
    ]
    colour_lag, depth_lag = (min(arrival - stamp for stamp, arrival in each) for each in samples)
    check_clocks([colour_lag - depth_lag])
    if abs(shift := depth.stamp - colour.stamp) > SECOND / 2:
        tail = bag.read([colour.topic, depth.topic], bag.end - abs(shift) - 2 * SECOND)
        ends = {message.topic: message.stamp for message in tail}
        if ends:
            check_clocks(
                [shift, ends.get(depth.topic, -math.inf) - ends.get(colour.topic, -math.inf)]
            )
    stamps = ([stamp for stamp, _ in each] for each in samples)
    return tolerance_for(*stamps), abs(colour_lag - depth_lag)
