"""Files on a local disk or in S3-compatible storage, through pyarrow's file systems."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from pyarrow import fs

from depthscene.errors import UserError


@dataclass(frozen=True)
class Location:
    """An absolute path or an `s3://` address. It holds no credentials, so it is safe to log."""

    uri: str

    @classmethod
    def of(cls, reference: "str | os.PathLike[str] | Location") -> "Location":
        text = str(reference)
        return cls(text.rstrip("/") if "://" in text else str(Path(text).expanduser().absolute()))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri}/{name}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.uri.rpartition("/")[0] or "/")

    @property
    def path(self) -> str:
        """The path as `filesystem` knows it."""
        return self.uri if self.is_local else self.uri.partition("://")[2]

    @property
    def filesystem(self) -> fs.FileSystem:
        return fs.LocalFileSystem() if self.is_local else fs.FileSystem.from_uri(self.uri)[0]

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def children(self) -> list["Location"]:
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in entries)]

    def read_buffer(self) -> pa.Buffer:
        with self.filesystem.open_input_file(self.path) as file:
            return file.read_buffer()

    def read_bytes(self) -> bytes:
        return bytes(self.read_buffer().to_pybytes())

    def write_bytes(self, content: bytes | pa.Buffer) -> None:
        """Write all of the file or none of it. Parent folders are made as needed."""
        if not self.is_local:  # an object appears only once its upload is complete
            with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(content)
            return
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, content: Any) -> None:
        self.write_bytes(json.dumps(content, indent=1).encode())

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        kind = self.filesystem.get_file_info(self.path).type
        with suppress(FileNotFoundError):
            if kind == fs.FileType.Directory:
                self.filesystem.delete_dir(self.path)
            elif kind == fs.FileType.File:
                self.filesystem.delete_file(self.path)

    @contextmanager
    def as_local_folder(self) -> Iterator[Path]:
        """This folder itself or, for libraries that read only from disk, a temporary copy."""
        if self.is_local:
            yield Path(self.path)
            return
        with TemporaryDirectory() as folder:
            fs.copy_files(self.path, folder, source_filesystem=self.filesystem)
            yield Path(folder)


def home() -> Location:
    """Where runs, caches and the default MLflow database live."""
    return Location.of(os.environ.get("DEPTHSCENE_HOME") or "~/.depthscene")


def read_versioned(location: Location, what: str, newest: int) -> dict[str, Any]:
    """Read the JSON header of a stored format, refusing one that is damaged or too new."""
    try:
        header: dict[str, Any] = location.read_json()
        too_new = header["format_version"] > newest
    except FileNotFoundError:
        raise UserError(f"{location.parent} is not a {what}: it has no {location.name}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"The {what} at {location.parent} is damaged: {location.name}: {error}") from None
    if too_new:
        raise UserError(
            f"The {what} at {location.parent} has format version {header['format_version']}, "
            f"and this release reads up to {newest}. Upgrade depthscene."
        )
    return header
