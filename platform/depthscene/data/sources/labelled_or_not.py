"""Lists frames with their labels where ingest would find any, and otherwise without."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from depthscene.data.decoding.depth import DepthUnit
from depthscene.data.ingest.planning import plan
from depthscene.data.ingest.tasks import check_every
from depthscene.data.layout.file_tree import IMAGE_SUFFIXES
from depthscene.data.sources import SOURCES, choose_format, manifest, unwrapped
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.sources.rows import TABLE, rows_of
from depthscene.data.sources.unlabelled import list_frames, settled_entries
from depthscene.errors import UserError
from depthscene.frames import Intrinsics

log = logging.getLogger(__name__)


def list_with_any_labels(
    source: Any, choices: Choices, depth_unit: DepthUnit | None, camera: Intrinsics | None
) -> list[Entry]:
    """`source` is a path or a table. A frame with no label has an empty one."""
    check_every(choices.every)
    try:
        listing = _labelled(source, replace(choices, camera=camera))
        faults = [*listing.broken, *listing.problems, *listing.mistakes]
    except UserError as error:
        faults = [str(error)]
    if not faults and listing.entries:
        plan(listing)
        return settled_entries(listing, depth_unit, camera)
    entries = list_frames([(source, None)], choices, depth_unit, camera)
    log.warning("The frames are read with no labels. %s", "".join(faults[:1]))
    for entry in entries:
        entry.label = ""
    return entries


def _labelled(source: Any, choices: Choices) -> Listing:
    if not isinstance(source, Path):
        return manifest.listing_of(rows_of(source), TABLE, Path.cwd(), choices, Listing([]))
    if source.suffix.lower() in IMAGE_SUFFIXES:  # or it would be tried as a manifest
        return Listing([])
    path = unwrapped(source.absolute())
    return SOURCES[choose_format(path, None)].listing(path, choices)
