"""Finds the depth map in a file of arrays: NPY, NPZ, HDF5 or OpenEXR."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from depthscene.data.decoding.files import BadFileError, check_size, media_library
from depthscene.data.layout.role_words import read_name
from depthscene.errors import UserError

Shape = tuple[int, ...]


def read_array(content: bytes) -> NDArray[Any] | None:
    """None for a file of any other kind."""
    for mark, read in _READERS.items():
        if content.startswith(mark):
            try:
                return np.asarray(read(io.BytesIO(content)))
            except (UserError, MemoryError):
                raise
            except Exception as error:  # each library fails in many ways
                raise BadFileError(
                    f"is truncated, damaged or not an array of numbers ({error})."
                ) from None
    return None


def _chosen(shapes: Mapping[str, Shape]) -> str:
    """The only array that can be a map, or the only one that is named as depth."""
    maps = [name for name, shape in shapes.items() if sum(side > 4 for side in shape) >= 2]
    named = [
        name
        for name in maps
        if read_name(name).stream == "depth" or name.rpartition(".")[2].upper() == "Z"
        if not read_name(name).is_companion
    ]
    found = [name for name in named if name.lower() == "depth"] or named or maps
    if len(found) != 1:
        raise BadFileError(
            f"holds the arrays {', '.join(map(repr, shapes)) or '(none)'}, so it is unclear which "
            "is the depth map. Name it 'depth'."
        )
    _check_shape(shapes[found[0]])
    return found[0]


def _check_shape(shape: Shape) -> None:
    check_size(math.prod(shape[:1]), math.prod(shape[1:]))


def _npy_shape(file: IO[bytes]) -> Shape:
    npy = np.lib.format
    first = npy.read_magic(file) == (1, 0)
    return tuple((npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)[0])


def _npy(file: io.BytesIO) -> Any:
    _check_shape(_npy_shape(file))
    file.seek(0)
    return np.load(file, allow_pickle=False)


def _npz(file: io.BytesIO) -> Any:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        name = _chosen({name[:-4]: _npy_shape(archive.open(name)) for name in names})
        return np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)


def _hdf5(file: io.BytesIO) -> Any:
    import h5py

    with h5py.File(file, "r") as opened:
        names: list[str] = []
        opened.visit(names.append)
        arrays = {name: opened[name] for name in names if isinstance(opened[name], h5py.Dataset)}
        array = arrays[_chosen({name: array.shape or () for name, array in arrays.items()})]
        if array.external or array.is_virtual:  # an upload must not read the server's files
            raise BadFileError("keeps its values in other files. Save them in this one.")
        return array[()]


def _exr(file: io.BytesIO) -> Any:
    library = media_library("OpenEXR", "An OpenEXR image")
    low, high = library.File(file, header_only=True).header()["dataWindow"]
    _check_shape(tuple(int(side) for side in (high - low + 1)[::-1]))
    file.seek(0)
    arrays = {name: channel.pixels for name, channel in library.File(file).channels().items()}
    return arrays[_chosen({name: array.shape for name, array in arrays.items()})]


_READERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    np.lib.format.MAGIC_PREFIX: _npy,
    b"PK\x03\x04": _npz,
    b"\x89HDF": _hdf5,
    b"v/1\x01": _exr,
}
