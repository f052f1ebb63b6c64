"""The same values give the same model and predictions, whichever container carries them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from support.fronts import FITS

import hornbeam as hb

METHODS = [
    {},
    {"tree_method": "approx", "max_bin": 16},
    {"subsample": 0.6, "colsample_bynode": 0.7},
    {"grow_policy": "lossguide", "max_leaves": 5},
    {"tree_method": "exact"},
]


def columns(x):
    return {str(at): column for at, column in enumerate(x.T)}


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[:] = x
    return moved


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


def chunked(x):
    table = pa.table({name: pa.array(column, from_pandas=True) for name, column in columns(x).items()})
    return pa.concat_tables([table[:7], table[7:7], table[7:]])


CONTAINERS = [
    lambda x: x.astype(">f8"),
    lambda x: x.astype(np.float16),
    lambda x: x.astype(np.longdouble),
    lambda x: np.asfortranarray(x, np.float32),
    lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    lambda x: x.repeat(2, axis=1)[:, ::2],
    unaligned,
    read_only,
    lambda x: x.tolist(),
    lambda x: np.where(np.isnan(x), None, x),
    lambda x: np.ma.masked_array(np.nan_to_num(x, nan=77).astype(np.int16), np.isnan(x)),
    lambda x: pd.DataFrame(x, index=np.arange(len(x))[::-1]),
    lambda x: pd.DataFrame(x).astype("Int64"),
    lambda x: pd.DataFrame(x).astype("Float32"),
    lambda x: pd.DataFrame(x).astype("double[pyarrow]"),
    lambda x: pd.DataFrame(x).astype(pd.SparseDtype(float, 0.0)),
    lambda x: pl.DataFrame(columns(x)),
    lambda x: pl.DataFrame(columns(x), nan_to_null=True).cast(pl.Int16).lazy(),
    chunked,
    lambda x: sp.coo_array((x[x == x], np.nonzero(x == x)), shape=x.shape).tocsc(),
]
VECTORS = [list, pd.Series, pl.Series, pa.array, lambda v: v.astype(">i2"), lambda v: v[:, None].astype("f4")]


def table(rng, rows):
    """Small whole numbers, which every dtype holds.

    Each column has a zero, and the first two always have gaps, so that an absent entry can only be missing.
    """
    x = rng.integers(-2, rng.choice([2, 9, 900], 5), (rows, 5)).astype(float)
    x[rng.random(x.shape) < [0.3, 0.1, 0, 0, 0]] = np.nan
    x[0], x[1:2, :2] = 0, np.nan
    return x, np.nan_to_num(x % 5).sum(axis=1) + rng.integers(0, 3, rows)


@pytest.mark.parametrize("seed", range(2 * len(CONTAINERS)))
def test_numbers_in_any_container(seed):
    rng = np.random.default_rng(seed)
    (x, y), (new, _) = table(rng, rng.choice([20, 300])), table(rng, rng.choice([1, 20, 300]))
    params, weight = rng.choice(METHODS), np.r_[1, 1, rng.integers(0, 3, len(x) - 2)]
    expected = FITS["train"](x, y, weight, 4, **params).inplace_predict(new)
    contain, vector = CONTAINERS[seed % len(CONTAINERS)], rng.choice(VECTORS)
    for fit in FITS.values():
        model = fit(contain(x), vector(y), vector(weight), 4, **params)
        predict = model.inplace_predict if isinstance(model, hb.Booster) else model.predict
        for other in rng.choice(CONTAINERS, 5):
            assert_array_equal(predict(other(new)), expected)


@pytest.mark.parametrize("seed", range(len(CONTAINERS)))
def test_evaluation_data_may_come_in_another_container(seed):
    rng = np.random.default_rng(seed)
    (x, y), (new, new_y), params = table(rng, 200), table(rng, 90), rng.choice(METHODS)
    model = hb.XGBRegressor(n_estimators=4, n_jobs=1, **params)
    model.fit(rng.choice(CONTAINERS)(x), y, eval_set=[(CONTAINERS[seed](new), new_y)], verbose=False)
    rmse = np.sqrt(np.mean((model.predict(new) - new_y) ** 2))
    assert model.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(rmse, rel=1e-6)
