"""Feature values laid out by a model's schema: the only form of input that kernels read.

A categorical column holds each row's position in the schema's categories, or NaN. Whoever reads a table
treats NaN and `missing` as missing (`missing` in numeric columns only), clips to the float32 range and
applies the schema's zero rules, so none of that needs a copy of the data.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Dense values of these types are read in place, at any stride; they must be aligned and in native byte order.
READABLE = tuple(map(np.dtype, ("float32", "float64", "int32", "int64", "uint8")))


@dataclass(frozen=True, slots=True, eq=False)
class DenseTable:
    values: NDArray[Any] | list[NDArray[Any]]  # one (rows, columns) matrix, or a (rows,) array a column
    n_rows: int
    missing: float = np.nan


@dataclass(frozen=True, slots=True, eq=False)
class SparseTable:
    """Compressed rows, already checked: contiguous arrays, and columns in range, ascending and distinct."""

    row_starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[Any]  # float32 or float64
    n_rows: int
    missing: float = np.nan


Table = DenseTable | SparseTable
