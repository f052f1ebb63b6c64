"""The same values give the same schema and table, whichever container carries them."""

import datetime as dt
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from support.tables import cells, laid_out

from hornbeam.data.align import align, same_layout
from hornbeam.data.features import read_features
from hornbeam.data.summary import learn_schema
from hornbeam.data.table import READABLE
from hornbeam.errors import XGBoostError

SIZES = [1, 7, 300]  # each side of the few-row paths


def assert_all_alike(containers, expected):
    first, _ = laid_out(next(iter(containers.values())))
    for name, data in containers.items():
        schema, values = laid_out(data)
        np.testing.assert_array_equal(values, expected, err_msg=name)
        assert same_layout(schema, first), name
        assert [v.values.dtype for v in schema.categories.values()] == [
            v.values.dtype for v in first.categories.values()
        ]


def frames(name="a", **columns):
    """One-column frames, each of its column's own library."""
    makers = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    return {key: makers[type(c).__module__.split(".")[0]]({name: c}) for key, c in columns.items()}


def with_nones(rng, values, share=0.2):
    return [None if row and rng.random() < share else value for row, value in enumerate(values)]


@pytest.mark.parametrize("n", SIZES)
def test_numpy_layouts_and_dtypes(n):
    x = np.random.default_rng(n).integers(0, 100, (n, 4)).astype(float)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float64, offset=1).reshape(x.shape)
    dtypes = ["f2", "f4", ">f4", ">f8", "g", "i1", "u1", ">i2", "u2", "i4", "u4", "i8", ">u8", object]
    containers = {str(dtype): x.astype(dtype) for dtype in dtypes} | {
        "fortran": np.asfortranarray(x),
        "strided": np.repeat(x, 2, axis=1)[:, ::2],
        "reversed": x[::-1].copy()[::-1],
        "unaligned": unaligned,
        "list": x.tolist(),
        "masked": np.ma.array(x),
    }
    assert_all_alike(containers, x)
    for data in containers.values():
        values = align(read_features(data), learn_schema(read_features(x))).values
        for part in values if isinstance(values, list) else [values]:
            assert part.dtype in READABLE and part.flags.aligned


def test_extreme_integers_and_float64_keep_their_values():
    for x in (
        np.array([[-128, 5]], "i1"),
        np.array([[2**64 - 1, 1]], "u8"),
        np.array([[1.7e9 + 0.25, 1e300]]),
    ):
        np.testing.assert_array_equal(laid_out(x)[1], x.astype(float))
    assert laid_out([[10**400, 1]])[1].tolist() == [[np.inf, 1]]


def test_a_mask_or_none_is_missing():
    expected = [[1, np.nan], [np.nan, 2**30 + 1]]
    masked = np.ma.array([[1, 7], [7, 2**30 + 1]], mask=np.isnan(expected), dtype=np.int32)
    objects = {"objects": masked.astype(object), "list": [[1, None], [pd.NA, 2**30 + 1]]}
    assert_all_alike({"masked": masked, **objects}, expected)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("share", [0, 0.3])
