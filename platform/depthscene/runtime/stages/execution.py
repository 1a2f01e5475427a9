"""Runs one function over many batches: as a Ray Data stage, or on this process's threads."""

import pickle
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from depthscene.data.dataset import Dataset
from depthscene.errors import RunError, UserError
from depthscene.machine import usable_cores
from depthscene.progress import progress
from depthscene.runtime import cluster_address, is_one_machine
from depthscene.storage import Location

Result = TypeVar("Result")
Finished = Generator[tuple[int, Any], None, None]
"""Results in any order, each with its batch's number."""

MOST_FAILURES = 3
LEAST_BATCHES_FOR_RAY = 100
"""With fewer, one machine works in this process: Ray would not repay its start."""


@dataclass(frozen=True)
class Stage:
    title: str
    workers: int | None
    """0 for this process, and None for the whole cluster."""
    gpu: bool = False
    threads: int | None = None
    """In this process."""
    reads: Sequence[Location] = ()
    writes: Sequence[Location] = ()
    """Before any work, every node must see `reads` and share these folders."""
    least_for_ray: int = LEAST_BATCHES_FOR_RAY

    def map(
        self, make_worker: Callable[[], Callable[..., Result]], items: Sequence
    ) -> list[Result]:
        """Each item is a batch of plain values, which Arrow can hold."""
        return self._collect(range(len(items)), self.stream(make_worker, items))

    def stream(self, make_worker: Callable[[], Callable], items: Sequence) -> Finished:
        """As `map`, for results that are too large to hold all at once."""
        numbers = range(len(items))
        if not self.uses_ray(len(items)):
            return self._on_threads(make_worker, numbers, zip(items, strict=True))
        return self._on_ray(make_worker, partial(_as_rows, numbers, items), _items, len(items))

    def map_shards(
        self,
        make_worker: Callable[[], Callable[[int, pa.Table | None], Result]],
        dataset: Dataset,
        shards: Sequence[int],
    ) -> list[Result]:
        """A worker is given a shard's number and, where Ray has read them, its stored frames."""
        if not self.uses_ray(len(shards)):
            arguments = ((shard, None) for shard in shards)
            return self._collect(shards, self._on_threads(make_worker, shards, arguments))
        import ray

        from depthscene.runtime.stages.pool_size import pool_for

        files = {shard: dataset.shard_file(shard) for shard in shards}
        pool = pool_for(len(shards), self.workers, self.gpu)
        source = partial(read_files, list(files.values()), pool.workers)
        number_of = {file.name: shard for shard, file in files.items()}
        cut: Callable = partial(_shards, dataset, number_of)
        if pool.gpus:  # Ray gives a GPU a fixed number of rows, never a file, so its workers read
            source, cut = partial(_as_rows, shards, shards), _unread_shards
        try:
            return self._collect(shards, self._on_ray(make_worker, source, cut, len(shards)))
        except (ray.exceptions.RayTaskError, OSError, pa.ArrowInvalid, RuntimeError):
            for shard in shards:
                dataset.read_stored(shard)  # if one is at fault, this says which and why
            raise

    def uses_ray(self, batches: int) -> bool:
        few = self.workers is None and batches < self.least_for_ray and is_one_machine()
        if self.workers == 0 or few or not batches:
            return False
        from depthscene.runtime.cluster import connect
        from depthscene.runtime.shared_storage import check_nodes

        connect()
        check_nodes(self.reads, self.writes)
        return True

    def _collect(self, numbers: Sequence[int], finished: Finished) -> list:
        results = {}
        with closing(finished), progress(self.title, len(numbers)) as show:
            for number, result in finished if numbers else ():
                results[number] = result
                show(len(results))
        return [results[number] for number in numbers]

    def _on_threads(
        self, make_worker: Callable, numbers: Sequence[int], arguments: Any
    ) -> Finished:
        worker, pool = make_worker(), ThreadPoolExecutor(self.threads or usable_cores())
        try:
            yield from zip(numbers, pool.map(lambda each: worker(*each), arguments), strict=True)
        finally:
            # After Ctrl-C or an error only the batches in hand are finished, so that none is still
            # being written while the caller clears up.
            pool.shutdown(cancel_futures=True)

    def _on_ray(
        self, make_worker: Callable, source: Callable, cut: Callable, count: int
    ) -> Finished:
        import ray.data

        from depthscene.runtime import quiet_start
        from depthscene.runtime.cluster import quieten_ray_logs
        from depthscene.runtime.deadline import Deadline
        from depthscene.runtime.parcel import Parcel
        from depthscene.runtime.resources import launchable_nodes, when_free
        from depthscene.runtime.stages.pool_size import pool_for

        quieten_ray_logs()
        if not cluster_address():
            quiet_start.spend_notice_of_restarts()
        pool = pool_for(count, self.workers, self.gpu)
        # One worker is enough to begin with. The others join as there is room.
        each = when_free(replace(pool, workers=1))
        try:
            with warnings.catch_warnings(action="ignore"):  # of how restarts have to be limited
                stage = source().map_batches(
                    _StageWorker,
                    fn_constructor_args=(Parcel((make_worker, cut)),),
                    batch_size=1 if each.gpus else None,
                    batch_format="pyarrow",
                    compute=ray.data.ActorPoolStrategy(
                        # Ray Data would drop the waiting workers before the autoscaler saw them.
                        min_size=pool.workers if launchable_nodes() else 1,
                        max_size=pool.workers,
                        initial_size=pool.workers,
                        max_tasks_in_flight_per_actor=2,
                    ),
                    num_cpus=each.cpus,
                    num_gpus=each.gpus,
                    max_restarts=MOST_FAILURES,
                    max_task_retries=MOST_FAILURES,
                )
            stage.set_name(name := f"depthscene-{uuid.uuid4().hex}")
            deadline, stop = Deadline(each), partial(quiet_start.stop_stage, name)
            with quiet_start.without_datas_own_scaling(), deadline.enforced_by(stop):
                for row in stage.iter_rows():
                    deadline.renew()
                    if isinstance(result := pickle.loads(row["result"]), Exception):
                        raise result
                    yield row["number"], result
        except ray.exceptions.RayActorError as error:
            raise RunError(f"The workers failed too often. The last time:\n{error}") from None


