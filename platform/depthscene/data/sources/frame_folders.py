"""Gives paired files their cameras, and gathers those that make up a recording."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from depthscene.data.decoding.camera import Calibration
from depthscene.data.decoding.colour import examine_colour
from depthscene.data.decoding.depth import read_depth_file
from depthscene.data.decoding.files import BadFileError, read_content
from depthscene.data.layout.cameras import CameraFiles
from depthscene.data.layout.clocks import SECOND
from depthscene.data.layout.pairing import Pairing
from depthscene.data.layout.role_words import read_name
from depthscene.data.layout.stamps import ASSUMED_RATE, numbered
from depthscene.data.recordings.frame_files import FrameFolder, FramePair, is_footage
from depthscene.data.recordings.registration import Lens, Registration, registration_for
from depthscene.data.recordings.thinning import KEPT_WHOLE
from depthscene.data.sources.base import Choices, Listing

LIKE_A_RECORDING = (
    "Some numbered frames look like a recording's, and are taken one by one. To read them as a "
    "recording, give --every."
)


def calibrated(
    rgb: Path,
    depth: Path | None,
    cameras: CameraFiles,
    choices: Choices,
    known: dict[Any, Registration | None],
    shape: tuple[int, int] | None = None,
) -> FramePair:
    """`known` spares a folder's other frames the work. `shape` is a video's."""
    camera = cameras.camera(rgb, "colour")
    if depth is None or any(read_name(name).is_aligned for name in (depth.parent.name, depth.stem)):
        return FramePair(rgb, depth, camera, None)
    own = cameras.camera(depth, "depth")
    if (key := (rgb.parent, camera, own)) not in known:
        transform, registration = cameras.depth_to_colour(depth), None
        if transform is not None or (camera and own):
            try:
                shape = shape or examine_colour(read_content(rgb)).stored_shape
                depth_lens = own and Lens(own, read_depth_file(depth, 1).values.shape)
            except BadFileError:  # it is reported when it is read for good
                return FramePair(rgb, depth, camera, None)
            colour = camera or (choices.camera and Calibration(*choices.camera))
            lenses = depth_lens or None, Lens(colour, shape) if colour else None
            registration = registration_for(*lenses, transform, apart=False)
        known[key] = registration
    return FramePair(rgb, depth, camera, known[key])


def recordings_among(
    pairs: dict[Path, FramePair], pairing: Pairing, choices: Choices, listing: Listing
) -> Iterator[FrameFolder]:
    """Takes their frames out of `pairs`.

    Photographs have numbers and times in their names too, and must be neither thinned nor smoothed.
    So files that pair by name need more signs of being a recording, unless --every expects one.
    """
    expected = choices.every is not None

    def is_classless(file: Path) -> bool:
        """Then only a recording can be given a class."""
        return choices.labelled and not pairing.scenes[file]

    for timed in pairing.timed:
        if not (files := [rgb for rgb, _ in timed.pairs if rgb in pairs]):
            continue
        first = pairs[files[0]]
        known = expected or is_classless(first.rgb) or (first.depth and first.intrinsics)
        if timed.pairs_by_name and not (known or is_footage(files)):
            listing.problems += timed.leftovers()
            continue
        began = min(timed.colours.values())
        recording = _recording({f: (timed.colours[f] - began) / SECOND for f in files}, pairs)
        recording.began, recording.frames = began / SECOND, len(timed.colours)
        recording.is_timed = True
        recording.unpaired = len(timed.colours) - len(timed.pairs)
        recording.notices += [
            f"Paired colour with depth by time, at most {timed.tolerance / 1e6:.0f} ms apart."
        ] * recording.has_depth
        yield recording

    counted: dict[Any, dict[Path, float]] = defaultdict(dict)
    for rgb in pairs:
        words, number = numbered(rgb.stem)
        if number.isdigit():
            counted[rgb.parent, words][rgb] = int(number)
    for numbers in counted.values():
        files = sorted(numbers, key=numbers.__getitem__)
        distinct = len(set(numbers.values())) == len(files) > (1 if expected else KEPT_WHOLE)
        if not (distinct and (expected or is_footage(files))):
            continue
        in_a_class = choices.labelled and not is_classless(files[0])
        if in_a_class and not (expected or pairs[files[0]].intrinsics):
            listing.notices.append(LIKE_A_RECORDING)
            continue
        times = {file: (numbers[file] - numbers[files[0]]) / ASSUMED_RATE for file in files}
        recording = _recording(times, pairs)
        recording.notices.append(
            f"Numbered frames have no times, so {ASSUMED_RATE} numbers a second are assumed."
        )
        yield recording


def _recording(times: dict[Path, float], pairs: dict[Path, FramePair]) -> FrameFolder:
    frames = [(time, pairs.pop(file)) for file, time in times.items()]
    first = frames[0][1]
    return FrameFolder(
        folder=first.rgb.parent,
        pairs=frames,
        frames=len(frames),
        seconds=frames[-1][0] + 1e-6,
        has_depth=first.depth is not None,
        sample=_digest(frames[len(frames) // 2][1].rgb),
        intrinsics=next((pair.intrinsics for _, pair in frames if pair.intrinsics), None),
    )


def _digest(file: Path) -> bytes:
    try:
        return hashlib.sha256(read_content(file)).digest()
    except BadFileError:  # it is reported when it is read for good
        return b""
