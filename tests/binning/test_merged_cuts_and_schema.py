"""Cuts and schemas merged from batches are those of the whole data."""

from dataclasses import fields, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from hornbeam.binning.cuts import find_cuts, integer_weights, weight_exponent
from hornbeam.binning.merged_cuts import merged_cuts, sorted_run
from hornbeam.data.align import align, same_layout
from hornbeam.data.features import read_features
from hornbeam.data.reader import columns_of
from hornbeam.data.summary import learn_schema, merge, summarise, to_schema
from hornbeam.errors import XGBoostError

N = 3000
BATCHES = [slice(*ends) for ends in pairwise([0, 1, 1, 700, 2900, N])]


def merged_schema(summaries, previous=None):
    return to_schema(merge(summaries), previous)


def awkward_columns(rng):
    normal = rng.normal(size=N)
    columns = [
        normal,
        normal.astype(np.float32),
        np.where(rng.random(N) < 0.8, 0, normal),
        np.where(rng.random(N) < 0.2, np.nan, normal),
        np.where(rng.random(N) < 0.1, np.nan, rng.integers(0, 256, N)),
        np.where(rng.random(N) < 0.1, np.nan, rng.integers(0, 257, N)),
        1.7e9 + rng.integers(0, 1000, N),
        1 + rng.integers(0, 400, N) * 2.0**-20 + rng.integers(0, 3, N) * 2.0**-52,
        1 + normal * 3e-5,
        rng.zipf(1.3, N),
        normal * 10.0 ** rng.integers(-320, 300, N),
        rng.choice([-0.0, 0.0, np.inf, -np.inf, 1], N),
        np.sort(normal),
        np.full(N, np.nan),
        np.ones(N),
    ]
    return np.column_stack(columns)


def runs_of(features, schema, weight):
    exponent = None if weight is None else weight_exponent(N, weight.max())
    return [
        sorted_run(
            align(features.take(rows), schema),
            schema,
            None if weight is None else integer_weights(weight[rows], exponent),
            1,
        )
        for rows in BATCHES
    ]


def assert_same_cuts(merged, whole):
    for name in ("edges", "edge_starts", "counts", "categorical", "precise", "filled"):
        assert getattr(merged.bins, name).tobytes() == getattr(whole.bins, name).tobytes(), name
    assert np.array_equal(merged.has_missing, whole.has_missing)


@pytest.mark.parametrize("form", ["float64", "float32", "sparse", "sparse after dense"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("max_bin", [2, 17, 256, 1000])
def test_cuts_are_those_of_the_whole_data(form, weighted, max_bin):
    rng = np.random.default_rng([max_bin, weighted, len(form)])
    X = awkward_columns(rng)
    X = np.clip(X, -1e38, 1e38).astype(np.float32) if form == "float32" else X
    weight = rng.lognormal(0, 2, N) * (rng.random(N) < 0.9) if weighted else None
    features = read_features(sp.csr_array(X) if "sparse" in form else X)
    schema = learn_schema(read_features(X) if "dense" in form else features, weight)
    whole = find_cuts(columns_of(align(features, schema), schema), schema, weight, max_bin, 1)
    assert_same_cuts(merged_cuts(runs_of(features, schema, weight), schema, max_bin), whole)


def test_many_features_and_mapped_runs(tmp_path):
    X = np.random.default_rng(0).normal(size=(N, 300)).astype(np.float32)
    X[:, 5] = np.arange(N) % 7
    features = read_features(X, feature_types=["c" if i == 5 else "q" for i in range(300)])
    schema, runs = learn_schema(features), []
    for number, run in enumerate(runs_of(features, schema, None)):
        assert run.values.dtype == np.float32
        for field in fields(run):
            np.save(path := tmp_path / f"{number}{field.name}.npy", getattr(run, field.name))
            run = replace(run, **{field.name: np.load(path, mmap_mode="r")})
        runs.append(run)
    whole = find_cuts(columns_of(align(features, schema), schema), schema, None, 256, 1)
    assert_same_cuts(merged_cuts(runs, schema, 256), whole)


def assert_same_schema(merged, whole):
    assert same_layout(merged, whole)
    assert merged.types == whole.types
    assert [own.values.dtype for own in merged.categories.values()] == [
        own.values.dtype for own in whole.categories.values()
    ]


def test_schema_of_frames_with_empty_columns():
    batches = [
        pd.DataFrame({"t": ["z", "b"], "n": [None, None], "i": [1, 2], "k": pd.Categorical([7, 3])}),
        pd.DataFrame({"t": [np.nan] * 2, "n": [0.5, 1], "i": [1.5, 2], "k": pd.Categorical([5, 3])}),
        pd.DataFrame({"t": ["a", "b"], "n": [2.0, 3], "i": [4, 2], "k": pd.Categorical([None, None])}),
    ]
    whole = pd.concat([batch.astype(object) for batch in batches])
    whole = whole.astype({"n": float, "i": float, "k": "category"})
    summaries = [summarise(read_features(batch)) for batch in [batches[0][:0], *batches]]
    assert_same_schema(merged_schema(summaries), learn_schema(read_features(whole)))

    previous = learn_schema(read_features(whole[5:].assign(k=pd.Categorical([5]))))
    summaries = [summarise(read_features(batch), None, previous) for batch in batches]
    assert_same_schema(
        merged_schema(summaries, previous), learn_schema(read_features(whole), previous=previous)
    )
    known = learn_schema(read_features(whole))
    assert merged_schema([summarise(read_features(batch), None, known) for batch in batches], known) is known


@pytest.mark.parametrize("seed", range(10))
def test_zero_rules_of_sparse_batches(seed):
    rng = np.random.default_rng(seed)
    X = sp.random_array((6, 200), density=0.8, format="csr", rng=rng)
    X.data = rng.choice([0, 1, 2, np.nan], X.nnz, p=[0.1, 0.4, 0.4, 0.1])
    types, weight = rng.choice(["q", "c"], 200).tolist(), np.array([1, 0, 1, 1, 0, 2.0])
    parts = [slice(0, 2), slice(2, 4), slice(4, 5), slice(5, 6)]
    summaries = [summarise(read_features(X[rows], feature_types=types), weight[rows]) for rows in parts]
    assert_same_schema(merged_schema(summaries), learn_schema(read_features(X, feature_types=types), weight))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (pd.DataFrame({"a": [1.0]}), "'a' holds categories in one batch"),
        (pd.DataFrame({"a": pd.Categorical([1])}), "'a' holds text in one batch"),
        (pd.DataFrame({"b": ["x"]}), "feature_names mismatch"),
        (pd.DataFrame({"a": ["x"], "b": [1]}), "1 columns and another has 2"),
    ],
)
def test_batches_that_disagree_are_refused(other, message):
    with pytest.raises(XGBoostError, match=message):
        merged_schema([summarise(read_features(frame)) for frame in (pd.DataFrame({"a": ["x"]}), other)])
