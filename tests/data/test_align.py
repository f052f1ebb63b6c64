"""Schemas, and laying new data out by them."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy import nan
from numpy.testing import assert_array_equal
from support import dataset
from support.tables import laid_out

from hornbeam.data.align import align, same_layout
from hornbeam.data.features import read_features
from hornbeam.data.summary import learn_schema
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import ABSENT_IS_ZERO, ZERO_AS_GIVEN, ZERO_IS_MISSING, ColumnCategories, Schema


def extend(schema, features, weight=None):
    return learn_schema(features, weight, schema)


def learn(data, weight=None, **keywords):
    return learn_schema(read_features(data, **keywords), weight)


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def found(data, schema, **keywords):
    return laid_out(data, schema, **keywords)[1][:, 0]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_names_are_checked_for_every_frame(frame):
    schema = learn(frame({"a": [1], "b": [2], "c": [3]}))
    swapped = read_features(frame({"c": [1], "b": [2], "a": [3]}))
    with pytest.raises(XGBoostError, match=r"feature_names mismatch.*\['c', 'a'\].*\['a', 'c'\]"):
        align(swapped, schema)
    with pytest.raises(XGBoostError, match=r"lacks \['b', 'c'\] and has \['z'\]"):
        laid_out(frame({"a": [1], "z": [2]}), schema)
    assert align(swapped, schema, validate=False).n_rows == 1
    assert laid_out([[4, 5, 6]], schema)[1].tolist() == [[4, 5, 6]]


def test_a_column_that_is_still_empty_stays_open_to_any_type():
    empty = np.full((3, 1), np.nan)
    schema = learn(empty)
    assert extend(schema, read_features(empty, feature_types="c")) is schema


def test_only_sparse_input_may_be_narrower():
    schema = learn(np.ones((2, 3)))
    for data in (np.ones((1, 2)), np.ones((1, 4)), sp.csr_array(np.ones((1, 4)))):
        with pytest.raises(XGBoostError, match=f"expected: 3, got {data.shape[1]}"):
            align(read_features(data), schema, validate=False)
    assert_array_equal(laid_out(sp.csr_array(np.ones((1, 2))), schema)[1], [[1, 1, nan]])


def test_unseen_categories():
    schema = learn(column(["b", "a"]))
    assert_array_equal(found(column(["z", "b", None]), schema), [nan, 1, nan])
    only_declared = column(["b", None], pd.CategoricalDtype(["z", "b"]))
    assert_array_equal(found(only_declared, schema, unseen="error"), [1, nan])
    with pytest.raises(XGBoostError, match="'c' holds the category 'z'"):
        found(column(["a", "z"]), schema, unseen="error")


@pytest.mark.parametrize(
    "values",
    [[True, False], [0.5, -2.25], [2**62, 2**62 + 1], list(pd.cut([1, 7], [0, 5, 10])), [b"x", b"y"]],
)
def test_kinds_of_category(values):
    schema = learn(column(values, "category"))
    expected = [sorted(values).index(value) for value in values]
    assert_array_equal(found(column(values[::-1], "category"), schema), expected[::-1])
    for repeats in (1, 200):
        assert_array_equal(found(column(values * repeats), schema), expected * repeats)


def test_a_large_id_is_not_rounded_in_a_small_mixed_frame():
    frame = pd.DataFrame({"id": [2**62, 2**62 + 1], "x": [0.5, 1.5]})
    assert_array_equal(found(frame, learn(frame.astype({"id": "category"}))), [0, 1])


@pytest.mark.parametrize("dtype", [object, float, "category", "str", "Int64", "datetime64[s]"])
def test_a_null_column_fits_any_model_column(dtype):
    for training in (column(["a"]), column([3], "category"), column([1.5])):
        assert_array_equal(found(column([None], dtype), learn(training), unseen="error"), [nan])


def test_a_column_of_none_in_training_accepts_anything_later():
    schema = learn(column([None, None]))
    for values in (["a"], [1.5]):
        assert_array_equal(found(column(values), schema), [nan])
    assert extend(schema, read_features(column(["a"]))).categories[0].values.tolist() == ["a"]
    numeric = extend(schema, read_features(column([1.5])))
    assert (numeric.categories, numeric.types) == ({}, ("float",))


@pytest.mark.parametrize(
    ("training", "new"),
    [(["a"], [1]), ([1.5], ["a"]), (pd.Categorical([1]), ["1"]), (["1"], pd.Categorical([1]))],
)
def test_text_and_numbers_do_not_match(training, new):
    with pytest.raises(XGBoostError, match="Column 'c' holds"):
        found(column(new), learn(column(training)))


def test_bare_numbers_for_named_categories():
    frame = column([1, 2, 3, 4], "category")
    schema = learn(frame)
    with pytest.raises(XGBoostError, match=r"'c' holds bare numbers.*feature_types"):
        found(frame.to_numpy(), schema)
    assert_array_equal(found([[0], [3], [-1], [nan]], schema, feature_types=["c"]), [0, 3, nan, nan])
    assert_array_equal(found(np.array([[3]], "u1"), schema, feature_types=["c"]), [3])
    with pytest.raises(XGBoostError, match="not a code"):
        found(frame.to_numpy(), schema, feature_types=["c"])
    assert_array_equal(found(column([4, 1, 9], "int32"), schema), [3, 0, nan])
    assert_array_equal(found([[1], [0]], learn(column([0, 1], "category"))), [1, 0])


@pytest.mark.parametrize("top", [40, 16_000_000])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_codes_match_a_dictionary(top, dtype):
    rng = np.random.default_rng(0)
    codes = np.unique(rng.integers(0, top, 20))
    schema = learn(codes[:, None].astype(dtype), feature_types=["c"])
    assert schema.categories[0].coded
    odd = [nan, 0.5, np.inf, -np.inf, 1e30] if dtype != "i8" else []
    new = rng.choice(np.array([*codes, *(codes + 1), -1, *odd], dtype), 500)
    position = {code: at for at, code in enumerate(codes.tolist())}
    for part in (new, new[:9]):
        assert_array_equal(found(part[:, None], schema), [position.get(code, nan) for code in part.tolist()])


@pytest.mark.parametrize("code", [-1, 0.5, 2**24, np.inf])
def test_bad_codes_are_refused_in_training(code):
    with pytest.raises(XGBoostError, match="Column 0 has type 'c'"):
        learn([[code], [1]], feature_types=["c"])


def test_open_ended_codes():
    schema = Schema(1, categories={0: ColumnCategories(np.array([1, 5]), coded=True, open_ended=True)})
    assert_array_equal(found([[5.7], [3], [-2], [nan], [9]], schema, missing=9), [1, 2, 2, nan, nan])
    assert_array_equal(found(column(["a", "b", None], "category"), schema), [2, 0, nan])


def test_missing_is_remembered_and_applies_to_categories():
    schema = learn([[-1], [3], [0]], feature_types="c", missing=-1)
    assert schema.categories[0].values.tolist() == [0, 3]
    assert align(read_features([[3]]), schema).missing == -1
    assert align(read_features([[3]], missing=3), schema).missing == 3
    assert_array_equal(found([[3], [0]], schema, missing=3, unseen="error"), [nan, 0])
    assert_array_equal(laid_out(column([-9, 4], "category"), missing=-9)[1], [[nan], [0]])


def test_a_call_does_not_touch_the_whole_vocabulary():
    frame = column([f"w{i}" for i in range(50_000)], "category")
    schema = learn(frame)
    for row in (frame[5:6], pa.table(frame)[5:6], pl.from_pandas(frame)[5:6]):
        expected = found(row, schema)
        tracemalloc.start()
        assert_array_equal(found(row, schema), expected)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 30_000


def test_zero_rules():
    dense = np.array([[1, 0, nan, -9], [2, 3, 0, 1]])
    full, given = ABSENT_IS_ZERO, ZERO_AS_GIVEN
    for data in (dense, pd.DataFrame(dense).astype({1: int, 3: "f4"})):
        assert learn(data, missing=-9).zero_rules.tolist() == [full, full, given, given]
    assert learn(dense, missing=0).zero_rules is None
    sparse = sp.csr_array(([1, 2, 0, nan, 5, 6], [0, 1, 2, 3, 0, 3], [0, 4, 6]), shape=(2, 5))
    assert learn(sparse).zero_rules.tolist() == [full, ZERO_IS_MISSING, given, given, ZERO_IS_MISSING]
    assert learn(column(["a"])).zero_rules is None


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, sp.csr_array])
def test_zero_weight_equals_dropping_the_row(seed, wrap):
    rng = np.random.default_rng(seed)
    x = rng.choice([0, 1, 2, 7, nan], (6, 8), p=[0.15, 0.3, 0.3, 0.15, 0.1])
    weight = np.array([1, 0, 2, 0, 0, 1.0])
    types = ["c", "q"] * 4
    weighted, dropped = (
        learn(wrap(x), weight, feature_types=types),
        learn(wrap(x[weight > 0]), feature_types=types),
    )
    assert same_layout(weighted, dropped)
    assert learn(column(list("abcdef")), weight).categories[0].values.tolist() == ["a", "c", "f"]


@pytest.mark.parametrize("seed", range(10))
def test_sparse_and_dense_codes_agree(seed):
    x = np.random.default_rng(seed).choice([0.0, 2, 5], (12, 4))
    x[:, 3] = 0
    for training in (x, sp.csr_array(x)):
        schema = learn(training, feature_types="c")
        for sparse in (sp.csr_array(x), sp.csr_array(x[:, :3])):
            assert_array_equal(laid_out(sparse, schema)[1], laid_out(x, schema)[1])


def test_extending_appends_levels():
    schema = learn(column(["m", "x"]))
    assert extend(schema, read_features(column(["x", "a"])), np.array([1.0, 0.0])) is schema
    extended = extend(schema, read_features(column(["z", "x", "a"])))
    assert extended.categories[0].values.tolist() == ["m", "x", "a", "z"]
    assert not same_layout(schema, extended)
    numbers = extend(learn(column([5, 7], "category")), read_features(column([0.5, 7], "category")))
    assert_array_equal(found(column([0.5, 5, 7, 6] * 30), numbers), [2, 0, 1, nan] * 30)
    codes = extend(learn([[5]], feature_types="c"), read_features([[2.0]]))
    assert codes.categories[0].coded and codes.categories[0].values.tolist() == [5, 2]


def test_a_stored_zero_ends_zero_is_missing():
    schema = learn(sp.csr_array([[1.0, 1], [0, 1]]))
    assert extend(schema, read_features(np.zeros((1, 2)))) is schema
    stored = sp.csr_array(([0.0], [0], [0, 1]), shape=(1, 2))
    assert extend(schema, read_features(stored)).zero_rules.tolist() == [ZERO_AS_GIVEN, ABSENT_IS_ZERO]


def test_same_layout():
    schema = Schema(2)
    assert same_layout(schema, replace(schema, types=("q", "int"), zero_rules=np.zeros(2, np.uint8)))
    changes = {"n_features": 3, "missing": 0.0, "zero_rules": np.ones(2, np.uint8), "names": ("a", "b")}
    for name, value in (changes | {"categories": {0: ColumnCategories(np.arange(2))}}).items():
        assert not same_layout(schema, replace(schema, **{name: value}))


def test_ames_is_alike_in_every_frame_and_row_by_row():
    frame, _ = dataset("ames")
    schema, values = laid_out(frame)
    text = frame.select_dtypes(exclude="number").columns
    assert len(schema.categories) == len(text) == 43
    recast = [frame.astype(dict.fromkeys(text, dtype)) for dtype in (object, "category")]
    for data in (frame, *recast, pl.from_pandas(frame), pa.table(frame)):
        assert same_layout(learn(data), schema)
        for rows in (slice(None), slice(3, 4), slice(10, 20)):
            assert_array_equal(laid_out(data[rows], schema)[1], values[rows])
