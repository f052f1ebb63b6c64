"""Feature values laid out by a model's schema: the only form of input that kernels read.

A categorical column holds each row's position in the schema's categories, or NaN. Whoever reads a table
treats NaN and `missing` as missing (`missing` in numeric columns only), clips to the float32 range and
applies the schema's zero rules, so none of that needs a copy of the data.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Dense values of these types are read in place, at any stride; they must be aligned and in native byte order.
READABLE = tuple(map(np.dtype, ("float32", "float64", "int32", "int64", "uint8")))


@dataclass(slots=True, eq=False)  # freezing it would add a twentieth to the time for one row
class DenseTable:
    values: NDArray[Any] | list[NDArray[Any]]  # one (rows, columns) matrix, or a (rows,) array per column
    n_rows: int
    missing: float = np.nan

    def between(self, start: int, stop: int) -> DenseTable:
        """Some rows, which share the table's memory."""
        values = self.values
        values = [column[start:stop] for column in values] if isinstance(values, list) else values[start:stop]
        return DenseTable(values, stop - start, self.missing)


@dataclass(frozen=True, slots=True, eq=False)
class SparseTable:
    """A checked CSR matrix: its arrays are contiguous, and each row's columns are in range, ascending and distinct."""

    row_starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[Any]  # float32 or float64
    n_rows: int
    missing: float = np.nan

    def between(self, start: int, stop: int) -> SparseTable:
        """Some rows, which share the table's memory."""
        starts = self.row_starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        return SparseTable(
            starts - starts[0], self.columns[entries], self.values[entries], stop - start, self.missing
        )


Table = DenseTable | SparseTable


def entries_by_column(table: SparseTable, wanted: Collection[int]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each wanted column with the places of its stored entries, in row order."""
    entries = np.flatnonzero(np.isin(table.columns, list(wanted)))
    entries = entries[np.argsort(table.columns[entries], kind="stable")]
    columns = table.columns[entries]
    for column in wanted:
        start, stop = np.searchsorted(columns, np.array([column, column + 1], np.int32))
        yield column, entries[start:stop]


def rows_of(table: SparseTable, entries: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.searchsorted(table.row_starts, entries, side="right") - 1


def with_stored_zeros(table: SparseTable, columns: Collection[int]) -> SparseTable:
    """The table with a zero stored wherever one of these columns has no entry."""
    if not columns:
        return table
    # Entries ascend by (row, column), so searching on a key made of both finds where each new one belongs.
    row_keys = np.arange(table.n_rows) << 32
    keys = np.repeat(row_keys, np.diff(table.row_starts)) + table.columns
    needed = (row_keys[:, None] + sorted(columns)).ravel()
    places = np.searchsorted(keys, needed)
    absent = np.append(keys, -1)[places] != needed
    places, needed = places[absent], needed[absent]
    added_before = np.searchsorted(needed, np.arange(table.n_rows + 1) << 32)
    return SparseTable(
        table.row_starts + added_before,
        np.insert(table.columns, places, (needed & 0xFFFFFFFF).astype(np.int32)),
        np.insert(table.values, places, 0),
        table.n_rows,
    )
