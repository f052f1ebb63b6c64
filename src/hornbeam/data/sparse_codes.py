"""Getting at the categorical columns of compressed rows."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import SparseTable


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
    # Entries ascend by (row, column), so one key a cell finds where each new one belongs.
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
