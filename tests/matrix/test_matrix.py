"""DMatrix: its fields, slices and files."""

import mmap
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy import nan
from numpy.testing import assert_array_equal
from support import oracle
from support.tables import laid_out

from hornbeam.data.align import same_layout
from hornbeam.data.features import read_features
from hornbeam.data.info import read_numbers
from hornbeam.errors import XGBoostError
from hornbeam.matrix import quantile
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.matrix.quantile import QuantileDMatrix

X = np.array([[1, 0], [nan, 2], [3, -9], [4, 5.5]])
FRAME = pd.DataFrame({"a": X[:, 0], "b": ["y", None, "x", "y"], "c": pd.Categorical([3, 1, None, 3])})
CONTAINERS = [X, np.asfortranarray(X), X[::-1], sp.csr_array(X), FRAME]


def assert_same_features(a, b):
    (schema_a, cells_a), (schema_b, cells_b) = laid_out(a), laid_out(b)
    assert same_layout(schema_a, schema_b) and schema_a.types == schema_b.types
    assert_array_equal(cells_a, cells_b)


@pytest.mark.parametrize("data", [X, sp.csr_matrix(X), pd.DataFrame(X), FRAME.astype({"b": "category"})])
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"label": [[1], [2], [3], [4.1]], "weight": [1, 0, 2, 1], "missing": -9},
        {"label": np.eye(4)[:, :2], "base_margin": np.arange(4), "feature_names": None},
        {"qid": [2, 2, 5, 9], "weight": [1, 2, 3], "label_lower_bound": [1, 2, 3, np.inf]},
    ],
)
def test_getters_agree_with_xgboost(data, fields):
    ours, theirs = DMatrix(data, **fields), oracle().DMatrix(data, **fields)
    for getter in ("get_label", "get_weight", "get_base_margin", "get_group"):
        assert_array_equal(getattr(ours, getter)(), getattr(theirs, getter)(), strict=True)
    for field in ("label", "label_lower_bound", "feature_weights"):
        assert_array_equal(ours.get_float_info(field), theirs.get_float_info(field), strict=True)
    for count in ("num_row", "num_col", "num_nonmissing"):
        assert getattr(ours, count)() == getattr(theirs, count)()
    assert (ours.feature_names, ours.feature_types) == (theirs.feature_names, theirs.feature_types)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(ours.get_data(), part), getattr(theirs.get_data(), part))


def test_codes_and_categories_come_back():
    assert DMatrix([[7.0], [2.0]], feature_types="c").get_data().data.tolist() == [7, 2]
    categories = DMatrix(FRAME).get_categories(export_to_arrow=True)
    listed = [(name, values and values.to_pylist()) for name, values in categories.to_arrow()]
    assert listed == [("a", None), ("b", ["x", "y"]), ("c", [1, 3])]
    assert DMatrix(FRAME, feature_types=categories).feature_types == ["float", "c", "c"]


@pytest.mark.parametrize(
    "wrap", [list, np.array, pd.Series, pd.Categorical, pd.DataFrame, pl.Series, pa.array]
)
def test_numbers_from_any_container(wrap):
    values = read_numbers(wrap([1.7e9 + 1, None, 3]), "label")
    assert_array_equal(values, np.array([[1.7e9 + 1], [nan], [3]]), strict=True)


def test_labels_that_float32_would_merge_stay_float64():
    assert DMatrix(X, 1.7e9 + np.arange(4)).get_label().tolist() == [1.7e9 + i for i in range(4)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label": np.ones(8)}, "8 rows.*has 4"),
        ({"label": [1, 2, nan, nan]}, "label holds NaN at row 2"),
        ({"label": [1, 1e39, 1, 1]}, "row 1.*float32"),
        ({"label": list("abab")}, "label holds text"),
        ({"weight": [1, 1, 1, -1]}, "weight holds -1.0 at row 3"),
        ({"weight": [1] * 5}, "5 values.*4 rows"),
        ({"weight": [1, 1], "group": [4]}, "2 values.*4 rows in 1 groups"),
        ({"weight": np.ones((4, 2))}, "1-D"),
        ({"base_margin": [0, np.inf, 0, 0]}, "row 1"),
        ({"group": [1, 2]}, "add up to 3"),
        ({"group": [5, -1]}, "position 1"),
        ({"qid": [1, 2, 1, 3]}, "row 2.*sorted"),
        ({"qid": [1, 1, 1, 1], "group": [4]}, "not both"),
        ({"label_upper_bound": [1, nan, 1, 1]}, "row 1"),
        ({"feature_weights": [1]}, "2 columns"),
        ({"feature_types": ["q"]}, "2 columns"),
    ],
)
def test_a_failing_setter_names_the_fault_and_changes_nothing(fields, message):
    matrix = DMatrix(X, np.arange(4))
    matrix.cache.schema = 1
    info = matrix.info
    with pytest.raises(XGBoostError, match=message):
        matrix.set_info(feature_names=["p", "q"], **fields)
    assert matrix.info is info and matrix.feature_names is None and matrix.cache.schema


def test_the_cache_follows_what_binning_reads():
    matrix = DMatrix(X)
    changes = {
        "label": [1] * 4,
        "base_margin": [1] * 4,
        "weight": [1] * 4,
        "group": [4],
        "feature_types": "q",
    }
    for name, value in changes.items():
        matrix.cache.schema = 1
        matrix.set_info(**{name: value})
        assert bool(matrix.cache.schema) == (name in ("label", "base_margin"))
    matrix.set_weight([])
    assert matrix.info.weight is None


