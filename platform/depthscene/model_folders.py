"""Finds the files of a transformers model, without importing transformers."""

import hashlib
from contextlib import suppress
from pathlib import Path

from depthscene.bucket_path import BucketPath, local_copies, readable_path
from depthscene.errors import UserError
from depthscene.storage import file_digest

PATTERNS = ["*.json", "*.safetensors"]


def model_folder(name: str, setting: str, *needed: str) -> Path:
    """The folder of a model on disk, in S3, in the hub's cache or, failing those, on the hub."""
    folder = readable_path(name)
    if isinstance(folder, BucketPath):
        try:
            files = [file for file in folder.iterdir() if any(map(file.match, PATTERNS))]
            folder = local_copies(files)
        except OSError as error:
            raise UserError(f"{setting}: {folder} cannot be read: {error}") from None
    elif not folder.is_dir():
        folder = _from_hub(name, setting, needed)
    if not any(folder.glob("*.safetensors")):
        cause = "it has no .safetensors file, and pickled weights are not read"
        raise unloadable(name, setting, cause)
    if missing := [file for file in needed if not (folder / file).is_file()]:
        raise unloadable(name, setting, f"it has no {missing[0]}")
    return folder


def _from_hub(name: str, setting: str, needed: tuple[str, ...]) -> Path:
    from huggingface_hub import snapshot_download

    # The cache comes first, so that one run cannot meet two revisions.
    with suppress(Exception):
        cached = Path(snapshot_download(name, allow_patterns=PATTERNS, local_files_only=True))
        if all(any(cached.glob(file)) for file in ("*.safetensors", *needed)):
            return cached
    try:
        return Path(snapshot_download(name, allow_patterns=PATTERNS))
    except Exception as error:
        cause = f"it is not a folder, and could not be fetched from the hub ({error})"
        raise unloadable(name, setting, cause) from None


def digest(folder: Path) -> str:
    """A hash of the weights and their settings, wherever they are kept."""
    whole = hashlib.sha256()
    for path in sorted(file for pattern in PATTERNS for file in folder.glob(pattern)):
        whole.update(bytes.fromhex(file_digest(path)))
    return whole.hexdigest()[:32]


def unloadable(name: str, setting: str, cause: str) -> UserError:
    return UserError(
        f"{setting} {name!r} cannot be loaded: {' '.join(cause.split())[:400]}. "
        "Give the hub name, folder or s3:// address of a transformers model of that kind."
    )