def read_files(files: Sequence[Location], readers: int) -> Any:
    """A block for each file. Readers reserve no CPU, so they run even where workers hold all."""
    import ray.data
    from pyarrow.dataset import ParquetFragmentScanOptions

    with warnings.catch_warnings(action="ignore"):
        return ray.data.read_parquet(
            [file.path for file in files],
            filesystem=files[0].filesystem,
            include_paths=True,
            partitioning=None,
            override_num_blocks=len(files),
            concurrency=readers,
            num_cpus=0,
            fragment_scan_options=ParquetFragmentScanOptions(page_checksum_verification=True),
        )


def tables_by_file(batch: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    paths = batch["path"].unique().to_pylist() if len(batch) else []
    for path in paths:
        rows = batch if len(paths) == 1 else batch.filter(pc.equal(batch["path"], path))
        yield path.rpartition("/")[2], rows


def _as_rows(numbers: Sequence[int], items: Sequence) -> Any:
    import ray.data

    rows = [{"number": number, "item": item} for number, item in zip(numbers, items, strict=True)]
    return ray.data.from_items(rows, override_num_blocks=len(rows))


def _unread_shards(batch: pa.Table) -> Iterator[tuple[int, tuple]]:
    return ((shard, (shard, None)) for shard in batch["number"].to_pylist())


def _items(batch: pa.Table) -> Iterator[tuple[int, tuple]]:
    return ((row["number"], (row["item"],)) for row in batch.to_pylist())


def _shards(dataset: Dataset, number_of: dict[str, int], batch: pa.Table) -> Iterator[tuple]:
    """Where Ray has cut a large file up, whoever has its first frame reads all of it."""
    for name, stored in tables_by_file(batch):
        rows = dataset.shard_rows(shard := number_of[name])
        if stored["name"][0].as_py() == dataset.index["name"][rows[0]].as_py():
            yield shard, (shard, stored if len(stored) == len(rows) else None)


class _StageWorker:
    """Errors that the user should read travel as results, clear of Ray's tracebacks."""

    def __init__(self, parcel: Any) -> None:
        self.make_worker, self.cut = parcel.open()
        self.worker: Callable | None = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        from depthscene.runtime.gpus import check_granted_gpu

        rows = []
        try:
            check_granted_gpu()
            self.worker = self.worker or self.make_worker()
            for number, arguments in self.cut(batch):
                rows.append({"number": number, "result": pickle.dumps(self.worker(*arguments))})
        except (UserError, RunError, OSError) as error:
            rows.append({"number": -1, "result": pickle.dumps(error)})
        return pa.Table.from_pylist(rows, pa.schema({"number": "int64", "result": "large_binary"}))
