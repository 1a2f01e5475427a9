"""Source to data set: list the frames, check and store them in parallel, then commit or refuse."""

import logging
import statistics
from functools import partial
from pathlib import Path

from depthscene.data.camera import IntrinsicsLike, parse_intrinsics
from depthscene.data.dataset import Dataset
from depthscene.data.depth import (
    DATASET_MEDIAN_METRES,
    AbsurdDepthError,
    DepthUnit,
    check_scale,
    parse_depth_unit,
)
from depthscene.data.packing import Packed, Packer, tasks_for
from depthscene.data.planning import plan
from depthscene.data.sources import SOURCES, choose_format
from depthscene.data.sources.base import Choices, Listing
from depthscene.data.writer import DatasetWriter
from depthscene.errors import UserError
from depthscene.frames import ASSUMED_FIELD_OF_VIEW_DEGREES
from depthscene.runtime.stages import run_stage
from depthscene.storage import Location

log = logging.getLogger(__name__)


def ingest(
    source: Path,
    dataset: Location,
    *,
    format: str | None = None,
    depth_unit: DepthUnit | None = None,
    intrinsics: IntrinsicsLike | None = None,
    choices: Choices | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
) -> Dataset:
    choices = choices or Choices()
    format = choose_format(source, format, choices)
    with DatasetWriter(dataset, overwrite=overwrite) as writer:
        log.info("Reading %s as %s.", source, format)
        try:
            listing = SOURCES[format].listing(source, choices)
        except OSError as error:
            raise UserError(f"The source {source} cannot be read: {error}") from None
        units = _settle_unit(listing, depth_unit, format)
        assumed = _settle_intrinsics(listing, intrinsics)
        plan(listing, choices.seed)

        results = run_stage(
            partial(Packer, listing.reader, units or 1.0, writer.sink),
            list(tasks_for(listing.entries)),
            workers=workers,
            title="Ingest",
            reads=[Location.of(source)],
            writes=[writer.sink.folder],
        )
        skipped = _judge(source, listing, results, units, skip_bad)

        if assumed:
            log.warning(
                "%d frames have no intrinsics, so a field of view of %g degrees across the longer "
                "side is assumed. Give --intrinsics fx,fy,cx,cy for true heights and angles.",
                assumed,
                ASSUMED_FIELD_OF_VIEW_DEGREES,
            )
        if off_centre := sum(result.off_centre for result in results):
            log.warning(
                "The principal point of %d frames is far from their centre. Intrinsics refer to "
                "the colour image's size: check that they are not the depth map's.",
                off_centre,
            )
        shards = [shard for result in results for shard in result.shards]
        origin = listing.recorded | {
            "format": format,
            "depth_units_per_metre": units,
            "frames_with_assumed_intrinsics": assumed,
            "skipped": skipped,
            "incomplete_copy_of": _shortfall(listing, sum(len(shard.rows) for shard in shards)),
        }
        has_depth = any("hole_share" in row for shard in shards for row in shard.rows)
        return writer.commit(shards, "metric" if has_depth else "none", origin)


def _settle_unit(listing: Listing, declared: DepthUnit | None, format: str) -> float | None:
    """Units per metre, or None where no frame has depth."""
    units = None if declared is None else parse_depth_unit(declared)
    if not any(entry.depth for entry in listing.entries):
        if units is not None and listing.entries:
            log.warning("--depth-unit was given, but the source has no depth: it is colour only.")
        return None
    if listing.units_per_metre is None:
        return parse_depth_unit(declared)
    if units not in (None, listing.units_per_metre):
        raise UserError(
            f"The {format} format has {listing.units_per_metre:g} depth units per metre, "
            f"not {units:g}. Leave --depth-unit out."
        )
    return listing.units_per_metre


def _settle_intrinsics(listing: Listing, given: IntrinsicsLike | None) -> int:
    """Returns the number of frames with depth whose camera has to be assumed."""
    camera = parse_intrinsics(given)
    lacking = [entry for entry in listing.entries if entry.intrinsics is None]
    if camera is None:
        return sum(entry.depth is not None for entry in lacking)
    if own := len(listing.entries) - len(lacking):
        log.warning("%d frames have their own intrinsics, which --intrinsics leaves alone.", own)
    for entry in lacking:
        entry.intrinsics = camera
    return 0


def _shortfall(listing: Listing, frames: int) -> str | None:
    if listing.official is None or frames >= listing.official.frames:
        return None
    return f"{listing.official.title}, with {frames:,} of its {listing.official.frames:,} frames"


def _judge(
    source: Path, listing: Listing, results: list[Packed], units: float | None, skip_bad: bool
) -> int:
    """Refuse with every fault, unless all are of the kind to skip. Returns the frames skipped."""
    rows = [row for result in results for shard in result.shards for row in shard.rows]
    faults = [fault for result in results for fault in result.faults]
    mistakes = list(listing.mistakes)
    medians = [row["median_m"] for row in rows if row.get("median_m")]
    medians += [median for result in results for median in result.absurd_medians]
    try:
        if medians and units:
            check_scale(statistics.median(medians), units, DATASET_MEDIAN_METRES)
    except AbsurdDepthError as error:
        # One wrong unit is one mistake, not one for each file.
        faults = [fault for fault in faults if not isinstance(fault, AbsurdDepthError)]
        mistakes.append(f"{source}: {error}")

    bad = list(dict.fromkeys([*listing.problems, *map(str, faults)]))
    listed = len(listing.entries) + len(listing.problems)
    skipped = listed - len(rows)
    if mistakes or (bad and not (skip_bad and rows)):
        heading = f"{source} cannot be ingested, and nothing was written:"
        ending = "Mend these and run again."
        if not mistakes and rows:
            ending = (
                f"Mend these, or give --skip-bad to leave out {skipped:,} of {listed:,} frames."
            )
        if shortfall := _shortfall(listing, len(rows)):
            # Said last, where it is still on the screen after thousands of lines.
            ending = f"This is an incomplete copy of {shortfall}. {ending}"
        raise UserError("\n  ".join([heading, *bad, *mistakes]) + f"\n{ending}")
    if not rows:
        raise UserError(f"{source} lists no frames.")
    if bad:
        log.warning("\n  ".join([f"Skipped {skipped:,} of {listed:,} frames:", *bad]))
    return skipped
