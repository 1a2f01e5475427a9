"""Lists the frames of one source or several as one listing."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from depthscene.data.ingest.planning import missing_splits
from depthscene.data.layout.file_tree import folded
from depthscene.data.recordings.frame_files import FrameFolder
from depthscene.data.sources import SOURCES, check_choices, choose_format, manifest, unwrapped
from depthscene.data.sources.base import Choices, Entry, Listing
from depthscene.data.sources.rows import TABLE, rows_of
from depthscene.errors import UserError

log = logging.getLogger(__name__)


def gather(sources: Sequence[Any], format: str | None, choices: Choices) -> Listing:
    """Each source is a path, or a table of rows."""
    choices = replace(choices, several=len(sources) > 1)
    listings = [_listing(source, format, choices) for source in sources]
    formats = [listing.recorded["format"] for listing in listings]
    check_choices(formats, choices)
    whole = listings[0] if len(listings) == 1 else Listing([])
    if len(listings) > 1:
        _keep_names_apart(sources, listings)
        for listing in listings:
            whole.add(listing)
        assumed = sum(each.recorded.get("frames_with_assumed_intrinsics", 0) for each in listings)
        whole.recorded = {"format": "+".join(dict.fromkeys(formats))}
        whole.recorded["frames_with_assumed_intrinsics"] = assumed
    return whole


def title_of(sources: Sequence[Any]) -> str:
    return " and ".join(str(each) if isinstance(each, Path) else TABLE for each in sources)


def _listing(source: Any, format: str | None, choices: Choices) -> Listing:
    try:
        if isinstance(source, Path):
            source = source if format == "folders" else unwrapped(source)
            format = choose_format(source, format)
            log.info("Reading %s as %s.", source, format)
            listing = SOURCES[format].listing(source, choices)
        else:
            format = "manifest"
            listing = manifest.listing_of(rows_of(source), TABLE, Path.cwd(), choices, Listing([]))
    except OSError as error:
        raise UserError(f"The source {title_of([source])} cannot be read: {error}") from None
    listing.recorded["format"] = format
    listing.notices += listing.notices_of_recordings()
    listing.mistakes += missing_splits(listing.entries)
    for entry in listing.entries:
        entry.reader = listing.reader
        entry.units_per_metre = entry.units_per_metre or listing.units_per_metre
    return listing


def _keep_names_apart(sources: Sequence[Any], listings: list[Listing]) -> None:
    """Monday's kitchen/run.bag is not Tuesday's, but a room or recording named twice is one."""
    names: set[str] = set()
    recordings: dict[str, Entry] = {}
    stored_first = sorted(
        zip(sources, listings, strict=True),
        key=lambda each: each[1].recorded["format"] != "dataset",
    )
    for source, listing in stored_first:
        prefix = source.name if isinstance(source, Path) else "table"
        for entry in listing.entries:
            named_for_itself = (entry.recording and entry.name == entry.group) or (
                isinstance(entry.recording, FrameFolder)
                and entry.name.startswith(f"{entry.group}/")
            )
            if entry.recording and (earlier := recordings.get(entry.recording.fingerprint)):
                entry.group = earlier.group if named_for_itself else entry.group
                continue
            while folded(entry.name) in names or (
                named_for_itself and folded(entry.group or "") in names
            ):
                entry.name = f"{prefix}/{entry.name}"
                entry.group = f"{prefix}/{entry.group}" if named_for_itself else entry.group
        own = {each.recording.fingerprint: each for each in listing.entries if each.recording}
        recordings = own | listing.stored_recordings | recordings
        names.update(
            folded(name) for entry in listing.entries for name in (entry.name, entry.group or "")
        )
