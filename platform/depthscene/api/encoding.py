"""Turn depth files into HHA pictures."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from depthscene.notebook import Tabular


@dataclass(frozen=True)
class Encoding(Tabular):
    count: int
    files: tuple[str, ...]
    notices: list[str]


def encode(
    depth: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    overwrite: bool = False,
) -> Encoding:
    """Turn depth into HHA pictures: disparity, height and angle with gravity.

    Any fault raises UserError and writes nothing.

    Parameters
    ----------
    depth
        A 16-bit PNG, TIFF or .npy file, or a folder of them.
    out
        A .png file or a folder.
    depth_unit
        mm, cm, m or a number of units per metre.
    intrinsics
        fx,fy,cx,cy at the depth's size, or at the colour images' if the folder holds those too.
    rotate
        Turn every frame clockwise by 90, 180 or 270 degrees, for a camera that was not upright.
    overwrite
        Replace HHA pictures that it wrote before.
    """
    from depthscene.data.decoding.camera_files import read_intrinsics
    from depthscene.data.decoding.depth import parse_depth_unit
    from depthscene.runtime.stages.hha_files import write_hha_files
    from depthscene.storage import Location, local_path

    written, notices = write_hha_files(
        local_path(depth, "The depth"),
        Location.of(out),
        parse_depth_unit(depth_unit),
        read_intrinsics(intrinsics),
        rotate=rotate,
        overwrite=overwrite,
    )
    return Encoding(len(written), tuple(map(str, written)), notices)
