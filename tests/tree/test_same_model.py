"""With the same bins and no sampling, the trees are XGBoost's."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import dataset, oracle
from support.trees import assert_close_in_scale, continuous, few_valued, with_categories

import hornbeam

xgboost = oracle()
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def assert_same_model(params, X, y, rounds=6, **info):
    margins = []
    for library in (hornbeam, xgboost):
        matrix = library.DMatrix(X, y, **info)
        booster = library.train({**params, "nthread": 1}, matrix, rounds)
        margins.append(booster.predict(matrix, output_margin=True))
    assert_close_in_scale(*margins, 1e-4)


SETTINGS = [
    {},
    {"eta": 1, "max_depth": 2},
    {"max_depth": 9, "min_child_weight": 8},
    {"lambda": 0, "min_child_weight": 5},
    {"lambda": 20, "alpha": 15},
    {"gamma": 12},
    {"max_delta_step": 0.4},
    {"base_score": 3},
    {"num_parallel_tree": 3},
    {"monotone_constraints": "(1,0,-1,1)"},
    {"interaction_constraints": "[[0,1],[1,5,7]]"},
    {"booster": "dart", "rate_drop": 1.0},
    {"rate_drop": 1.0, "normalize_type": "forest"},
]


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("params", SETTINGS, ids=str)
def test_settings(params, missing, method):
    assert_same_model({**params, "tree_method": method}, *few_valued(missing=missing))


@pytest.mark.parametrize(
    "params",
    [
        {"max_leaves": 11},
        {"max_leaves": 11, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 25, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 25, "max_depth": 5},
        {"grow_policy": "lossguide", "gamma": 5},
    ],
    ids=str,
)
def test_growth_policies(params):
    assert_same_model(params, *few_valued(missing=0.1))


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary:logistic"},
        {"objective": "binary:logistic", "scale_pos_weight": 3},
        {"objective": "multi:softprob", "num_class": 4},
    ],
    ids=str,
)
def test_classes_with_weights(params, method):
    X, y = few_valued(missing=0.1)
    labels = np.digitize(y, [0, 1, 2]) if "num_class" in params else y > 1
    weight = np.random.default_rng(1).uniform(0.2, 3, len(y))
    assert_same_model({**params, "tree_method": method, "max_depth": 4}, X, labels, weight=weight)


def test_base_margin():
    X, y = few_valued()
    assert_same_model({}, X, y, base_margin=X[:, 3] / 4)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
def test_sparse(method):
    rng = np.random.default_rng(0)
    X = sp.random_array(
        (4000, 300), density=0.05, rng=rng, data_sampler=lambda size: rng.integers(1, 9, size)
    )
    y = X @ rng.normal(size=300) + rng.normal(size=4000)
    assert_same_model({"tree_method": method, "min_child_weight": 4}, sp.csr_matrix(X), y)


@pytest.mark.parametrize("max_bin", [256, 1000, 70_000])
def test_bins_that_need_more_than_a_byte(max_bin):
    rng = np.random.default_rng(0)
    X = rng.integers(0, max_bin, (3 * max_bin, 3)).astype(float)
    X[: max_bin * 2 : 2, 0] = np.arange(max_bin)
    y = np.sin(X[:, 0] * 9 / max_bin) + X[:, 1] / max_bin + 0.1 * rng.normal(size=len(X))
    X[1:200:2] = np.nan
    assert_same_model({"max_bin": max_bin, "max_depth": 3}, X, y, rounds=2)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"alpha": 6},
        {"max_cat_to_onehot": 60},
        {"max_cat_to_onehot": 1},
        {"max_cat_to_onehot": 4, "max_cat_threshold": 5},
        {"max_cat_to_onehot": 4, "alpha": 6, "lambda": 9},
    ],
    ids=str,
)
def test_categories(params, missing):
    X, y = few_valued(6000, missing)
    assert_same_model({**params, "max_depth": 5}, with_categories(X), y)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize(
    "params",
    [{}, {"min_child_weight": 30, "alpha": 9, "max_cat_to_onehot": 4}, {"monotone_constraints": "(0,0,-1)"}],
)
def test_several_outputs(params, strategy):
    X, y = few_valued(missing=0.1)
    targets = np.column_stack([y, np.nan_to_num(X[:, 2]) / 9 - y, y**2 / 5])
    assert_same_model(
        {**params, "multi_strategy": strategy, "max_depth": 4}, with_categories(X, [1]), targets
    )


@pytest.mark.parametrize("direction", ["learn", "left", "right"])
def test_exact_cuts_midway_so_new_rows_agree_too(direction):
    X, y = continuous(2500)
    X[::7, 1] = np.nan
    params = {"tree_method": "exact", "default_direction": direction, "max_depth": 4, "min_child_weight": 20}
    new = X[2000:].copy()
    new[::5, 0] = np.nan
    predictions = [
        library.train({**params, "nthread": 1}, library.DMatrix(X[:2000], y[:2000]), 5).predict(
            library.DMatrix(new)
        )
        for library in (hornbeam, xgboost)
    ]
    assert_close_in_scale(*predictions, 1e-4)


def test_exact_keeps_a_weak_split_above_a_strong_one():
    X = np.random.default_rng(0).integers(0, 2, (400, 2)).astype(float)
    y = (X[:, 0] != X[:, 1]) * 10.0
    params = {"gamma": 500, "eta": 1, "max_depth": 2, "tree_method": "exact"}
    matrix = hornbeam.DMatrix(X, y)
    assert np.abs(hornbeam.train(params, matrix, 1).predict(matrix) - y).max() < 0.1
    assert np.ptp(hornbeam.train({**params, "tree_method": "hist"}, matrix, 1).predict(matrix)) == 0
    assert_same_model(params, X, y)


@pytest.mark.parametrize(
    ("name", "rows", "method"),
    [
        ("ames", None, "hist"),
        ("california", None, "hist"),
        ("adult", 20_000, "hist"),
        ("flights", 20_000, "hist"),
        ("covertype_binary", 20_000, "hist"),
        ("higgs_7k", None, "hist"),
        ("higgs_7k", None, "approx"),
    ],
)
def test_held_out_loss_on_real_data(name, rows, method):
    frame, target = dataset(name, rows)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    regression = name in ("ames", "california")
    y = np.log(target) if regression else target.factorize()[0]
    params = {"objective": "reg:squarederror" if regression else "binary:logistic", "tree_method": method}
    losses = np.zeros(2)
    for fold in range(5):
        held = np.arange(len(y)) % 5 == fold
        for place, library in enumerate((hornbeam, xgboost)):
            train, test = library.DMatrix(frame[~held], y[~held]), library.DMatrix(frame[held], y[held])
            booster = library.train({**params, "eta": 0.15, "nthread": 1}, train, 30)
            losses[place] += float(booster.eval(test).rpartition(":")[2])
    assert losses[0] < 1.01 * losses[1]
