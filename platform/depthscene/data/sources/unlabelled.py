"""Lists frames to classify: files, folders, recordings, manifests and data sets."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from depthscene.data.decoding.depth import DepthUnit
from depthscene.data.ingest.tasks import check_every
from depthscene.data.layout.containers import is_bag, is_video
from depthscene.data.layout.pairing import describe_ignored
from depthscene.data.sources import manifest, stored
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.sources.captures import find_captures
from depthscene.data.sources.rows import TABLE, rows_of
from depthscene.data.sources.sensors import settle_intrinsics, settle_unit
from depthscene.errors import UserError
from depthscene.frames import Intrinsics

log = logging.getLogger(__name__)

MANIFEST_SUFFIXES = (".csv", ".tsv", ".parquet")


def list_frames(
    sources: Sequence[tuple[Any, Path | None]],
    choices: Choices,
    depth_unit: DepthUnit | None,
    camera: Intrinsics | None,
) -> list[Entry]:
    """Each source is a path or a table, with its depth. Any frame that is amiss is an error."""
    check_every(choices.every)
    listing, choices = Listing([]), replace(choices, labelled=False, camera=camera)
    for source, depth in sources:
        listing.add(_listing(source, depth, choices))
    if faults := [*listing.broken, *listing.problems, *dict.fromkeys(listing.mistakes)]:
        raise UserError("\n  ".join(["The frames cannot be read:", *faults]))
    if not listing.entries:
        raise UserError(f"{sources[0][0]} holds no images.")
    return settled_entries(listing, depth_unit, camera)


def settled_entries(
    listing: Listing, depth_unit: DepthUnit | None, camera: Intrinsics | None
) -> list[Entry]:
    """Each with its depth unit and intrinsics."""
    if any(entry.depth for entry in listing.entries):
        settle_unit(listing, depth_unit)
    settle_intrinsics(listing, camera)
    for notice in dict.fromkeys(listing.notices + listing.notices_of_recordings()):
        log.warning(notice)
    return listing.entries


def _listing(source: Any, depth: Path | None, choices: Choices) -> Listing:
    if not isinstance(source, Path):
        return manifest.listing_of(rows_of(source), TABLE, Path.cwd(), choices, Listing([]))
    path, result = source.absolute(), Listing([])
    reader = manifest if path.suffix.lower() in MANIFEST_SUFFIXES else None
    if whole := stored if stored.recognises(path) else reader:
        if depth:
            raise UserError(f"{source} lists its own depth, so leave {depth} out.")
        return whole.listing(path, choices)
    if depth and is_bag(path):
        raise UserError(f"{source} is a bag, which holds its own depth. Leave {depth} out.")
    if depth and (path.is_dir() or is_video(path)) != depth.is_dir():
        raise UserError(
            f"Of {source} and {depth}, only one is a folder. Give two files, two "
            "folders, or a video and a folder."
        )
    if not (path.is_dir() or is_bag(path) or is_video(path)):
        return Listing(
            [Entry(str(source), "", str(path), str(depth.absolute()) if depth else None)]
        )
    found = find_captures(path, choices, result, depth and depth.absolute())
    result.notices += describe_ignored(found.ignored)
    for entry in (capture.entry for capture in found.captures):
        entry.name = str(source / entry.name if path.is_dir() else source)
        result.entries.append(entry)
    return result
