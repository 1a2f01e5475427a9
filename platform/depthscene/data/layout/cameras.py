"""Finds the camera files that lie with frames."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.camera import Calibration
from depthscene.data.decoding.camera_files import MAX_BYTES, numbers_in, parse_camera
from depthscene.data.decoding.files import BadFileError, read_content
from depthscene.data.layout.role_words import read_name

SUFFIXES = {".json", ".yaml", ".yml", ".txt", ".csv", ".pincam"}
_CAMERA_WORD = re.compile(r"intrin|extrin|calib|^_info$|(?<![a-z])(cam|k(?![a-z]))")
_PLACEMENT_WORD = re.compile("extrin|pose|traj")


class CameraFiles:
    """Among `files`, which all lie under `root`."""

    def __init__(self, root: Path, files: Iterable[Path], tell: Callable[[str], None]) -> None:
        self.used: set[Path] = set()
        self._root, self._tell = root, tell
        self._shared: dict[Path, list[Path]] = defaultdict(list)
        self._by_frame: dict[tuple[Path, str], Path] = {}
        for file in (file for file in files if file.suffix.lower() in SUFFIXES):
            folder, stem = file.parent, file.stem.lower()
            apart = folder != root and bool(re.search("intrin|calib|param", folder.name.lower()))
            frame = re.sub(r"[._-](metadata|intrinsics?|camera|k)$", "", stem)
            if re.search(r"\d", stem) and (frame != stem or apart or file.suffix == ".pincam"):
                frames = re.sub("(?i)[._-]?intrinsics?", "", folder.name)
                self._by_frame[folder.parent / frames, frame] = file
            elif frame != stem:
                self._by_frame[folder, frame] = file
            plain = file.suffix.lower() in (".yaml", ".yml", ".json") or apart
            if (
                _CAMERA_WORD.search(stem)
                or "_to_" in stem
                or (plain and not re.search(r"\d", stem))
            ):
                self._shared[folder.parent if apart else folder].append(file)
        self._read, self._of_folder = cache(self._parsed), cache(self._nearest)

    def camera(self, frame: Path, stream: str) -> Calibration | None:
        """The frame's own file, or else the nearest folder's. `stream` is colour or depth."""
        folders = (frame.parent, *([frame.parent.parent] if stream == "colour" else ()))
        for key in ((folder, frame.stem.lower()) for folder in folders):
            if key in self._by_frame and (camera := self._read(self._by_frame[key])):
                self.used.add(self._by_frame[key])
                return camera
        return self._of_folder(frame.parent, stream)

    def depth_to_colour(self, frame: Path) -> NDArray[np.float64] | None:
        """A 4x4 matrix, from a file whose name gives its direction, as depth_to_color.txt does."""
        for file in (file for folder in frame.parents for file in self._shared.get(folder, ())):
            name = read_name(file.stem)
            if {"depth", "to", "colour"} <= set(name.kinds):
                numbers = numbers_in(read_content(file, MAX_BYTES))
                if numbers is not None and len(numbers) in (12, 16):
                    self.used.add(file)
                    matrix = np.vstack([numbers[:12].reshape(3, 4), [0, 0, 0, 1]])
                    return (
                        matrix
                        if name.stream == "depth"
                        else np.asarray(np.linalg.inv(matrix), float)
                    )
        return None

    def _nearest(self, folder: Path, stream: str) -> Calibration | None:
        names = {file: read_name(file.stem) for file in self._shared.get(folder, ())}
        for wanted in ("colour", None) if stream == "colour" else ("depth",):
            cameras = {
                file: camera
                for file, name in names.items()
                if not (name.is_companion or _PLACEMENT_WORD.search(file.stem.lower()))
                if name.stream == wanted and (camera := self._read(file))
            }
            if len(set(cameras.values())) > 1:
                self._tell(
                    f"{' and '.join(map(str, list(cameras)[:2]))} describe different cameras, so "
                    "neither is used. Name one with --intrinsics."
                )
                return None
            for camera in cameras.values():
                self.used.update(cameras)
                return camera
        return self._of_folder(folder.parent, stream) if self._root in folder.parents else None

    @staticmethod
    def _parsed(file: Path) -> Calibration | None:
        with suppress(BadFileError):  # it is then named among the ignored files
            return parse_camera(read_content(file, MAX_BYTES))
        return None
