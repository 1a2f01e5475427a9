"""A data set that was ingested before. Its frames are copied, and their sources are not read."""

from pathlib import Path

from depthscene.data import schema
from depthscene.data.dataset import Dataset
from depthscene.data.sources.base import Choices, Entry, Listing


def recognises(path: Path) -> bool:
    return (path / schema.HEADER).is_file() and any(
        schema.FOLDER_NAME.fullmatch(entry.name) for entry in path.iterdir()
    )


def listing(path: Path, choices: Choices) -> Listing:
    dataset, result = Dataset.open(str(path)), Listing([])
    index = dataset.index.select(["name", "label", "split", "group", "shard", "rgb_digest"])
    thumbnails = dataset.thumbnails()
    smalls = [None] * len(index) if thumbnails is None else thumbnails.to_pylist()
    ungrouped = dataset.origin.get("frames_without_group")
    places = {shard: iter(range(len(index))) for shard in dataset.shards()}
    for row, small in zip(index.to_pylist(), smalls, strict=True):
        # A frame that was given no group has its own name, or a near copy's, for one.
        grouped = ungrouped == 0 or (ungrouped != len(index) and row["group"] != row["name"])
        file, place = dataset.shard_file(row["shard"]), next(places[row["shard"]])
        result.entries.append(
            Entry(
                row["name"],
                dataset.classes[row["label"]],
                f"{path}: {row['name']}",
                split=row["split"],
                group=row["group"] if grouped else None,
                stored=schema.StoredFrame(file, place, row["rgb_digest"], small),
            )
        )
    named = {entry.name: entry for entry in result.entries}
    result.stored_recordings = {
        key: named[name] for key, name in dataset.origin.get("recordings", {}).items()
    }
    result.recorded["frames_with_assumed_intrinsics"] = dataset.origin.get(
        "frames_with_assumed_intrinsics", 0
    )
    return result