def test_what_is_trainable():
    for matrix, message in [
        (DMatrix(X[:0], []), "no rows"),
        (DMatrix(X), "no labels"),
        (DMatrix(X, np.ones(4), weight=np.zeros(4)), "weight is zero"),
    ]:
        with pytest.raises(XGBoostError, match=message):
            matrix.info.check_trainable(matrix.num_row())


def test_only_a_borrowing_matrix_shares_the_callers_data():
    x, y = X.copy(), np.arange(4.0)
    frame, sparse = FRAME.copy(), sp.csr_array(X)
    owners, borrower = [DMatrix(data, y) for data in (x, frame, sparse)], DMatrix.borrowing(x, y)
    x[:] = y[:] = sparse.data[:] = 0
    frame.iloc[0] = [8.0, "x", 1]
    for owner, original in zip(owners, (X, FRAME, sp.csr_array(X)), strict=True):
        assert_same_features(owner.features, original)
    assert borrower.features.values is x and borrower.get_label().tolist() == [0, 1, 2, 3]


def test_groups_and_slices():
    matrix = DMatrix(X, np.arange(4), qid=np.array([0, 0, 1, 2]) + 2**60, weight=[5, 6, 7])
    assert matrix.info.row_weight().tolist() == [5, 5, 6, 7]
    with pytest.raises(XGBoostError, match="allow_groups"):
        matrix.slice([0])
    part = matrix.slice([3, 0, 1], allow_groups=True)
    assert (part.get_group().tolist(), part.get_weight().tolist()) == ([1, 2], [7, 5])
    assert_same_features(part.features, X[[3, 0, 1]])
    scattered = matrix.slice([0, 3, 1], allow_groups=True)
    assert (scattered.get_group().tolist(), scattered.get_weight().tolist()) == ([], [5, 7, 5])
    matrix.set_weight([5, 5, 6, 7])
    assert matrix.info.group_weight().tolist() == [5, 6, 7]


@pytest.mark.parametrize("data", CONTAINERS)
def test_files_and_pickles_keep_everything(data, tmp_path):
    matrix = DMatrix(data, np.eye(4), group=[1, 3], weight=[1, 2], missing=-9, base_margin=np.arange(8))
    matrix.cache.schema = 1
    matrix.save_binary(tmp_path / "train.buffer")
    assert [path.name for path in tmp_path.iterdir()] == ["train.buffer"]
    for other in (DMatrix(tmp_path / "train.buffer"), pickle.loads(pickle.dumps(matrix))):
        assert_same_features(other.features, matrix.features)
        np.testing.assert_equal(other.info.arrays(), matrix.info.arrays())
        assert other.cache.schema is None


def test_a_damaged_file_is_refused_or_read_whole(tmp_path):
    path = tmp_path / "train.buffer"
    DMatrix(FRAME, np.arange(4)).save_binary(path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            loaded = DMatrix(path)
        except XGBoostError:
            continue
        assert_same_features(loaded.features, FRAME)
        assert loaded.get_label().tolist() == [0, 1, 2, 3]


def test_text_files(tmp_path):
    svm, csv = tmp_path / "a.txt", tmp_path / "a.csv"
    svm.write_text("1 qid:1 1:2.5 3:0\n0 qid:2 2:1\n")
    matrix = DMatrix(f"{svm}?format=libsvm")
    assert_array_equal(laid_out(matrix.features)[1], [[nan, 2.5, nan, 0], [nan, nan, 1, nan]])
    assert (matrix.get_label().tolist(), matrix.get_group().tolist()) == ([1, 0], [1, 1])
    assert DMatrix(f"{svm}?format=libsvm&indexing_mode=1").num_col() == 3
    csv.write_bytes(b"\xef\xbb\xbf1,2,\r\n0,4,5\r\n")
    matrix = DMatrix(f"{csv}?format=csv&label_column=0")
    assert_array_equal(laid_out(matrix.features)[1], [[2, nan], [4, 5]])
    assert matrix.get_label().tolist() == [1, 0]
    for path, message in [
        (str(svm), "format=libsvm"),
        (f"{svm}?format=csv", "Cannot read"),
        (f"{csv}?format=csv&label=0", "'label'"),
        (f"{csv}x?format=csv", "no file"),
    ]:
        with pytest.raises(XGBoostError, match=message):
            DMatrix(path)


@pytest.mark.parametrize("data", CONTAINERS)
def test_a_large_snapshot_is_mapped_from_a_file(data, monkeypatch):
    monkeypatch.setattr(quantile, "SPILL_BYTES", 0)
    monkeypatch.setattr(quantile, "_WRITE_BYTES", 16)
    spilled, arrays = quantile.spilled_copy(read_features(data)), []
    spilled.map_arrays(arrays.append)
    assert all(isinstance(array.base, mmap.mmap) and array.flags.aligned for array in arrays)
    assert_same_features(spilled, data)


def test_a_snapshot_stays_in_memory_without_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(quantile, "SPILL_BYTES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    copy = quantile.spilled_copy(read_features(X))
    assert copy.values.flags.owndata and copy.values is not X
    assert_same_features(copy, X)


def test_quantile_matrix_arguments():
    train = QuantileDMatrix.borrowing(X, max_bin=16)
    valid = QuantileDMatrix.borrowing(X, ref=train)
    assert (train.max_bin, valid.max_bin, valid.ref) == (16, None, train)
    with pytest.raises(XGBoostError, match="max_bin"):
        QuantileDMatrix(X, max_bin=1)
    with pytest.raises(TypeError, match="DataIter"):
        QuantileDMatrix(iter([X]))
