"""Make a data set, and look inside one."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from depthscene.api.argument_types import wrong_type
from depthscene.errors import UserError

if TYPE_CHECKING:
    from depthscene.data.dataset import Dataset
    from depthscene.data.summary import Summary

log = logging.getLogger(__name__)


def ingest(
    *paths: "str | os.PathLike[str] | Any",
    source: Any = None,
    dataset: str | os.PathLike[str] | None = None,
    format: str | None = None,
    depth_unit: str | float | None = None,
    intrinsics: str | Sequence[float] | None = None,
    rotate: int = 0,
    every: float | None = None,
    rgb_topic: str | None = None,
    depth_topic: str | None = None,
    depth: Literal["filled", "raw"] | None = None,
    classes: str | Sequence[str] | None = None,
    seed: int | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
) -> "Summary":
    """Check frames, recordings or a published set, and store them as a data set.

    Any fault raises UserError and writes nothing. In Python a source may also be a DataFrame or a
    list of dicts, with a manifest's columns.

    Parameters
    ----------
    paths
        SOURCE... DATASET, each a path or an s3:// address. A source is a manifest, a folder of
        class folders, a bag, a video, a download or a data set. The last is the folder to write.
    format
        manifest, folders, huggingface, dataset, nyuv2, sunrgbd, mit67 or sun397. By default the
        layout decides.
    depth_unit
        mm, cm, m or a number of units per metre.
    intrinsics
        fx,fy,cx,cy in pixels at the colour image's size, or a camera file, for frames that have
        none of their own.
    rotate
        Turn every frame clockwise by 90, 180 or 270 degrees, for a camera that was not upright.
    every
        Keep a recording's frames this many seconds apart, or with 0 all of them. By default those
        that differ are kept.
    rgb_topic
        A bag's colour topic, where it has several.
    depth_topic
        A bag's depth topic, where it has several, or none for colour alone.
    depth
        For nyuv2 and sunrgbd: the in-painted depth (the default), or the sensor's with its holes.
    classes
        For sun397: names with commas between, or all. By default the two volleyball courts.
    seed
        For the split that is made where the source has none. By default 0, or as it was before.
    skip_bad
        Leave out frames with a missing or bad file, and count them.
    overwrite
        Replace the data set if there is one.
    workers
        Ray workers, or 0 for threads in this process. By default the whole cluster.
    """
    from depthscene.bucket_path import readable_path
    from depthscene.data.sources.base import Choices
    from depthscene.data.sources.rows import is_table
    from depthscene.runtime.stages import ingest as runtime
    from depthscene.storage import Location

    given = [each for each in (source, *paths, dataset) if each is not None]
    named = [
        each
        for part in given[:-1]
        for each in (part if isinstance(part, list | tuple) and not is_table(part) else [part])
    ]
    for each in named + given[-1:]:
        if not (is_table(each) or isinstance(each, str | os.PathLike | Location)):
            raise wrong_type("ingest", "paths", "paths or tables", each)
    sources = [each if is_table(each) else readable_path(each).absolute() for each in named]
    if not sources or is_table(given[-1]):
        raise UserError("Give one source or more, and then the data set to write.")
    if isinstance(classes, str):
        classes = [name.strip() for name in classes.split(",") if name.strip()]
    written = runtime.ingest(
        sources,
        Location.of(given[-1]),
        format=format,
        depth_unit=depth_unit,
        intrinsics=intrinsics,
        rotate=rotate,
        choices=Choices(depth, tuple(classes or ()), seed, every, rgb_topic, depth_topic),
        skip_bad=skip_bad,
        overwrite=overwrite,
        workers=workers,
    )
    return _summarise(written)


def inspect(
    dataset: str | os.PathLike[str], *, sheet: str | os.PathLike[str] | None = None
) -> "Summary":
    """Count a data set's frames, look for leaks between splits, and draw a contact sheet.

    Parameters
    ----------
    dataset
        What ingest wrote.
    sheet
        The PNG to write. By default it goes under DEPTHSCENE_HOME.
    """
    from depthscene.data.dataset import Dataset
    from depthscene.outputs import check_png_replaceable
    from depthscene.report.contact_sheet import KIND, contact_sheet
    from depthscene.storage import Location, home

    opened = Dataset.open(dataset)
    name = f"{opened.location.name}-{opened.fingerprint[:8]}.png"
    target = home() / "sheets" / name if sheet is None else Location.of(sheet)
    if not target.name.lower().endswith(".png"):
        raise UserError(f"The contact sheet is a PNG, so {target} should end in .png.")
    if sheet is not None:
        check_png_replaceable(target, KIND)
    picture = contact_sheet(opened)
    try:
        target.write_bytes(picture)
    except OSError as error:
        raise UserError(f"The contact sheet cannot be written to {target}: {error}") from None
    return replace(_summarise(opened), contact_sheet=str(target))


def _summarise(dataset: "Dataset") -> "Summary":
    from depthscene.data.summary import summarise

    summary = summarise(dataset)
    for notice in summary.notices:
        log.warning(notice)
    return summary
