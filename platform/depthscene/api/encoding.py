"""Turn depth files into HHA pictures."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Encoding:
    count: int
    files: tuple[str, ...]


def encode(
    depth: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    overwrite: bool = False,
) -> Encoding:
    """Write the HHA of one depth file, or of each under a folder, as PNG.

    The options are those of `depthscene encode`. Any fault raises UserError and writes nothing.
    """
    from depthscene.data.camera import parse_intrinsics
    from depthscene.data.depth import parse_depth_unit
    from depthscene.runtime.hha_files import write_hha_files
    from depthscene.storage import Location

    written = write_hha_files(
        Path(depth).expanduser(),
        Location.of(out),
        parse_depth_unit(depth_unit),
        parse_intrinsics(intrinsics),
        overwrite=overwrite,
    )
    return Encoding(len(written), tuple(map(str, written)))
