"""Source to data set: list the frames, check and store them in parallel, then commit or refuse."""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from depthscene.data.dataset import Dataset
from depthscene.data.decoding.camera import IntrinsicsLike, parse_rotation
from depthscene.data.decoding.camera_files import read_intrinsics
from depthscene.data.decoding.depth import DepthUnit
from depthscene.data.decoding.doubts import doubts
from depthscene.data.ingest.accounting import account, assumed_intrinsics
from depthscene.data.ingest.dealing import DEALT_ANEW, deal_split, join_near_copies
from depthscene.data.ingest.gathering import gather, title_of
from depthscene.data.ingest.packing import SHARD_FRAMES, Packer
from depthscene.data.ingest.planning import plan, storable
from depthscene.data.ingest.tasks import check_every, tasks_for
from depthscene.data.ingest.verdict import judge, shortfall_of
from depthscene.data.recordings.bags.shelf import readers_kept
from depthscene.data.schema import DepthKind
from depthscene.data.sources.base import Choices, Listing
from depthscene.data.sources.sensors import check_rotation, settle_intrinsics, settle_unit
from depthscene.data.writer import DatasetWriter, WrittenShard
from depthscene.runs.folder import is_in_use
from depthscene.runtime.stages.execution import Stage
from depthscene.storage import Location


def ingest(
    sources: Sequence[Any],
    dataset: Location,
    *,
    format: str | None = None,
    depth_unit: DepthUnit | None = None,
    intrinsics: IntrinsicsLike | None = None,
    rotate: int = 0,
    choices: Choices | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
) -> Dataset:
    """Each source is a path, or a table of rows."""
    choices = replace(choices or Choices(), camera=read_intrinsics(intrinsics))
    parse_rotation(rotate)
    check_every(choices.every)
    with DatasetWriter(dataset, overwrite=overwrite) as writer, readers_kept():
        listing = gather(sources, format, choices)
        units = settle_unit(listing, depth_unit)
        settle_intrinsics(listing, choices.camera)
        check_rotation(listing, rotate)
        plan(listing)

        reads = [Location.of(source) for source in sources if isinstance(source, Path)]
        stage = Stage("Ingest", workers, False, None, reads, [writer.sink.folder])
        tasks = tasks_for(listing.entries, choices.every, SHARD_FRAMES)
        results = stage.map(partial(Packer, writer.sink, rotate), list(map(pickle.dumps, tasks)))
        account(listing, tasks, results, choices)
        skipped = judge(title_of(sources), listing, results, units, skip_bad)
        shards = [shard for result in results for shard in result.shards]
        rows = [row for shard in shards for row in shard.rows]
        shards = _regroup(shards, listing, choices.seed, writer, stage)

        traits = [frame for result in results for frame in result.traits]
        listing.notices += doubts(traits, views=len({row["group"] for row in rows}))
        origin = listing.recorded | {
            "depth_units_per_metre": units,
            "rotated_degrees": rotate % 360,
            "frames_with_assumed_intrinsics": assumed_intrinsics(listing, results),
            "frames_without_group": sum(not row["grouped"] for row in rows),
            "skipped": skipped,
            "incomplete_copy_of": shortfall_of(listing, len(rows)),
            "notices": list(dict.fromkeys(map(storable, listing.notices))),
        }
        depth: DepthKind = "metric" if any("hole_share" in row for row in rows) else "none"
        return writer.commit(shards, depth, origin, partial(is_in_use, dataset))


def _regroup(
    shards: list[WrittenShard],
    listing: Listing,
    seed: int | None,
    writer: DatasetWriter,
    stage: Stage,
) -> list[WrittenShard]:
    """Join near copies, deal any missing split, and store again the shards that this changes."""

    def placed(shard: WrittenShard) -> list[list[str]]:
        return [[row["split"], row["group"]] for row in shard.rows]

    before = list(map(placed, shards))
    rows = sorted((row for shard in shards for row in shard.rows), key=lambda row: row["position"])
    join_near_copies(rows, all(row["grouped"] for row in rows), listing.notices.append)
    if not all(row["given"] for row in rows):
        earlier = writer.replaced
        earlier_seed = earlier.origin.get("split_seed", 0) if earlier else 0
        seed = listing.recorded["split_seed"] = earlier_seed if seed is None else seed
        if earlier and seed != earlier_seed:
            earlier = None
            listing.notices.append(f"--seed was {earlier_seed} before. {DEALT_ANEW}")
        deal_split(rows, seed, earlier, listing.notices.append)

    changed = [shard for shard, was in zip(shards, before, strict=True) if placed(shard) != was]
    sink = writer.sink
    places = [{"file": shard.file, "placed": placed(shard)} for shard in changed]
    replace(stage, title="Splitting").map(lambda: sink.write_by_split, places)
    for shard in changed:
        (sink.folder / shard.file).remove()
    files = {shard.file for shard in changed}
    return [part for s in shards for part in (s.by_split() if s.file in files else [s])]
