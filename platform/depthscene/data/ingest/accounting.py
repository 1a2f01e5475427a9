"""Says what became of each recording's frames, once all have been read."""

from bisect import bisect_right
from collections import Counter

from depthscene.data.ingest.packing import Packed
from depthscene.data.ingest.tasks import Part, unpaired_notices
from depthscene.data.recordings.bags.bag import Bag
from depthscene.data.sources.base import Choices, Listing
from depthscene.frames import ASSUMED_FIELD_OF_VIEW_DEGREES


def account(
    listing: Listing, tasks: list[list[Part]], results: list[Packed], choices: Choices
) -> None:
    """Mark each stored row as `grouped` and its split as `given`, and add notices."""
    kept: Counter[int] = Counter()
    seen: Counter[int] = Counter()
    digests: dict[bool, set[bytes]] = {True: set(), False: set()}
    # So that a later ingest, given more of one of these recordings, keeps it in its group.
    held = {key: entry.name for key, entry in listing.stored_recordings.items()}
    for task, result in zip(tasks, results, strict=True):
        positions = [part.position for part in task]
        seen[id(task[0].entry)] += result.bad_frames
        for row in (row for shard in result.shards for row in shard.rows):
            entry = task[bisect_right(positions, row["position"]) - 1].entry
            row["grouped"], row["given"] = bool(entry.group), bool(entry.split)
            kept[id(entry)] += 1
            if entry.recording and kept[id(entry)] == 1:
                held.setdefault(entry.recording.fingerprint, row["name"])
            digests[bool(entry.stored)].add(row["frame_digest"])

    listing.recorded |= {"recordings": held} if held else {}
    if repeated := sum(digest in digests[True] for digest in digests[False]):
        listing.notices.append(
            f"{repeated:,} new frames are in the data set already, and are now in it twice. Give "
            "only the new recordings beside it."
        )
    entries = [entry for entry in listing.entries if entry.recording]
    recordings = {id(entry.recording): entry.recording for entry in entries if entry.recording}
    listing.mistakes += [
        each.lack_of_frames() for each in entries if not kept[id(each)] + seen[id(each)]
    ]
    bags = listing.broken or any(isinstance(each, Bag) for each in recordings.values())
    if (choices.rgb_topic or choices.depth_topic) and not bags:
        listing.notices.append("A topic was given, but no source is a bag.")
    if not recordings:
        listing.notices += ["--every was given, but no source is a recording."] * bool(
            choices.every
        )
        return
    rule = "those that differ. --every 0 keeps all" if choices.every is None else ""
    rule = f"one every {choices.every:g} s" if choices.every else rule
    count, total = (
        sum(kept[id(each)] for each in entries),
        sum(r.frames for r in recordings.values()),
    )
    listing.notices.append(
        f"Kept {count:,} of the {total:,} frames of {len(recordings):,} recording(s)"
        + (f": {rule}." if rule and count < total else ".")
    )
    listing.notices += unpaired_notices(entries, sum(result.unpaired for result in results))


def assumed_intrinsics(listing: Listing, results: list[Packed]) -> int:
    """The number of frames with depth whose camera was assumed, now or in an earlier ingest."""
    earlier: int = listing.recorded.get("frames_with_assumed_intrinsics", 0)
    if assumed := earlier + sum(result.assumed for result in results):
        listing.notices.append(
            f"{assumed:,} frames have no intrinsics, so a field of view of "
            f"{ASSUMED_FIELD_OF_VIEW_DEGREES:g} degrees across the longer side is assumed. "
            "Give --intrinsics fx,fy,cx,cy for true heights and angles."
        )
    return assumed
