"""Opens a bag through rosbags, and words its faults."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from heapq import merge
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from depthscene.bucket_path import BucketPath
from depthscene.data.decoding.files import BadFileError
from depthscene.data.layout.clocks import SECOND
from depthscene.data.recordings.bags import shelf
from depthscene.errors import UserError
from depthscene.s3 import raise_if_outage

BYTES_FOR_AN_INDEX_ENTRY = 500
"""So many are read in the time that it takes to pass one."""


class Message(NamedTuple):
    topic: str
    arrival: int
    """When it was recorded, in nanoseconds."""
    fields: Any

    @property
    def stamp(self) -> int:
        """When it was taken. Some drivers leave that at 0."""
        stamp = self.fields.header.stamp
        return int(stamp.sec * SECOND + stamp.nanosec or self.arrival)

    @property
    def frame(self) -> str:
        return frame_name(self.fields.header.frame_id)


def frame_name(frame_id: str) -> str:
    """RealSense's own bags put a number there, which names no frame."""
    return "" if frame_id.isdigit() else frame_id.lstrip("/")


class OpenBag:
    def __init__(self, reader: Any, size: int) -> None:
        self._size = size
        self._reader, self.start, self.end = reader, reader.start_time, reader.end_time
        self.counts: dict[str, int] = {}
        for connection in reader.connections:
            self.counts[connection.topic] = (
                self.counts.get(connection.topic, 0) + connection.msgcount
            )

    def topics(self, *kinds: str) -> list[str]:
        """Those with messages of these types, whatever their package."""
        connections = (each for each in self._reader.connections if each.msgcount)
        return sorted({c.topic for c in connections if c.msgtype.rpartition("/")[2] in kinds})

    def read(
        self, topics: Sequence[str], start: int | None = None, end: int | None = None
    ) -> Iterator[Message]:
        reader = self._reader
        connections = [each for each in reader.connections if each.topic in topics]
        # To seek in a ROS 1 bag, rosbags merges its connections' indexes from their very start.
        groups = [connections] if reader.is2 or end is None else [[each] for each in connections]
        # It takes no connections to mean all of them.
        streams = (reader.messages(group, start, end) for group in groups if group)
        for connection, arrival, content in merge(*streams, key=itemgetter(1)):
            yield Message(connection.topic, arrival, self._fields(connection, content))

    def repays_seeking(self, seconds: float) -> bool:
        """To skip this long. For each seek rosbags walks the index, or an MCAP that has none."""
        storage = getattr(self._reader.readers[0], "storage", None)
        indexed = all(
            getattr(file, "chunks", True) for file in getattr(storage, "storages", [storage])
        )
        skipped = self._size * seconds * SECOND / (self.end - self.start)
        return indexed and skipped > BYTES_FOR_AN_INDEX_ENTRY * sum(self.counts.values())

    def first(self, topic: str) -> Message:
        for message in self.read([topic]):
            return message
        raise BadFileError(f"is truncated: it lists messages on {topic}, and holds none.")

    def _fields(self, connection: Any, content: bytes) -> Any:
        from rosbags.highlevel import AnyReaderError

        try:
            return self._reader.deserialize(memoryview(content), connection.msgtype)
        except AnyReaderError:
            if not connection.topic.endswith("/image/data"):
                raise
            # RealSense's SDK may end an image with its unit, which ROS's definition lacks.
            return self._reader.deserialize(memoryview(content)[:-4], connection.msgtype)


@contextmanager
def opened_bag(path: Path) -> Iterator[OpenBag]:
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    if path.suffix == ".active":
        raise BadFileError("is a bag that was never closed. Run `rosbag reindex`, and rename it.")
    files = list(path.iterdir()) if path.is_dir() else [path]
    if isinstance(path, BucketPath) and any(file.suffix == ".db3" for file in files):
        raise BadFileError("is an SQLite bag, which is read only from a disk. Copy it to one.")
    try:
        # SQLite bags from before ROS 2 Iron carry no definitions of their messages.
        types = get_typestore(Stores.ROS2_HUMBLE) if path.suffix != ".bag" else None
        if not (reader := shelf.take(path)):
            (reader := AnyReader([path], default_typestore=types)).open()
        try:
            yield OpenBag(reader, sum(file.stat().st_size for file in files))
        finally:
            shelf.put_back(path, reader)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # damage surfaces from SQLite, struct, three codecs and assertions
        raise_if_outage(error)
        repair = "rosbag reindex" if path.suffix == ".bag" else "mcap recover or ros2 bag reindex"
        raise BadFileError(
            f"is truncated, damaged or not a ROS bag ({error or type(error).__name__}). Copy it "
            f"again. If recording was cut off, {repair} may save the rest."
        ) from None
