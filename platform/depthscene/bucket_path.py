"""Lets code that reads a user's files through pathlib read them from S3 too."""

import errno
import hashlib
import io
import os
import posixpath
import stat
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PosixPath
from typing import Any, Self, TypeVar

from pyarrow import fs

from depthscene import s3
from depthscene.storage import Location, is_address

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS_AT_ONCE = 16


class BucketPath(PosixPath):
    """An `s3://BUCKET/KEY` to read, held as `//BUCKET/KEY`. `is_dir` and the like use `stat`."""

    def __str__(self) -> str:
        return f"s3:{super().__str__()}" if self.root else super().__str__()

    @property
    def location(self) -> Location:
        bucket, key = self.parts[1], posixpath.normpath(posixpath.join("/", *self.parts[2:]))
        return Location(f"s3://{bucket}{key}".rstrip("/"))

    @property
    def parent(self) -> Self:
        """A bucket is a root: what lies beside it is someone else's."""
        return self if self.root and len(self.parts) == 2 else super().parent

    def resolve(self, strict: bool = False) -> Self:
        return type(self)(self.location.uri.removeprefix("s3:"))

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        info = self.location.filesystem.get_file_info(self.location.path)
        if info.type == fs.FileType.NotFound:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        kind = stat.S_IFREG if info.is_file else stat.S_IFDIR
        return os.stat_result((kind, 0, 0, 1, 0, 0, info.size or 0, 0, 0, 0))

    def iterdir(self) -> Generator[Self, None, None]:
        yield from (self / child.name for child in self.location.children())

    def files_within(self) -> list[Path]:
        """At every level, relative to this folder. One request lists a thousand."""
        folder = self.location
        found = folder.filesystem.get_file_info(fs.FileSelector(folder.path, recursive=True))
        return [Path(info.path).relative_to(folder.path) for info in found if info.is_file]

    def read_bytes(self) -> bytes:
        return self.location.read_bytes()

    def read_text(self, encoding: str | None = None, errors: str | None = None) -> str:
        return self.read_bytes().decode(encoding or "utf-8", errors or "strict")

    def open(self, mode: str = "rb", buffering: int = -1) -> Any:  # type: ignore[override]
        """For reading bytes. Only the parts that are read are fetched."""
        file = self.location.filesystem.open_input_file(self.location.path)
        part = max(buffering, io.DEFAULT_BUFFER_SIZE)
        return (
            io.BufferedReader(file, part) if file.size() > part else io.BytesIO(self.read_bytes())
        )


def readable_path(reference: str | os.PathLike[str]) -> Path:
    """What a user gave as a path or an address. One with credentials is refused."""
    text = os.fspath(reference)
    return known_path(Location.of(text).uri) if is_address(text) else Path(text).expanduser()


def known_path(text: str) -> Path:
    """The path that `str` made this of."""
    return BucketPath(text.removeprefix("s3:")) if text.startswith("s3://") else Path(text)


def map_under(
    folder: Path, function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """For a function that reads a little under the folder, which in S3 is mostly waiting."""
    if not isinstance(folder, BucketPath):
        return list(map(function, items))
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))


def local_copies(files: Sequence[BucketPath]) -> Path:
    """A folder of this machine's that holds the files as they are now. Each is fetched once."""

    def versions() -> str:
        tags = (s3.version(file.location.filesystem, file.location.path) for file in files)
        named = [(str(file), sorted(tag.items())) for file, tag in zip(files, tags, strict=True)]
        return hashlib.sha256(repr(named).encode()).hexdigest()[:32]

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "depthscene"
    while True:
        folder = cache / versions()
        if not (lacking := [file for file in files if not (folder / file.name).exists()]):
            return folder
        for file in lacking:
            content = file.location.read_buffer()
            if versions() == folder.name:
                Location(str(folder / file.name)).write_bytes(content)
