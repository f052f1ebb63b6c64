"""An even sample of a stream of rows, in memory that does not grow with the stream."""

from collections.abc import Iterable

import numpy as np

from hornbeam.data.features import Features
from hornbeam.data.joining import joined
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
        sample, keys = (batch if sample is None else joined([sample, batch])).take(kept), keys[kept]
    if sample is None or not n_rows:
        raise XGBoostError("There are no rows to explain.")
    return sample, n_rows
