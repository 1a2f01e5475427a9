"""Computes frames' features, in this process or as a Ray Data stage, and writes them as Parquet."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from depthscene.data.ingest.task_frames import frames_of
from depthscene.data.ingest.tasks import Part, tasks_for, unpaired_notices
from depthscene.data.recordings.base import Shot
from depthscene.data.sources.base import Entry
from depthscene.errors import UserError
from depthscene.frames import Frame
from depthscene.inference.bundle import FRAMES_AT_ONCE, Bundle
from depthscene.inference.classifier import Classifier, Sensor
from depthscene.numerics.devices import local_device
from depthscene.progress import progress
from depthscene.runtime.stages.predict import stage_for
from depthscene.storage import Location

MARK = {b"depthscene": b"features"}
COLUMNS = pa.schema(
    dict.fromkeys(("name", "label", "group", "split"), pa.string()) | {"time": pa.float64()}
)
GROUP_BYTES = 64 << 20
NO_DEPTH = "A frame has no depth, so its features come from its colour image alone."


@dataclass
class _Embedded:
    rows: list[dict] = field(default_factory=list)
    """COLUMNS, with each frame's `features` and its part's `position`."""
    notices: dict[str, None] = field(default_factory=dict)
    unpaired: int = 0


def embed_entries(
    bundle: Location,
    entries: list[Entry],
    reads: list[Location],
    every: float,
    rotate: int,
    device: str,
    workers: int | None,
    out: Location,
) -> tuple[int, int, list[str]]:
    """Returns the number of rows, their width, and notices.

    Tasks, and so batches, are the same for any number of workers. Rows keep the source's order,
    and wait in memory only until those before them have come.
    """
    tasks = sorted(tasks_for(entries, every, FRAMES_AT_ONCE), key=lambda task: task[0].position)
    stage = stage_for("Embedding", bundle, entries, reads, device, workers)
    results = stage.stream(
        partial(_task_embedder, bundle, rotate, device), list(map(pickle.dumps, tasks))
    )
    entry_at = {part.position: part.entry for task in tasks for part in task}
    unseen, total = {id(entry): entry for entry in entries}, _Embedded()

    def in_order() -> Iterator[dict]:
        starts = {number: task[0].position for number, task in enumerate(tasks)}
        with closing(results), progress(stage.title, len(tasks)) as show:
            for number, result in results:
                del starts[number]
                show(len(tasks) - len(starts))
                total.notices |= result.notices
                total.unpaired += result.unpaired
                for row in result.rows:
                    unseen.pop(id(entry_at[row["position"]]), None)
                awaited = next(iter(starts.values()), np.inf)
                rows = sorted(total.rows + result.rows, key=lambda row: row["position"])
                total.rows = [row for row in rows if row["position"] >= awaited]
                yield from rows[: len(rows) - len(total.rows)]
        if unseen:
            raise UserError(next(iter(unseen.values())).lack_of_frames())

    count, width = _write(in_order(), out)
    return count, width, [*sorted(total.notices), *unpaired_notices(entries, total.unpaired)]


def is_features(content: bytes) -> bool:
    try:
        return MARK.items() <= (pq.read_schema(pa.BufferReader(content)).metadata or {}).items()
    except pa.ArrowInvalid:
        return False


def _write(rows: Iterator[dict], out: Location) -> tuple[int, int]:
    """Through a temporary file, so that `out` is written whole or not at all."""
    first = next(rows)
    width, count = len(first["features"]), 0
    schema = COLUMNS.append(pa.field("features", pa.list_(pa.float32(), width))).with_metadata(MARK)
    rows = chain([first], rows)
    with TemporaryDirectory() as scratch:
        file = f"{scratch}/features.parquet"
        with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
            while group := list(islice(rows, GROUP_BYTES // (4 * width) + 1)):
                writer.write_table(pa.Table.from_pylist(group, schema))
                count += len(group)
        with pa.memory_map(file) as whole:
            out.write_bytes(whole.read_buffer())
    return count, width


def _task_embedder(folder: Location, rotate: int, device: str) -> Callable[[bytes], _Embedded]:
    bundle = Bundle.load(folder, local_device(device))
    classifier = Classifier(bundle, Sensor(), quiet=True)
    wants_depth = bundle.method.depth_need == "wanted" and not bundle.estimator

    def embed(task: bytes) -> _Embedded:
        parts: list[Part] = pickle.loads(task)
        entry_at, result = {part.position: part.entry for part in parts}, _Embedded()
        unpaired: list[Shot] = []

        def frames() -> Iterator[Frame]:
            for each in frames_of(parts, rotate, unpaired):
                reading = classifier.examine(each.frame, each.name, each.calibrated)
                lacking = [NO_DEPTH] * (wants_depth and each.frame.depth is None)
                result.notices |= dict.fromkeys(reading.notices + lacking)
                entry = entry_at[each.position]
                row = {"name": each.name, "time": each.time, "position": each.position}
                row |= {key: getattr(entry, key) or None for key in ("label", "group", "split")}
                result.rows.append(row)
                yield reading.frame

        if (first := next(rest := frames(), None)) is not None:  # part of a recording may have none
            for row, features in zip(result.rows, bundle.embed(chain([first], rest)), strict=True):
                row["features"] = features
        result.unpaired = len(unpaired)
        return result

    return embed
