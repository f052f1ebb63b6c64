"""An even sample of a stream of rows, in memory that does not grow with the stream."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from hornbeam.data.columns import CategoryColumn, Column
from hornbeam.data.containers.sparse import to_scipy
from hornbeam.data.features import Features, read_features
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError


def own_generator(seed: int) -> np.random.Generator:
    """Not `default_rng(seed)`, whose draws may be the very numbers that a column of the data was made from."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(b"hornbeam")))


def sample_rows(batches: Iterable[Features], size: int) -> tuple[Features, int]:
    """The rows with the lowest random keys, and the number of all rows."""
    generator = own_generator(0)
    sample, keys, n_rows = None, np.empty(0), 0
    for batch in batches:
        n_rows += batch.n_rows
        keys = np.concatenate([keys, generator.random(batch.n_rows)])
        kept = np.sort(np.argsort(keys)[:size])
        sample, keys = (batch if sample is None else _stacked(sample, batch)).take(kept), keys[kept]
    if sample is None or not n_rows:
        raise XGBoostError("There are no rows to explain.")
    return sample, n_rows


def _stacked(top: Features, bottom: Features) -> Features:
    if isinstance(top.values, SparseTable) and isinstance(bottom.values, SparseTable):
        return read_features(
            sp.vstack([to_scipy(each, top.n_features) for each in (top.values, bottom.values)])
        )
    columns = [_joined(top.column(index), bottom.column(index)) for index in range(top.n_features)]
    return replace(top, values=columns, n_rows=top.n_rows + bottom.n_rows)


def _joined(top: Any, bottom: Any) -> Column:
    if not isinstance(top, CategoryColumn):
        return np.concatenate([top, bottom])
    shifted = np.where(bottom.codes < 0, -1, bottom.codes + len(top.values))
    return CategoryColumn(np.concatenate([top.codes, shifted]), np.concatenate([top.values, bottom.values]))
