"""A video as a recording, alone or with a folder of depth frames."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from depthscene.data.decoding.files import BadFileError, media_library
from depthscene.data.recordings.base import Recording, Shot
from depthscene.data.recordings.frame_files import depth_reader
from depthscene.data.recordings.registration import Registration
from depthscene.s3 import raise_if_outage

SEEK_MARGIN_S = 1.0
"""Some containers seek only roughly."""
ORIENTATIONS = {0: 1, 90: 8, 180: 3, 270: 6}
"""EXIF's, by the degrees anticlockwise through which a player turns the video."""

PACKETS_SAMPLED = 100


@dataclass(kw_only=True)
class Video(Recording):
    path: Path
    ticks: list[int]
    """When each frame is shown, in the track's own unit."""
    depths: dict[int, Path]
    """By the number of their frame."""
    registration: Registration | None = None

    def shots(self, start: float, end: float, step: float) -> Iterator[Shot]:
        with _opened(self.path) as (video, track):
            first, number = self.ticks[0], None
            if start > SEEK_MARGIN_S:
                video.seek(first + int((start - SEEK_MARGIN_S) / track.time_base), stream=track)
            for frame in video.decode(track):
                # AVI stores no times, so those of frames that are decoded out of turn are wrong.
                counted = number is not None and video.format.name == "avi"
                number = (number or 0) + 1 if counted else bisect_left(self.ticks, frame.pts)
                time = float((self.ticks[number] - first) * track.time_base)
                if time >= end:
                    return
                if time >= start:
                    depth, suffix = self.depths.get(number), f"@{time:.3f}"
                    yield Shot(
                        partial(frame.to_ndarray, format="rgb24"),
                        depth_reader(depth, self.registration),
                        time,
                        suffix,
                        orientation=ORIENTATIONS.get(round(frame.rotation) % 360, 1),
                        files=(f"{self.path}{suffix}", str(depth)),
                    )

    @property
    def shape(self) -> tuple[int, int]:
        with _opened(self.path) as (_, track):
            return track.codec_context.height, track.codec_context.width


def open_video(path: Path, depths: Sequence[Path]) -> Video:
    with _opened(path) as (video, track):
        packets = [
            (each.pts, each.is_discard, each.size) for each in video.demux(track) if each.size
        ]
        ticks = sorted(tick for tick, discarded, _ in packets if not discarded)
        seconds = float((ticks[-1] - ticks[0] + 1) * track.time_base)
        # Matroska states no number of frames, but only how long it lasts with its sound.
        stated = (video.duration or 0) / 1e6 if len(video.streams) == 1 else 0
        if len(packets) < track.frames or stated > 1.1 * seconds + 2 * seconds / len(ticks):
            raise BadFileError(f"is truncated: it ends after {seconds:.1f} s. Copy it again.")
        others = [f"Read only the first video track of {path.name}."] * (
            len(video.streams.video) > 1
        )
    return Video(
        path=path,
        ticks=ticks,
        depths=_by_number(len(ticks), depths) if depths else {},
        frames=len(ticks),
        seconds=seconds,
        has_depth=bool(depths),
        sample=repr([size for *_, size in packets[:PACKETS_SAMPLED]]).encode(),
        notices=others,
    )


def _by_number(frames: int, files: Sequence[Path]) -> dict[int, Path]:
    """In order where there are as many, or by number where only some in the middle are missing."""
    numbers = {file: tuple(map(float, re.findall(r"\d+\.?\d*", file.stem))) for file in files}
    files = sorted(files, key=numbers.__getitem__)
    if len(set(numbers.values())) == len(files) == frames:
        return dict(enumerate(files))
    counted = [int(numbers[file][-1]) for file in files if numbers[file]]
    if len(set(counted)) == len(files) and counted[-1] - counted[0] + 1 == frames:
        return {n - counted[0]: file for n, file in zip(counted, files, strict=True)}
    raise BadFileError(
        f"has {frames:,} frames, and {files[0].parent} has {len(files):,} depth maps, so they "
        "may be out of step. Give one numbered depth map for each frame."
    )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = media_library("av", "A video")
    try:
        # A playlist that is named as a video must not make FFmpeg open anything else.
        with path.open("rb") as file, av.open(file, options={"protocol_whitelist": "-"}) as video:
            yield video, video.streams.video[0]
    except (av.FFmpegError, OSError, IndexError, TypeError) as error:
        raise_if_outage(error)
        cause = getattr(error, "strerror", "it has no frames with times")
        raise BadFileError(
            f"is truncated, damaged or not a video ({cause}). Copy it again."
        ) from None
