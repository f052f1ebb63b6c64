"""Integers beyond 2^53 stay exact as categories, and are ordinary numbers otherwise."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.batches import Slices
from support.fronts import reloaded

import hornbeam as hb
from hornbeam.errors import XGBoostError

IDS = [2**60 + row % 5 for row in range(200)]
Y = np.arange(200.0) % 5
GAPPY = [None if row % 7 == 1 else each for row, each in enumerate(IDS)]


def masked(ids):
    return np.ma.array([(each or 0,) for each in ids], [("id", "i8")], mask=[(each is None,) for each in ids])


NUMBERS = {
    "Int64": lambda ids: pd.DataFrame({"id": pd.array(ids, "Int64")}),
    "UInt64": lambda ids: pd.DataFrame({"id": pd.array(ids, "UInt64")}),
    "arrow backed": lambda ids: pd.DataFrame({"id": pd.array(ids, "int64[pyarrow]")}),
    "None": lambda ids: pd.DataFrame({"id": ids}, dtype=object),
    "NaN": lambda ids: pd.DataFrame({"id": [each or np.nan for each in ids]}, dtype=object),
    "Decimal": lambda ids: pd.DataFrame({"id": [each and Decimal(each) for each in ids]}),
    "polars": lambda ids: pl.DataFrame({"id": ids}, {"id": pl.Int64}),
    "polars 128": lambda ids: pl.DataFrame({"id": ids}, {"id": pl.Int128}),
    "polars decimal": lambda ids: pl.DataFrame({"id": ids}, {"id": pl.Decimal(20, 0)}),
    "arrow": lambda ids: pa.table({"id": pa.chunked_array([ids[:1], ids[1:]], pa.uint64())}),
    "arrow decimal": lambda ids: pa.table({"id": pa.array(ids, pa.decimal128(20, 0))}),
    "masked": masked,
}
CATEGORIES = {
    "pandas": lambda ids: NUMBERS["Int64"](ids).astype("category"),
    "objects": lambda ids: NUMBERS["None"](ids).astype("category"),
    "null indices": lambda ids: pa.table({"id": pa.array(ids).dictionary_encode()}),
    "null in dictionary": lambda ids: pa.table({"id": pa.array(ids).dictionary_encode("encode")}),
}


@pytest.fixture(scope="module")
def booster():
    return hb.train({}, hb.DMatrix(CATEGORIES["pandas"](GAPPY), Y), 20)


@pytest.fixture(scope="module")
def expected(booster):
    scores = booster.inplace_predict(CATEGORIES["pandas"](GAPPY))
    assert len(set(scores)) == 6
    return scores


@pytest.mark.parametrize("name", NUMBERS | CATEGORIES)
def test_they_match_categories_beside_a_null(booster, expected, name, tmp_path):
    make = (NUMBERS | CATEGORIES)[name]
    for rows in (3, 200):
        assert_array_equal(reloaded(booster).inplace_predict(make(GAPPY[:rows])), expected[:rows])
    matrix = hb.DMatrix(make(GAPPY), Y)
    matrix.save_binary(tmp_path / "matrix")
    for each in (
        hb.DMatrix(tmp_path / "matrix"),
        pickle.loads(pickle.dumps(matrix)),
        matrix.slice(range(200)),
    ):
        assert_array_equal(booster.predict(each), expected)
    assert hb.train({}, matrix, 1, xgb_model=booster).get_categories().values[0].tolist() == IDS[:5]


@pytest.mark.parametrize("make", CATEGORIES.values(), ids=CATEGORIES)
def test_they_train_as_categories_beside_a_null(expected, make):
    assert_array_equal(hb.train({}, hb.DMatrix(make(GAPPY), Y), 20).inplace_predict(make(GAPPY)), expected)


@pytest.mark.parametrize("matrix", [hb.DMatrix, hb.QuantileDMatrix, hb.ExtMemQuantileDMatrix])
def test_batches_with_and_without_nulls(booster, expected, matrix):
    batches = Slices(NUMBERS["Int64"](GAPPY), [1, 2, 8, 100])
    assert_array_equal(booster.predict(matrix(batches)), expected)


@pytest.mark.parametrize("make", NUMBERS.values(), ids=NUMBERS)
def test_as_numbers_they_are_floats(make):
    ids = [each and 2**60 + 2**40 * (each % 5) for each in GAPPY]
    floats = pd.DataFrame({"id": ids}, dtype=float)
    wanted = hb.train({}, hb.DMatrix(floats, Y), 4).inplace_predict(floats)
    for reading in ({}, {"enable_categorical": False}, {"feature_types": ["q"]}):
        matrix = hb.DMatrix(make(ids), Y, **reading)
        model = hb.train({}, matrix, 2, xgb_model=hb.train({}, matrix, 2))
        assert not model.model.schema.categories
        assert_array_equal(model.inplace_predict(make(ids)), wanted)
    matrix.feature_types = None
    assert_array_equal(hb.train({}, matrix, 4).predict(matrix), wanted)


@pytest.mark.parametrize("ids", [GAPPY, np.array([2**60 + 1, 2**63], "u8")])
def test_values_that_were_already_rounded_are_refused(booster, ids):
    with pytest.raises(XGBoostError, match=r"'id' holds floats.* Int64"):
        booster.inplace_predict(pd.DataFrame({"id": ids}))


def test_fractions_cannot_join_them(booster):
    with pytest.raises(XGBoostError, match="'id' has both floats and integers"):
        hb.train({}, hb.DMatrix(pd.DataFrame({"id": pd.Categorical([0.5])}), [1]), 1, xgb_model=booster)
