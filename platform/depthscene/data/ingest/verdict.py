"""Decides whether what ingest could read makes a sound data set."""

import logging
import statistics

from depthscene.data.decoding.depth import DATASET_MEDIAN_METRES, AbsurdDepthError, check_scale
from depthscene.data.ingest.packing import Packed
from depthscene.data.layout.file_tree import folded
from depthscene.data.sources.base import Listing
from depthscene.errors import UserError

log = logging.getLogger(__name__)


def shortfall_of(listing: Listing, frames: int) -> str | None:
    if listing.official is None or frames >= listing.official.frames:
        return None
    return f"{listing.official.title}, with {frames:,} of its {listing.official.frames:,} frames"


def judge(
    source: str, listing: Listing, results: list[Packed], units: float | None, skip_bad: bool
) -> int:
    """Refuse with every fault, unless all are of the kind to skip. Returns the frames skipped."""
    rows = [row for result in results for shard in result.shards for row in shard.rows]
    faults = [fault for result in results for fault in result.faults]
    mistakes = list(dict.fromkeys(listing.mistakes))
    medians = [row["median_m"] for row in rows if row.get("median_m")]
    medians += [median for result in results for median in result.absurd_medians]
    if rows and all(row.get("hole_share") == 1 for row in rows):
        mistakes.append(
            f"{source}: every depth map is all holes. Depth must be positive, and within 65 m."
        )
    try:
        if medians and units:
            check_scale(statistics.median(medians), units, DATASET_MEDIAN_METRES)
    except AbsurdDepthError as error:
        # One wrong unit is one mistake, not one for each file.
        faults = [fault for fault in faults if not isinstance(fault, AbsurdDepthError)]
        mistakes.append(f"{source}: {error}")

    bad = list(dict.fromkeys([*listing.broken, *listing.problems, *map(str, faults)]))
    labels = listing.unlisted_labels | {entry.label for entry in listing.entries}
    kept = {folded(row["label"]) for row in rows}
    lost = sorted(label for label in labels if folded(label) not in kept)
    if rows and lost and not listing.official:
        mistakes.append(
            f"No frame of the class(es) {', '.join(lost)} is sound, so skipping bad frames would "
            "drop them."
        )
    skipped = len(listing.problems) + sum(result.bad_frames for result in results)
    amounts = [f"{skipped:,} of {skipped + len(rows):,} frames"] * bool(skipped)
    amounts += [f"{len(listing.broken):,} recording(s)"] * bool(listing.broken)
    amount = " and ".join(amounts)
    if mistakes or (bad and not (skip_bad and rows)):
        heading = f"{source} cannot be ingested, and nothing was written:"
        ending = "Fix these and run again."
        if not mistakes and rows:
            ending = f"Fix these, or give --skip-bad to leave out {amount}."
        if shortfall := shortfall_of(listing, len(rows)):
            # Said last, where it is still on the screen after thousands of lines.
            ending = f"This is an incomplete copy of {shortfall}. {ending}"
        raise UserError("\n  ".join([heading, *bad, *mistakes]) + f"\n{ending}")
    if not rows:
        raise UserError(f"{source} lists no frames.")
    if listing.broken:
        listing.notices.append(f"Skipped {len(listing.broken):,} recording(s) that cannot be read.")
    if bad:
        log.warning("\n  ".join([f"Skipped {amount}:", *bad]))
    return skipped
