"""Data placed on chosen workers of a Dask cluster, and a comparison of models."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

N = 1500


def table(seed=0, n=N):
    """Numbers with gaps, few-valued columns, and categories of which some appear only late."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    X["gappy"] = np.where((rng.random(n) < 0.3) & (np.arange(n) > n // 2), np.nan, rng.normal(size=n))
    X["few"], X["flag"] = rng.integers(0, 4, n), rng.random(n) < 0.5
    kind = rng.integers(0, 4 + 12 * np.arange(n) // n)
    X["kind"] = pd.Series([f"k{each}" for each in kind], dtype="string")
    return X, (X.a + X.b * X.few + np.sin(kind) + X.gappy.fillna(2) + rng.normal(size=n)).to_numpy()


class Spread:
    """Cuts rows at `bounds`, and puts each piece on the worker that `homes` numbers. Dask can remake them."""

    def __init__(self, client, bounds=(0, 300, 300, 310, 900, 1200, N), homes=(0, 1, 2, 1, 0, 2)):
        self.client, self.bounds = client, bounds
        self.workers = sorted(client.nthreads())
        self.homes = [self.workers[home] for home in homes]

    def __call__(self, data):
        framed = isinstance(data, pd.DataFrame | pd.Series)
        pieces = [(data.iloc if framed else data)[start:stop] for start, stop in pairwise(self.bounds)]
        futures = [
            self.client.submit(
                lambda piece=piece: piece, workers=[home], allow_other_workers=True, pure=False
            )
            for piece, home in zip(pieces, self.homes, strict=True)
        ]
        if framed:
            return dd.from_delayed([dask.delayed(each) for each in futures], data.iloc[:0], verify_meta=False)
        name = f"rows-{futures[0].key}"
        graph = {(name, i, *[0] * (data.ndim - 1)): future for i, future in enumerate(futures)}
        chunks = (tuple(np.diff(self.bounds).tolist()), *((width,) for width in data.shape[1:]))
        return da.Array(graph, name, chunks, data.dtype)


def assert_same_model(ours, expected):
    assert ours.get_dump(with_stats=True) == expected.get_dump(with_stats=True)
    assert ours.save_raw("json") == expected.save_raw("json")