def test_numeric_columns(n, share):
    rng = np.random.default_rng(n)
    ints = with_nones(rng, rng.integers(-99, 99, n).tolist(), share)
    expected = np.array(ints, float)[:, None]
    pandas = ["float32", "Int8", "Int64", "Float32", "int16[pyarrow]", "double[pyarrow]", object]
    columns = {str(dtype): pd.Series(ints, dtype=dtype) for dtype in pandas}
    columns |= {f"polars {t}": pl.Series(ints, dtype=t) for t in (pl.Int8, pl.Int32, pl.Int128, pl.Float64)}
    columns |= {"arrow": pa.chunked_array([ints[:3], ints[3:]], pa.int64())}
    columns |= {"sparse": pd.Series(pd.arrays.SparseArray(expected[:, 0], fill_value=0))}
    assert_all_alike(frames(**columns) | {"series": pd.Series(ints, name="a")}, expected)

    flags = [None if value is None else value > 0 for value in ints]
    columns = {str(dtype): pd.Series(flags, dtype=dtype) for dtype in ("boolean", "bool[pyarrow]", object)}
    containers = frames(**columns, polars=pl.Series(flags), arrow=pa.array(flags))
    assert_all_alike(containers, np.array(flags, float)[:, None])
    assert {read_features(data).types for data in containers.values()} == {("i",)}

    money = [None if value is None else Decimal(value * 12347) / 1000 for value in ints]
    containers = frames(pandas=pd.Series(money), polars=pl.Series(money), arrow=pa.array(money))
    assert_all_alike(containers, np.array(money, float)[:, None])


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("seed", range(3))
def test_text_columns(n, seed):
    rng = np.random.default_rng(seed)
    vocabulary = ["b", "", "é", "A", "a\0b", "10", "nan", "日本"]
    words = with_nones(rng, [vocabulary[i] for i in rng.integers(0, 8, n)], 0.2 * seed)
    categories = sorted(set(words) - {None})
    declared = [*map(str, range(100, 150)), *vocabulary[::-1]]
    dtypes = ["str", "string[python]", "string[pyarrow]", object, pd.ArrowDtype(pa.string_view())]
    columns = {str(i): pd.Series(words, dtype=dtype) for i, dtype in enumerate(dtypes)}
    codes = [-1 if word is None else declared.index(word) for word in words]
    columns["declared"] = pd.Series(pd.Categorical.from_codes(codes, declared, ordered=True))
    columns |= {f"polars {i}": pl.Series(words, dtype=t) for i, t in enumerate((pl.String, pl.Categorical))}
    columns["enum"] = pl.Series(words, dtype=pl.Enum(declared))
    halves = [pa.array(part, pa.string()) for part in (words[:4], words[4:])]
    columns["chunks"] = pa.chunked_array(halves)
    columns["dictionaries"] = pa.chunked_array([part.dictionary_encode() for part in halves])
    columns["null in dictionary"] = pa.array(words).dictionary_encode(null_encoding="encode")
    containers = frames(**columns)
    containers["lazy"] = containers["enum"].lazy()
    assert_all_alike(containers, [[np.nan if word is None else categories.index(word)] for word in words])
    assert laid_out([[word, 1.5] for word in words])[0].categories[0].values.tolist() == categories


@pytest.mark.parametrize("n", SIZES)
def test_integer_categories(n):
    rng = np.random.default_rng(n)
    ids = with_nones(rng, rng.choice([-5, 0, 3, 10**9], n).tolist())
    categories = sorted(set(ids) - {None})
    columns = {t: pd.Series(ids, dtype=t).astype("category") for t in ("float64", "Int32", "Int64", "object")}
    columns["arrow"] = pa.array(ids).dictionary_encode()
    assert_all_alike(frames(**columns), [[np.nan if i is None else categories.index(i)] for i in ids])


