"""Write each frame's features."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from depthscene.api.argument_types import wrong_type
from depthscene.api.predicting import Device, check_device, check_workers, find_bundle
from depthscene.errors import UserError
from depthscene.notebook import Tabular

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Embedded(Tabular):
    path: str
    count: int
    """Rows, one for each frame."""
    width: int
    """Features in a row."""
    notices: list[str]


def embed(
    run: str | os.PathLike[str],
    source: str | os.PathLike[str] | Any,
    out: str | os.PathLike[str],
    *,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    every: float | None = None,
    rgb_topic: str | None = None,
    depth_topic: str | None = None,
    device: Device = "auto",
    workers: int | None = None,
) -> Embedded:
    """Write each frame's features, with its name, label and group, as Parquet.

    In Python the source may also be a DataFrame or a list of dicts. For arrays, use
    `load(run).embed(rgb, depth)`.

    Parameters
    ----------
    run
        A run's folder, name or MLflow run id, or a bundle folder.
    source
        A data set, a manifest, a folder, a bag or a video. It needs no labels.
    out
        The .parquet file to write. An earlier one of embed's is replaced.
    depth_unit
        mm, cm, m or a number of units per metre.
    intrinsics
        fx,fy,cx,cy in pixels at the colour image's size, or a camera file.
    rotate
        Turn every frame clockwise by 90, 180 or 270 degrees, for a camera that was not upright.
    every
        Take a recording's frames this many seconds apart. By default all of them.
    rgb_topic
        A bag's colour topic, where it has several.
    depth_topic
        A bag's depth topic, where it has several, or none for colour alone.
    device
        Where to compute.
    workers
        Ray Data workers, or 0 for this process. By default Ray is used past 2,000 frames.
    """
    from depthscene.bucket_path import readable_path
    from depthscene.data.decoding.camera import parse_rotation
    from depthscene.data.decoding.camera_files import read_intrinsics
    from depthscene.data.sources.base import Choices
    from depthscene.data.sources.labelled_or_not import list_with_any_labels
    from depthscene.data.sources.rows import is_table
    from depthscene.outputs import check_replaceable
    from depthscene.storage import Location

    check_device(device)
    check_workers(workers)
    parse_rotation(rotate)
    folder, target = find_bundle(run), Location.of(out)
    if not target.name.lower().endswith(".parquet"):
        raise UserError(f"The features are a Parquet file, so {out} should end in .parquet.")
    if isinstance(source, str | os.PathLike):
        if not (source := readable_path(source)).exists():
            raise UserError(f"{source}: there is no such file or folder.")
    elif not is_table(source):
        raise wrong_type("embed", "source", "a path or a table (for arrays, use `load`)", source)
    from depthscene.runtime.stages.embed import embed_entries, is_features

    check_replaceable(target, "file of features", is_features)
    choices = Choices(every=every, rgb_topic=rgb_topic, depth_topic=depth_topic)
    entries = list_with_any_labels(source, choices, depth_unit, read_intrinsics(intrinsics))
    try:  # now, and not after the work
        (probe := target.parent / f".{target.name}.partial").write_bytes(b"")
        probe.remove()
    except OSError as error:
        raise UserError(f"{target} cannot be written: {error.strerror or error}") from None
    reads = [Location(str(source.absolute()))] if isinstance(source, Path) else []
    found = embed_entries(folder, entries, reads, every or 0, rotate, device, workers, target)
    result = Embedded(str(target), *found)
    for notice in result.notices:
        log.warning(notice)
    return result
