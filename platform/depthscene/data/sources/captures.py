"""The frames and recordings under a folder or in a file, before anything has a class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from depthscene.data.decoding.files import BadFileError, naming
from depthscene.data.layout.cameras import CameraFiles
from depthscene.data.layout.containers import (
    Containers,
    colour_videos,
    depth_folders,
    find_containers,
    is_bag,
    is_video,
)
from depthscene.data.layout.file_tree import ARRAY_SUFFIXES, all_files
from depthscene.data.layout.pairing import Pairing, match_files
from depthscene.data.layout.role_words import read_name
from depthscene.data.layout.sorted_file import scene_folders
from depthscene.data.recordings.bags.bag import open_bag
from depthscene.data.recordings.base import Recording
from depthscene.data.recordings.frame_files import FramePair
from depthscene.data.recordings.registration import Registration
from depthscene.data.recordings.video import open_video
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.sources.frame_folders import calibrated, recordings_among


class Capture(NamedTuple):
    folders: tuple[str, ...]
    """Those between the root and it that name a class or a room."""
    entry: Entry
    """Its name is its path under the root, and it has no label."""
    is_folder: bool = False
    """Whether it is a recording that the last of those folders is named for."""
    stills: Sequence["Capture"] = ()
    """For numbered frames with no times: the same frames, taken one by one."""


@dataclass
class Found:
    captures: list[Capture] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    """Colour images and recordings that are among the listing's problems."""
    ignored: list[Path] = field(default_factory=list)


def is_recording_file(path: Path) -> bool:
    return is_bag(path) or is_video(path)


def find_captures(
    path: Path, choices: Choices, listing: Listing, depth_folder: Path | None = None
) -> Found:
    """Faults and notices go to `listing`. For a file, the root is the folder that it lies in."""
    if path.is_dir():
        root, containers = path, find_containers(all_files(path))
        pairing = match_files(root, depth_folder, containers.rest)
        notes = pairing.ignored
    else:
        root, containers, pairing = path.parent, _alone(path, depth_folder), Pairing()
        notes = list(root.iterdir()) if containers.videos else []
    listing.problems += pairing.problems
    listing.mistakes += pairing.mistakes
    unread_depth = (
        f for f in pairing.ignored if is_video(f) and read_name(f.stem).stream == "depth"
    )
    listing.ignored_depth = [*listing.ignored_depth, *pairing.ignored_depth, *unread_depth]
    found, cameras = (
        Found(unread=pairing.unpaired),
        CameraFiles(root, notes, listing.notices.append),
    )

    for file in (*containers.bags, *containers.videos):
        try:
            with naming(root / file, ""):
                recording = _opened(root, file, containers, cameras, choices)
            entry = Entry.of_recording(file.as_posix(), root / file, recording)
            own_folder = file in containers.videos and read_name(file.stem).is_only_a_role
            found.captures.append(Capture(scene_folders(file), entry, own_folder))
        except BadFileError as fault:
            listing.broken.append(str(fault))
            found.unread.append(root / file)
    found.captures += _of_frames(root, pairing, cameras, choices, listing)

    if cameras.used:
        first = min(cameras.used).relative_to(root)
        listing.notices.append(f"Read {len(cameras.used):,} camera file(s), such as {first}.")
    ignored = (*pairing.ignored, *(root / file for file in containers.ignored))
    found.ignored = [file for file in ignored if file not in cameras.used]
    return found


def _alone(file: Path, depth_folder: Path | None) -> Containers:
    if is_bag(file):
        return Containers(bags=[Path(file.name)])
    siblings = sorted(file.parent.iterdir())
    videos = len(colour_videos(list(filter(is_video, siblings))))
    for folder in [depth_folder] if depth_folder else depth_folders(file, siblings, videos):
        names = all_files(folder) if folder.is_dir() else []
        if depths := [folder / name for name in names if name.suffix.lower() in ARRAY_SUFFIXES]:
            return Containers(videos={Path(file.name): depths})
        if depth_folder:
            with naming(depth_folder, ""):
                raise BadFileError(
                    "is not a folder of depth frames, which a video's depth must be."
                )
    return Containers(videos={Path(file.name): []})


def _opened(
    root: Path, file: Path, containers: Containers, cameras: CameraFiles, choices: Choices
) -> Recording:
    if file not in containers.videos:
        return open_bag(root / file, choices.rgb_topic, choices.depth_topic)
    depths = [depth if depth.is_absolute() else root / depth for depth in containers.videos[file]]
    video = open_video(root / file, depths)
    pair = calibrated(root / file, depths[0] if depths else None, cameras, choices, {}, video.shape)
    video.intrinsics, video.registration = pair.intrinsics, pair.registration
    return video


def _of_frames(
    root: Path, pairing: Pairing, cameras: CameraFiles, choices: Choices, listing: Listing
) -> Iterator[Capture]:
    pairs: dict[Path, FramePair] = {}
    known: dict[Any, Registration | None] = {}
    for rgb, depth in pairing.pairs:
        try:
            with naming(rgb.parent, ""):
                pairs[rgb] = calibrated(rgb, depth, cameras, choices, known)
        except BadFileError as fault:
            listing.mistakes.append(str(fault))

    def still(pair: FramePair) -> Capture:
        name, depth = pair.rgb.relative_to(root), str(pair.depth) if pair.depth else None
        entry = Entry(name.as_posix(), "", str(pair.rgb), depth, intrinsics=pair.intrinsics)
        entry.registration = pair.registration
        return Capture(scene_folders(name), entry)

    for recording in recordings_among(pairs, pairing, choices, listing):
        frames, name = [pair for _, pair in recording.pairs], recording.folder.relative_to(root)
        entry = Entry.of_recording(name.as_posix(), recording.folder, recording)
        stills = [] if recording.is_timed else list(map(still, frames))
        yield Capture(pairing.scenes[frames[0].rgb], entry, True, stills)
    yield from (still(pairs[rgb]) for rgb in pairing.scenes if rgb in pairs)  # in listed order
