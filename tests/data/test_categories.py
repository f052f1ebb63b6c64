"""Categories are matched by value, and bare codes have one meaning or are refused."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import oracle
from support.fronts import Everywhere, r2, reloaded

import hornbeam as hb

CODES = np.arange(120) % 4
Y = np.array([3.0, 0, 2, 1])[CODES]
NAMES = np.array(["a", "b", "é", "東"])


def frame(values, categories=None):
    return pd.DataFrame({"c": pd.Categorical(values, categories)})


def test_text_is_matched_by_value_in_any_container_and_order():
    values = NAMES[CODES].tolist()
    fitted = Everywhere(pd.DataFrame({"c": values}), Y)
    expected = fitted.predict(frame(values))
    assert r2(Y, expected) > 0.999
    for data in (
        frame(values, ["unused", *NAMES[::-1]]),
        pl.DataFrame({"c": values}),
        pl.DataFrame({"c": values}, {"c": pl.Categorical}),
        pa.table({"c": pa.array(values).dictionary_encode()}),
    ):
        assert_array_equal(fitted.predict(data), expected)
        assert_array_equal(Everywhere(data, Y).predict(frame(values[2:4])), expected[2:4])
    further = [
        hb.train({}, hb.DMatrix(frame(values, order), -Y), 2, xgb_model=reloaded(fitted.booster))
        for order in (NAMES, NAMES[::-1])
    ]
    assert_array_equal(*(booster.inplace_predict(frame(values)) for booster in further))


def test_an_unseen_category_is_missing_or_refused_on_request():
    training = frame(NAMES[CODES])
    fitted = Everywhere(training, Y)
    assert_array_equal(fitted.predict(frame(["z"])), fitted.predict(frame([None])))
    strict = Everywhere(training, Y, unseen_categories="error")
    strict.refuses(frame(["a", "z"]), "'c' holds the category 'z'")
    assert_array_equal(strict.predict(frame(["a"], ["z", "a"])), fitted.predict(frame(["a"])))


def test_bare_numbers_are_refused_unless_declared_codes():
    training = frame(CODES + 1)
    fitted = Everywhere(training, Y)
    fitted.refuses(training.to_numpy(), "bare numbers")
    declared = hb.DMatrix(CODES[:, None], feature_types=["c"])
    assert_array_equal(fitted.booster.predict(declared), fitted.predict(training))
    coded = Everywhere(CODES[:, None], Y, reading={"feature_types": ["c"]})
    assert_array_equal(coded.predict(CODES[:, None]), fitted.predict(training))


@pytest.mark.parametrize(
    "training",
    [
        frame(NAMES[CODES], NAMES[::-1]),
        frame(NAMES[CODES], ["a", "unused", *NAMES[1:]]),
        frame(CODES, [3, 2, 1, 0]),
        pl.DataFrame({"c": NAMES[CODES]}, {"c": pl.Enum(NAMES[::-1].tolist())}),
        pa.table({"c": pa.array(NAMES[3 - CODES]).dictionary_encode()}),
    ],
)
def test_codes_are_refused_where_the_training_dtype_numbered_them_otherwise(training):
    fitted, positions = Everywhere(training, Y), np.arange(4)[:, None]
    fitted.refuses(positions, "differently from the training data")
    for booster in (fitted.booster, reloaded(fitted.booster), fitted.models["cv"]):
        with pytest.raises(ValueError, match="differently from the training data"):
            booster.inplace_predict(positions, feature_types=["c"])
        categories = booster.get_categories()
        assert_array_equal(
            booster.predict(hb.DMatrix(positions[::-1], feature_types=categories)),
            booster.inplace_predict(frame(categories.values[0][::-1])),
        )


def test_codes_are_refused_once_later_training_has_added_categories():
    first = hb.train({}, hb.DMatrix(frame(NAMES[CODES | 1]), Y), 1)
    further = hb.train({}, hb.DMatrix(frame(NAMES[CODES]), Y), 1, xgb_model=first)
    with pytest.raises(ValueError, match="differently from the training data"):
        further.inplace_predict(CODES[:, None], feature_types=["c"])


def test_an_imported_model_takes_bare_codes_as_xgboost_does():
    xgboost = oracle()
    theirs = xgboost.train({"nthread": 1}, xgboost.DMatrix(frame(NAMES[CODES], NAMES[::-1]), Y, nthread=1), 3)
    ours, codes = hb.Booster(model_file=theirs.save_raw()), np.array([[0], [1], [2], [3], [np.nan]])
    for booster in (ours, reloaded(ours)):
        assert_allclose(booster.inplace_predict(codes), theirs.inplace_predict(codes), rtol=1e-6)


@pytest.mark.parametrize("values", [CODES % 3 == 0, CODES / 2, pd.cut(CODES, 4), CODES * 10**12])
def test_any_kind_of_value_is_a_category(values):
    fitted = Everywhere(frame(values), Y)
    assert r2(Y, fitted.predict(frame(values))) > (0.999 if len(set(values)) == 4 else 0.15)
    assert np.isfinite(fitted.predict(frame([None]))).all()


def test_integer_categories_match_at_any_width():
    fitted = Everywhere(frame(CODES * 7), Y)
    assert_array_equal(fitted.predict(frame((CODES * 7).astype("i4"))), fitted.predict(frame(CODES * 7)))


@pytest.mark.parametrize(("first", "later"), [("f4", "f8"), ("f8", "f4")])
def test_fractions_match_their_rounding_to_float32(first, later):
    fractions = (CODES + 1) / 10
    fitted = Everywhere(frame(fractions.astype(first)), Y)
    for rows in (1, 120):
        expected = fitted.predict(frame(fractions[:rows].astype(first)))
        assert_array_equal(fitted.predict(frame(fractions[:rows].astype(later))), expected)
    assert_array_equal(fitted.predict(frame([0.100001])), fitted.predict(frame([None])))


def test_memory_follows_the_codes_present_and_not_the_largest():
    x, y = (CODES[:40, None] % 2) * 16_000_000, CODES[:40] % 2

    def fit():
        return hb.train({}, hb.DMatrix(x, y, feature_types=["c"]), 20)

    assert r2(y, reloaded(fit()).inplace_predict(x)) > 0.999
    tracemalloc.start()
    try:
        hb.Booster(model_file=fit().save_raw()).inplace_predict(x)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()
