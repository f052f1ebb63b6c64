"""Rows that take some columns from one row and the rest from another."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.features import Features
from hornbeam.data.table import SparseTable, rows_of


def mixed(
    features: Features, columns: Collection[int], rows: NDArray[np.intp], others: NDArray[np.intp]
) -> Features:
    """Row `i` has these `columns` from `rows[i]`, and the rest from `others[i]`."""
    values = features.values
    if not isinstance(values, SparseTable):
        taken = [
            features.column(at).take(rows if at in columns else others) for at in range(features.n_features)
        ]
        return replace(features, values=taken, n_rows=len(rows))
    parts = []
    for chosen, inside in ((rows, True), (others, False)):
        table = features.take(chosen).values
        assert isinstance(table, SparseTable)
        entries = np.flatnonzero(np.isin(table.columns, list(columns)) == inside)
        parts.append((rows_of(table, entries), table.columns[entries], table.values[entries]))
    owners, places, stored = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((places, owners))
    starts = np.searchsorted(owners[order], np.arange(len(rows) + 1)).astype(np.int64)
    return replace(
        features, values=SparseTable(starts, places[order], stored[order], len(rows)), n_rows=len(rows)
    )


def some_rows(n_rows: int, most: int) -> NDArray[np.intp]:
    """All the rows or, if there are more than `most`, a sample of them that is always the same, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0x5EED).choice(n_rows, most, replace=False))
