"""Shapes, names and feature values, through every entry point."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from support.fronts import Everywhere, plane, r2, refused_everywhere, reloaded

import hornbeam as hb

X, Y = plane()
COLUMNS = dict(zip("abc", X.T, strict=True))
FRAME = pd.DataFrame(COLUMNS)


@pytest.fixture(scope="module")
def plain():
    return Everywhere(X, Y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_reordered_columns_are_refused_by_name(frame):
    swapped = frame({name: COLUMNS[name] for name in "cba"})
    fitted = Everywhere(frame(COLUMNS), Y, rounds=2)
    fitted.refuses(swapped, r"feature_names mismatch.*\['c', 'a'\]")
    with pytest.raises(ValueError, match="feature_names mismatch"):
        hb.XGBRegressor().fit(frame(COLUMNS), Y, eval_set=[(swapped, Y)])
    with pytest.raises(ValueError, match="feature_names mismatch"):
        hb.train({}, hb.DMatrix(swapped, Y), xgb_model=fitted.booster)


def test_arrays_and_labels_match_by_position(plain):
    named = Everywhere(FRAME, pd.Series(Y, np.arange(300)[::-1]))
    assert r2(Y, plain.predict(X)) > 0.99
    assert_array_equal(named.predict(X), plain.predict(FRAME))


def test_only_sparse_input_may_be_narrower(plain):
    plain.refuses(X[:, 1:], "expected: 3, got 2")
    plain.refuses(sp.csr_matrix(np.c_[X, X]), "expected: 3, got 6")
    assert_array_equal(plain.predict(sp.csr_matrix(X[:, :2])), plain.predict(X * [1, 1, 0]))


def test_more_labels_than_rows_are_refused():
    refused_everywhere("300.*150", X[:150], Y)


def test_evaluation_labels_of_another_width_are_refused():
    with pytest.raises(ValueError, match="labels call for 2"):
        hb.XGBRegressor().fit(X, Y, eval_set=[(X, np.c_[Y, Y])])


@pytest.mark.parametrize("x", [X[:, :0], FRAME[[]], sp.csr_matrix((300, 0))])
def test_data_without_columns_is_refused(x):
    refused_everywhere("no columns", x, Y)


def test_any_text_names_a_column():
    frame = FRAME.set_axis(["a[0]", "b<1", 7], axis=1)
    fitted = Everywhere(frame, Y)
    assert r2(Y, fitted.predict(frame)) > 0.99
    assert reloaded(fitted.booster).feature_names == ["a[0]", "b<1", "7"]
    assert "a[0]" in reloaded(fitted.booster).get_dump()[0]
    refused_everywhere(r"unique.*\['a'\]", FRAME.set_axis(list("aab"), axis=1), Y)


def test_no_rows_give_no_predictions_and_a_bare_row_is_refused(plain):
    assert plain.predict(X[:0]).shape == plain.predict(sp.csr_matrix(X[:0])).shape == (0,)
    plain.refuses(X[0], r"reshape\(1, -1\)")
    classifier = hb.XGBClassifier(n_estimators=1).fit(X, np.digitize(Y, [-1, 1]))
    assert classifier.predict_proba(X[:0]).shape == (0, 3)


def test_absent_entries_learn_a_direction_and_stored_zeros_are_values():
    stored = sp.csr_matrix(([0.0] * 50 + [1.0] * 50, (np.arange(100), [0] * 100)), shape=(150, 1))
    y = np.repeat([0.0, 1, 5], 50)
    fitted = Everywhere(stored, y)
    assert r2(y, fitted.predict(stored)) > 0.999
    assert_array_equal(fitted.predict([[0], [1], [np.nan]]), fitted.predict(stored)[::50])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_sparse_and_dense_forms_score_alike(form):
    z = X * (np.random.default_rng(1).random(X.shape) < 0.5)
    y = 2 * z[:, 0] + z[:, 1]
    fitted = Everywhere(form(z), y)
    assert_array_equal(fitted.predict(z), fitted.predict(sp.csr_matrix(z)))
    assert r2(y, fitted.predict(z)) > 0.99


def test_sparse_evaluation_rows_without_gaps_follow_a_split_on_presence():
    x = np.c_[X[:, 0], X[:, 1] > 0]
    full = x[:, 1] > 0
    watched = [(sp.csr_matrix(x[full]), Y[full])]
    model = hb.XGBRegressor(n_estimators=5).fit(sp.csr_matrix(x), Y, eval_set=watched, verbose=False)
    rmse = np.sqrt(np.mean((model.predict(x[full]) - Y[full]) ** 2))
    assert model.evals_result()["validation_0"]["rmse"][-1] == pytest.approx(rmse)


def test_a_damaged_sparse_matrix_never_reaches_a_kernel(plain):
    damaged = sp.csr_matrix(X)
    damaged.indices[5] = 10**9
    plain.refuses(damaged, "column index 1000000000")
    refused_everywhere("column index 1000000000", damaged, Y)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("values", [1_700_000_000 + np.arange(60), np.repeat([20240103, 20240104], 30)])
def test_values_that_float32_merges_are_split(values, method):
    x, y = values[:, None], np.repeat([0.0, 1], 30)
    assert r2(y, Everywhere(x, y, tree_method=method).predict(x)) > 0.999


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("extreme", [np.inf, 1e300])
def test_infinity_is_the_extreme_value(plain, extreme, method):
    assert_array_equal(plain.predict([[extreme, -extreme, 0]]), plain.predict([[99, -99, 0]]))
    x, y = np.repeat([-extreme, 0, extreme, np.nan], 20)[:, None], np.repeat([0.0, 1, 2, 7], 20)
    assert r2(y, Everywhere(x, y, tree_method=method).predict(x)) > 0.999


def test_decimals_and_none_are_numbers_and_missing(plain):
    row = pd.DataFrame([{"a": Decimal("1.5"), "b": None, "c": 0.0}])
    assert_array_equal(plain.predict(row), plain.predict([[1.5, np.nan, 0]]))


def test_times_mean_the_same_in_any_unit_or_zone():
    times, y = pd.Series(pd.date_range("2024-01-01", periods=60, freq="s")), np.repeat([0.0, 1], 30)
    fitted = Everywhere(pd.DataFrame({"t": times.dt.as_unit("ns")}), y)
    zoned = pd.DataFrame({"t": times.dt.as_unit("s").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")})
    for frame in (zoned, pl.DataFrame({"t": times.dt.as_unit("ms").to_numpy()})):
        assert r2(y, fitted.predict(frame)) > 0.999


def test_an_empty_column_is_unimportant_and_a_new_nan_goes_with_large_values():
    fitted = Everywhere(X * [1, 1, np.nan], Y)
    assert fitted.estimator.feature_importances_[2] == 0
    assert_array_equal(fitted.predict([[np.nan, 0, 0]]), fitted.predict([[99, 0, 0]]))


@pytest.mark.parametrize("empty", [np.nan, None])
def test_a_column_that_was_empty_takes_text_later(empty):
    fitted = Everywhere(FRAME.assign(c=empty), Y)
    texts = FRAME.assign(c=np.where(X[:, 2] > 0, "up", "down"))
    assert_array_equal(fitted.predict(texts), fitted.predict(FRAME))
    y = Y + 5 * (X[:, 2] > 0)
    further = hb.train({}, hb.DMatrix(texts, y), 20, xgb_model=reloaded(fitted.booster))
    assert r2(y, reloaded(further).inplace_predict(texts)) > 0.99
    numeric = hb.train({}, hb.DMatrix(FRAME, y), 1, xgb_model=fitted.booster)
    with pytest.raises(ValueError, match="'c' holds text"):
        numeric.inplace_predict(texts)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_every_present_value_takes_the_present_side(method):
    fitted = Everywhere(np.repeat([1, np.nan], 30)[:, None], np.repeat([0.0, 1], 30), tree_method=method)
    *present, absent = fitted.predict([[1], [3], [-3], [np.inf], [-np.inf], [np.nan]])
    assert len(set(present)) == 1 and absent - present[0] > 0.99
