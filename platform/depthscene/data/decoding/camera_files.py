"""Reads a camera from a file: ROS's or OpenCV's YAML, JSON, RealSense's metadata, or a matrix."""

import json
import os
import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from depthscene.bucket_path import readable_path
from depthscene.data.decoding.camera import Calibration, IntrinsicsLike, parse_intrinsics
from depthscene.data.decoding.files import BadFileError, naming, read_content
from depthscene.frames import Intrinsics

MAX_BYTES = 1 << 20
MATRIX_KEYS: tuple[str, ...] = (
    "cameramatrix",
    "intrinsicmatrix",
    "intrinsics",
    "intrinsic",
    "k",
    "camk",
)
MATRIX_KEYS += ("mcalibrationcolorintrinsic",)  # ScanNet's _info.txt
SIZE_KEYS = (("height", "width"), ("imageheight", "imagewidth"), ("resolutiony", "resolutionx"))


class Fields(dict[str, Any]):
    """A file's values, by their names in lower case with nothing but letters."""

    @property
    def shape(self) -> tuple[int, int] | None:
        for height, width in (*SIZE_KEYS, ("h", "w")):
            with suppress(KeyError, TypeError, ValueError):
                return int(self[height]), int(self[width])
        return None


def read_intrinsics(given: IntrinsicsLike | os.PathLike[str] | None) -> Intrinsics | None:
    """Four numbers, or a camera file. Not for what a client sends, which must name no file."""
    if isinstance(given, os.PathLike) or (
        isinstance(given, str) and (re.search(r"/|\.[a-zA-Z]+$", given) or os.path.isfile(given))  # noqa: PTH113
    ):
        with naming(given, ""):
            return parse_camera(read_content(readable_path(given), MAX_BYTES))
    return parse_intrinsics(given)


def parse_camera(content: bytes) -> Calibration:
    with suppress(KeyError, TypeError, ValueError):
        if (numbers := numbers_in(content)) is not None:
            return _of_numbers(numbers, None)
        fields = fields_of(content)
        if "fx" in fields:
            centre = ("cx", "cy") if "cx" in fields else ("ppx", "ppy")
            return _of_numbers([fields[key] for key in ("fx", "fy", *centre)], fields.shape)
        for matrix in (fields[key] for key in MATRIX_KEYS if key in fields):
            return _of_numbers(matrix["data"] if isinstance(matrix, dict) else matrix, fields.shape)
    raise BadFileError(
        "does not describe one camera. Give ROS's calibration YAML, Open3D's JSON, or a 3x3 matrix."
    )


def numbers_in(content: bytes) -> NDArray[np.float64] | None:
    """None where the text holds anything else, comments aside."""
    text = re.sub(r"#.*", "", content.decode("utf-8-sig", "replace"))
    try:
        return np.array(re.findall(r"[^\s,;\[\]()]+", text), float)
    except ValueError:
        return None


def fields_of(content: bytes) -> Fields:
    import yaml

    text = content.decode("utf-8-sig", "replace")
    found: Any = None
    with suppress(ValueError, yaml.YAMLError):
        # OpenCV begins with a directive that is not YAML, and `rostopic echo` ends with `---`.
        plain = re.sub(r"(?m)^%YAML.*|^---\s*$", "", text)
        is_json = text.lstrip().startswith("{")
        found = json.loads(text) if is_json else yaml.load(plain, yaml.BaseLoader)
    if not isinstance(found, dict):
        found = dict(re.findall(r"(?m)^([^,:=\n]+)[,:=]\s?(.*?)\s*$", text))
    inner = [each for each in found.values() if isinstance(each, dict) and "data" not in each]
    cameras = [each for each in inner if {"fx", *MATRIX_KEYS} & set(map(_key, each))]
    found |= cameras[0] if len(cameras) == 1 else {}
    return Fields({_key(name): value for name, value in found.items()})


def _key(name: str) -> str:
    return re.sub(r"^camera1?\.|[^a-z]", "", name.lower())  # ORB-SLAM has Camera.fx


def _of_numbers(values: Any, shape: tuple[int, int] | None) -> Calibration:
    numbers = np.array(values.split() if isinstance(values, str) else values, float).ravel()
    if len(numbers) == 6:  # ARKitScenes: width, height, fx, fy, cx, cy
        shape, numbers = (int(numbers[1]), int(numbers[0])), numbers[2:]
    elif len(numbers) != 4:
        matrix = numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3]
        matrix = matrix.T if matrix[-1, 0] else matrix  # Open3D and ARKit list it by columns
        if matrix.shape != (3, 3) or matrix[2].tolist() != [0, 0, 1] or matrix[1, 0]:
            raise ValueError
        numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
    if not np.isfinite(numbers).all() or numbers[:2].min() <= 1 or min(shape or (1,)) < 1:
        raise ValueError
    return Calibration.of_opencv(numbers.tolist(), shape)
