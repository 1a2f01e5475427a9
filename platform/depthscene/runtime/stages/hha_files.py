"""Encodes depth files as HHA pictures, once every one of them is known to be sound."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.camera import parse_rotation
from depthscene.data.decoding.colour import encode_png
from depthscene.data.decoding.depth import DepthMap
from depthscene.data.decoding.doubts import Traits, doubts
from depthscene.data.decoding.files import UPRIGHT, naming
from depthscene.data.decoding.images import DEPTH, read_depth, read_frame, upright_camera
from depthscene.data.layout.file_tree import image_files
from depthscene.data.layout.pairing import describe_ignored, match_files
from depthscene.errors import UserError
from depthscene.frames import ASSUMED_FIELD_OF_VIEW_DEGREES, Intrinsics
from depthscene.outputs import check_png_replaceable, png_mark
from depthscene.runtime.stages.execution import Stage
from depthscene.storage import Location

log = logging.getLogger(__name__)

KIND = "HHA picture"
FILES_THAT_REPAY_A_GPU = 200


@dataclass(frozen=True)
class _Job:
    source: Path
    colour: Path | None
    target: Location
    units_per_metre: float
    intrinsics: Intrinsics | None
    rotate: int

    def read(self) -> tuple[NDArray[np.float32], Intrinsics]:
        (stored, camera), turn = self._read_as_stored(), parse_rotation(self.rotate)
        depth = np.ascontiguousarray(turn.pixels(stored))
        return depth, turn.camera(camera, depth.shape[:2])

    def _read_as_stored(self) -> tuple[NDArray[np.float32], Intrinsics]:
        if self.colour:
            frame = read_frame(
                self.colour,
                self.source,
                depth_unit=self.units_per_metre,
                intrinsics=self.intrinsics,
            )
            assert frame.depth is not None
            return frame.depth, frame.depth_intrinsics
        depth = read_depth(self.source, self.units_per_metre)
        with naming(self.source, DEPTH):
            return depth, upright_camera(self.intrinsics, (len(depth), depth.shape[1]), UPRIGHT)

    def examine(self) -> Traits | UserError:
        try:
            depth, camera = self.read()
        except UserError as error:
            return error
        return Traits.of(depth.shape, camera, DepthMap(depth, 1.0))


def write_hha_files(
    depth: Path,
    out: Location,
    units_per_metre: float,
    intrinsics: Intrinsics | None,
    *,
    rotate: int,
    overwrite: bool,
) -> tuple[list[Location], list[str]]:
    """Returns the pictures, and the notices that were logged."""
    parse_rotation(rotate)
    notices: list[str] = []
    jobs = [
        _Job(*each, units_per_metre, intrinsics, rotate) for each in _files(depth, out, notices)
    ]
    found = Stage("Checking", 0).map(lambda: _Job.examine, jobs)
    faults = [str(each) for each in found if isinstance(each, UserError)]
    if problems := [*faults, *_clashes(jobs, overwrite)]:
        raise UserError("\n  ".join(["Nothing was written:", *problems]))
    if intrinsics is None:
        notices.append(
            "No intrinsics were given, so a field of view of "
            f"{ASSUMED_FIELD_OF_VIEW_DEGREES:g} degrees is assumed."
        )
    notices += doubts([each for each in found if isinstance(each, Traits)])
    for notice in notices:
        log.warning(notice)
    device = "auto" if len(jobs) >= FILES_THAT_REPAY_A_GPU else "cpu"
    from depthscene.numerics.cores import operations_unsplit

    with operations_unsplit():
        return Stage("Encoding", 0).map(lambda: _writer(device), jobs), notices


def _files(
    depth: Path, out: Location, notices: list[str]
) -> list[tuple[Path, Path | None, Location]]:
    """Each depth file, its colour image where one is beside it, and its picture."""
    suffix = "" if out.is_local and Path(out.path).is_dir() else Path(out.name).suffix.lower()
    if not depth.is_dir():
        if suffix not in ("", ".png"):
            raise UserError(f"{out}: HHA is written as PNG. Give a .png name or a folder.")
        return [(depth, None, out if suffix else out / f"{depth.stem}.png")]
    if suffix == ".png":
        raise UserError(f"{depth} is a folder, so {out} must be a folder too.")

    pairing = match_files(depth)
    colour_of = {paired: colour for colour, paired in pairing.pairs if paired}
    colours = {*colour_of.values(), *(pairing.ignored if colour_of else ())}
    # Pictures from an earlier run may lie in a sub-folder.
    root, pictures = depth.resolve(), Path(out.path).resolve()
    files = [
        (depth / file, colour_of.get(depth / file), out / file.with_suffix(".png").as_posix())
        for file in image_files(depth)
        if depth / file not in colours
        and not (root in pictures.parents and pictures in (root / file).parents)
    ]
    left = set(pairing.ignored) - {source for source, _, _ in files}
    notices += describe_ignored(sorted(file for file in left if pictures not in file.parents))
    if not files:
        raise UserError(f"{depth} holds no depth files (PNG, TIFF or .npy).")
    return files


def _clashes(jobs: list[_Job], overwrite: bool) -> list[str]:
    inputs = {file.resolve() for job in jobs for file in (job.source, job.colour) if file}
    claimed: dict[Location, Path] = {}
    problems = []
    for job in jobs:
        path = Path(job.target.path)
        if (first := claimed.setdefault(job.target, job.source)) != job.source:
            problems.append(f"{first} and {job.source} would both be {job.target}. Rename one.")
        elif job.target.is_local and path.resolve() in inputs:
            problems.append(f"{job.target} is one of the files to read. Write somewhere else.")
        elif job.target.is_local and (path.is_dir() or any(map(Path.is_file, path.parents))):
            problems.append(f"{job.target}: a file or folder is in the way. Write somewhere else.")
        elif not overwrite and job.target.exists():
            problems.append(f"{job.target} already exists. Give --overwrite to replace it.")
        else:
            try:
                check_png_replaceable(job.target, KIND)
            except UserError as error:
                problems.append(str(error))
    return problems


def _writer(wanted_device: str) -> Callable[[_Job], Location]:
    import torch

    from depthscene.numerics.devices import local_device
    from depthscene.numerics.hha import hha

    device, one_at_a_time = local_device(wanted_device), threading.Lock()

    def write(job: _Job) -> Location:
        depth, camera = job.read()
        with one_at_a_time if device.type == "cuda" else nullcontext():
            encoded = hha(torch.from_numpy(depth)[None].to(device), torch.tensor([camera])).cpu()
        png = encode_png(encoded[0].permute(1, 2, 0).numpy(), png_mark(KIND))
        try:
            job.target.write_bytes(png)
        except OSError as error:
            raise UserError(f"{job.target} cannot be written: {error}") from None
        return job.target

    return write