@pytest.mark.parametrize("n", SIZES)
def test_times_are_seconds_in_any_unit_or_zone(n):
    rng = np.random.default_rng(n)
    millis = with_nones(rng, rng.integers(-(2 * 10**12), 2 * 10**12, n).tolist())
    spans = [None if m is None else dt.timedelta(milliseconds=m) for m in millis]
    times = [None if span is None else dt.datetime(1970, 1, 1) + span for span in spans]
    expected = [[np.nan if m is None else m // 1000 + m % 1000 / 1000] for m in millis]
    zoned = pd.Series(times).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    columns = {
        "objects": pd.Series(times, dtype=object),
        "zoned": zoned,
        "zoned objects": zoned.astype(object),
    }
    columns |= {"period": pd.Series(times).dt.to_period("ms"), "spans": pd.Series(spans, dtype=object)}
    columns |= {"polars zoned": pl.from_pandas(zoned), "arrow zoned": pa.array(zoned)}
    columns["arrow period"] = pa.array(columns["period"])
    for unit in ("ms", "us", "ns"):
        columns[unit] = pd.Series(times, dtype=f"datetime64[{unit}]")
        columns[f"span {unit}"] = pd.Series(spans, dtype=f"timedelta64[{unit}]")
        columns[f"polars {unit}"] = pl.Series(times, dtype=pl.Datetime(unit))
        columns[f"polars span {unit}"] = pl.Series(spans, dtype=pl.Duration(unit))
        columns[f"arrow {unit}"] = pa.array(times, pa.timestamp(unit))
    durations = {name: columns.pop(name) for name in list(columns) if "span" in name}
    assert_all_alike(frames(**durations), expected)
    assert_all_alike(frames(**columns), expected)


def test_dates():
    days = [dt.date(2024, 1, 3), None]
    columns = {"pandas": pd.Series(days), "polars": pl.Series(days), "arrow": pa.array(days)}
    assert_all_alike(frames(**columns), [[1704240000], [np.nan]])
    assert laid_out(np.array([["2024-01-03"]], "M8[D]"))[1] == 1704240000


@pytest.mark.parametrize("n", SIZES)
def test_mixed_frames_keep_their_column_order(n):
    rng = np.random.default_rng(n)
    x = rng.integers(0, 2, (n, 8))
    dtypes = dict(enumerate(["f8", "i8", "f8", "?", "i8", "f4", "i1", "f8"]))
    frame = pd.DataFrame(x).astype(dtypes)
    order = rng.permutation(8)
    for data in (frame[order], frame.copy()[order], pl.from_pandas(frame[order].rename(columns=str))):
        schema, values = laid_out(data)
        np.testing.assert_array_equal(values, x[:, order])
        assert schema.names == tuple(map(str, order))
        assert schema.types == tuple({"f": "float", "i": "int", "?": "i"}[dtypes[i][0]] for i in order)
    np.testing.assert_array_equal(laid_out(pd.DataFrame(x).iloc[:, ::-1])[1], x[:, ::-1])


def test_other_frame_sources():
    import duckdb

    frame = pd.DataFrame({"a": [1.5, 2.5], "b": ["y", "x"]}, index=[7, 3])
    containers = {
        "pandas": frame,
        "table with an index": pa.table(frame),
        "batch": pa.record_batch(frame.reset_index(drop=True)),
        "duckdb": duckdb.sql("select * from (values (1.5, 'y'), (2.5, 'x')) t(a, b)"),
        "records": frame.to_records(index=False),
    }
    assert_all_alike(containers, [[1.5, 1], [2.5, 0]])
    for name in ("pandas", "batch"):
        assert laid_out(containers[name][:0], laid_out(frame)[0])[1].shape == (0, 2)


@pytest.mark.parametrize(
    "kind", [sp.csr_matrix, sp.csc_array, sp.coo_array, sp.lil_array, sp.dok_array, sp.dia_array]
)
def test_sparse_formats(kind):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 9, (20, 6)) * (rng.random((20, 6)) < 0.4)
    containers = {
        "csr": sp.csr_array(x.astype("f4")),
        "other": kind(x),
        "bsr": sp.bsr_array(x, blocksize=(1, 1)),
    }
    assert_all_alike(containers, np.where(x, x, np.nan))


def test_sparse_duplicates_are_summed_in_a_copy():
    matrix = sp.csr_matrix(([1.0, 2.0, 4.0, 0.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    matrix.has_canonical_format = True  # stale
    np.testing.assert_array_equal(laid_out(matrix)[1], [[2, np.nan, 5], [np.nan, 0, np.nan]])
    assert matrix.indices.tolist() == [2, 0, 2, 1] and matrix.data.tolist() == [1, 2, 4, 0]


@pytest.mark.parametrize(
    ("kind", "part", "value"),
    [
        ("csr", "indices", 9),
        ("csr", "indices", -1),
        ("csc", "indices", 3),
        ("csr", "indptr", 99),
        ("coo", "row", 5),
    ],
)
def test_damaged_sparse_indices_are_refused(kind, part, value):
    matrix = sp.csr_matrix(np.ones((3, 4))).asformat(kind)
    getattr(matrix, part)[1] = value
    with pytest.raises(XGBoostError, match="damaged"):
        read_features(matrix)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"price": [1.0, 2.0, "n/a"]}), "'price' mixes text.*row 2 holds 'n/a'"),
        (pd.DataFrame({"when": [dt.date(2020, 1, 1), 3]}), "'when' mixes dates"),
        (pd.DataFrame({"tags": [[1], [2]]}), "'tags' holds a list"),
        (pd.DataFrame({"tags": ["a", [2]]}), "'tags' holds a list in row 1"),
        (pl.DataFrame({"tags": [[1], [2]]}), "'tags' has type List"),
        (pa.table({"tags": [[1], [2]]}), "'tags' has type list"),
        (pd.DataFrame({"z": [1j]}), "'z' holds complex"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "unique.*'a'"),
        (np.ones(3), r"reshape\(1, -1\)"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        ([[1, 2], [3]], "same length"),
    ],
)
def test_bad_input_is_refused_by_name(data, message):
    with pytest.raises(XGBoostError, match=message):
        read_features(data)


