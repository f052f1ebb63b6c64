"""A private copy of large features that takes no memory until it is read."""

import mmap
import tempfile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.features import Features

SPILL_BYTES = 64 * 2**20
_WRITE_BYTES = 2**22
_ALIGNMENT = 64


def spilled_copy(features: Features) -> Features:
    """As `features.copy()`, but large data goes to an unnamed temporary file that is mapped read-only."""
    arrays: list[NDArray[Any]] = []
    features.map_arrays(arrays.append)
    if sum(array.nbytes for array in arrays) <= SPILL_BYTES:
        return features.copy()
    try:
        with tempfile.TemporaryFile() as file:
            offsets = iter([_write(file, array) for array in arrays])
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return features.copy()
    return features.map_arrays(
        lambda array: np.ndarray(
            array.shape, array.dtype, mapped, next(offsets), order="F" if _by_column(array) else "C"
        )
    )


def _by_column(array: NDArray[Any]) -> bool:
    return array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])


def _write(file: IO[bytes], array: NDArray[Any]) -> int:
    """Append the array in blocks, so that a strided one is never copied whole. Returns its offset."""
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    array = array.T if _by_column(array) else array
    step = max(_WRITE_BYTES // max(array[:1].nbytes, 1), 1)
    for start in range(0, len(array), step):
        file.write(np.ascontiguousarray(array[start : start + step]).data)
    return offset