def test_names_and_types():
    frame = pd.DataFrame([[1.0, "x"]], columns=pd.MultiIndex.from_tuples([("a[0]", 1), ("b<1", 2)]))
    assert read_features(frame).names == ("a[0] 1", "b<1 2")
    for keywords, message in [
        ({"feature_names": ["a"]}, "1 entries.*2 columns"),
        ({"feature_types": ["q", "text"]}, "'text'"),
        ({"feature_types": "q"}, "'b<1 2' holds text"),
        ({"enable_categorical": False}, "'b<1 2'.*enable_categorical"),
        ({"missing": "NA"}, "missing must be a number"),
    ]:
        with pytest.raises(XGBoostError, match=message):
            read_features(frame, **keywords)
    assert read_features(frame, missing=np.nan).missing is None


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, pd.DataFrame, pl.DataFrame, sp.csr_array])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_large_input_is_not_copied(wrap, dtype):
    x = np.ones((200_000, 20), "float32" if wrap is sp.csr_array else dtype)
    data = wrap(x)
    laid_out(wrap(x[:50]))
    tracemalloc.start()
    features = read_features(data)
    align(features, learn_schema(features))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / (2 if wrap is sp.csr_array else 10)


def test_take_matches_the_container():
    frame = pd.DataFrame({"a": np.arange(50.0), "b": [f"w{i % 40}" if i % 7 else None for i in range(50)]})
    for data in (frame, np.arange(100).reshape(50, 2), sp.random(50, 4, 0.5, random_state=0)):
        schema, values = laid_out(data)
        for rows in ([7], [8], [9, 7, 9], [], np.arange(50) % 2 == 0, slice(3, None)):
            taken = align(read_features(data).take(rows), schema)
            np.testing.assert_array_equal(cells(taken, schema.n_features), values[rows])
        with pytest.raises(XGBoostError, match="50 is out of range"):
            read_features(data).take([50])


def test_frame_libraries_are_imported_only_for_their_own_data():
    script = """
import sys
sys.modules["pyarrow"] = None
import sklearn.base  # before 1.10 it imports pandas itself
theirs = set(sys.modules)
from hornbeam.data.features import read_features
read_features([[1, "a"]])
assert not {"polars", "pandas"} & (set(sys.modules) - theirs)
import pandas as pd, polars as pl
for frame in (pd.DataFrame, pl.DataFrame):
    assert read_features(frame({"a": ["x", None] * 50, "b": [1, 2] * 50})).types == ("c", "int")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pandas_is_read_alike_without_its_private_blocks(monkeypatch):
    from support.batches import mixed_frame

    import hornbeam as hb
    from hornbeam.data.containers import pandas_frames

    frame, labels = mixed_frame(500)
    expected = hb.train({}, hb.DMatrix(frame, labels), 3).save_raw()
    monkeypatch.setattr(pandas_frames, "_read_blocks", lambda frame, names: frame.renamed_upstream)
    assert hb.train({}, hb.DMatrix(frame, labels), 3).save_raw() == expected
