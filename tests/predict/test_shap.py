"""SHAP values against XGBoost, against their definition, and against the margins that they share out."""

from dataclasses import replace
from itertools import combinations
from math import factorial

import numpy as np
import pytest
import scipy.sparse as sp
from support import oracle, xgboost_models

import hornbeam as hb
from hornbeam.errors import XGBoostError
from hornbeam.interpret import shap_values
from hornbeam.model.tree import LEAF

pytestmark = pytest.mark.filterwarnings("ignore:.*gblinear")
VALUES, PAIRS = {"pred_contribs": True}, {"pred_interactions": True}
ROUGH = {"approx_contribs": True}
KINDS = [VALUES, PAIRS, VALUES | ROUGH, PAIRS | ROUGH]


def sample(n_rows=300, n_features=5, missing=0.15):
    random = np.random.default_rng(n_rows)
    X = random.normal(size=(n_rows, n_features)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + X[:, 3:].sum(axis=1) * (X[:, 0] > 0)
    X[random.random(X.shape) < missing] = np.nan
    return X, y


def close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize("name", ["frame", "codes", "lossguide", "pruned", "dropout", "forest", "vector"])
def test_imported_models_are_explained_as_xgboost_does(name, kind):
    theirs = xgboost_models.trained(name)
    ours = hb.Booster(model_file=theirs.save_raw())
    types = xgboost_models.CODE_TYPES if name == "codes" else None
    matrix = hb.DMatrix(xgboost_models.CASES[name][1], feature_types=types)
    values = ours.predict(matrix, strict_shape=True, **kind)
    assert values.dtype == np.float32
    total = values.reshape(*values.shape[:2], -1).sum(axis=2)
    close(total, ours.predict(matrix, output_margin=True, strict_shape=True))
    if not (
        "approx_contribs" in kind and (name == "vector" or "pred_interactions" in kind)
    ):  # XGBoost lacks it
        close(values, theirs.predict(xgboost_models.matrix(name), strict_shape=True, **kind))


def expectation(tree, row, known, index=0):
    node = tree.nodes[index]
    if node["left"] == LEAF:
        return float(tree.values[index, 0])
    children = [node["left"], node["right"]]
    if node["feature"] in known:
        value = float(row[node["feature"]])
        left = node["default_left"] if np.isnan(value) else value < node["threshold"]
        return expectation(tree, row, known, children[not left])
    covers = tree.nodes["cover"][children].astype(float)
    shares = covers / covers.sum() if covers.any() else [0.5, 0.5]
    return sum(
        share * expectation(tree, row, known, child) for share, child in zip(shares, children, strict=True)
    )


def by_definition(trees, row):
    n = len(row)
    subsets = [frozenset(subset) for size in range(n + 1) for subset in combinations(range(n), size)]
    worth = {known: sum(expectation(tree, row, known) for tree in trees) for known in subsets}
    values, pairs = np.zeros(n), np.zeros((n, n))
    for known in subsets:
        size = len(known)
        for i in set(range(n)) - known:
            values[i] += (
                factorial(size) * factorial(n - size - 1) / factorial(n) * (worth[known | {i}] - worth[known])
            )
            for j in set(range(n)) - known - {i}:
                joint = worth[known | {i, j}] - worth[known | {i}] - worth[known | {j}] + worth[known]
                pairs[i, j] += factorial(size) * factorial(n - size - 2) / (2 * factorial(n - 1)) * joint
    return values, pairs + np.diag(values - pairs.sum(axis=1))


@pytest.mark.parametrize("empty_nodes", [False, True])
def test_values_are_shapley_values(empty_nodes):
    X, y = sample()
    booster = hb.train({"max_depth": 7}, hb.DMatrix(X, y), 2)
    if empty_nodes:
        refresh = {"process_type": "update", "updater": "refresh", "refresh_leaf": False}
        booster = hb.train(refresh, hb.DMatrix(X[-6:], y[-6:]), 2, xgb_model=booster)
        assert (booster.model.learner.trees[0].nodes["cover"] == 0).sum() > 10
    matrix = hb.DMatrix(X[:4])
    values, pairs = map(
        np.array, zip(*(by_definition(booster.model.learner.trees, row) for row in X[:4]), strict=True)
    )
    close(booster.predict(matrix, **VALUES)[:, :-1], values)
    close(booster.predict(matrix, **PAIRS)[:, :-1, :-1], pairs)
    close(booster.predict(matrix, **VALUES).sum(axis=1), booster.predict(matrix))


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_bits_depend_on_no_thread_count_batch_or_container(kind):
    X, y = sample(700, 12)
    booster = hb.train({"max_depth": 9, "nthread": 1}, hb.DMatrix(X, y), 5)
    whole = booster.predict(hb.DMatrix(X), **kind)
    for rows in (slice(0, 0), slice(5, 6), slice(6, 9), slice(30, 95)):
        np.testing.assert_array_equal(booster.predict(hb.DMatrix(X[rows]), **kind), whole[rows])
    booster.set_param("nthread", 3)
    np.testing.assert_array_equal(booster.predict(hb.DMatrix(X), **kind), whole)
    sparse = sp.csr_array(np.nan_to_num(X))
    np.testing.assert_array_equal(booster.predict(hb.DMatrix(sparse), **kind), whole)
    np.testing.assert_array_equal(booster.predict(hb.DMatrix(sparse[:3]), **kind), whole[:3])


def test_a_path_through_many_features_still_sums_to_the_margin():
    X, y = np.eye(90), 1.3 ** np.arange(90)
    params = {"max_depth": 0, "reg_lambda": 0, "eta": 1, "base_score": 0}
    booster, matrix = hb.train(params, hb.DMatrix(X, y), 1), hb.DMatrix(X)
    assert max(line.count("\t") for line in booster.get_dump()[0].splitlines()) > 80
    close(booster.predict(matrix, **VALUES).sum(axis=1), booster.predict(matrix))
    close(booster.predict(matrix, **PAIRS).sum(axis=2), booster.predict(matrix, **VALUES))


@pytest.mark.parametrize("rounds", [(0, 2), (1, 3), (2, 0), (2, 2)])
def test_any_range_of_rounds_and_a_base_margin(rounds):
    X, y = sample()
    booster = hb.train({"rate_drop": 0.5}, hb.DMatrix(X, y), 4)
    matrix = hb.DMatrix(X, base_margin=y)
    values = booster.predict(matrix, iteration_range=rounds, **VALUES)
    close(values.sum(axis=1), booster.predict(matrix, iteration_range=rounds))


@pytest.mark.parametrize(("params", "n_rounds"), [({}, 0), ({"gamma": 1e9}, 2)])
def test_a_model_without_splits_is_all_bias(params, n_rounds):
    matrix = hb.DMatrix(*sample())
    booster = hb.train(params, matrix, n_rounds)
    values = booster.predict(matrix, **VALUES)
    assert not values[:, :-1].any()
    close(values[:, -1], booster.predict(matrix))


def test_offset_labels_are_explained_in_float64():
    X, y = sample()
    matrix = hb.DMatrix(X, y.astype(float) + 1e9)
    booster = hb.train({}, matrix, 3)
    np.testing.assert_allclose(
        booster.predict(matrix, **VALUES).sum(axis=1), booster.predict(matrix), 0, 1e-5
    )


@pytest.mark.parametrize("name", ["linear", "linear targets"])
def test_a_linear_model_is_explained_by_its_terms(name):
    theirs, X = xgboost_models.trained(name), xgboost_models.CODES
    ours = hb.Booster(model_file=theirs.save_raw())
    values = ours.predict(hb.DMatrix(X), **VALUES)
    close(values[..., :-1], theirs.predict(xgboost_models.matrix(name), **VALUES)[..., :-1])
    close(values.sum(axis=-1), ours.predict(hb.DMatrix(X)))
    np.testing.assert_array_equal(ours.predict(hb.DMatrix(sp.csr_array(np.nan_to_num(X))), **VALUES), values)
    np.testing.assert_array_equal(ours.predict(hb.DMatrix(X), **PAIRS), values[..., None] * np.eye(7))


def test_vector_leaves_without_cover_are_refused():
    booster = hb.Booster(model_file=xgboost_models.trained("vector").save_raw())
    trees = booster.model.learner.trees
    trees[1] = replace(trees[1], nodes=trees[1].nodes.copy())
    trees[1].nodes["cover"] = 0
    with pytest.raises(XGBoostError, match="cover, which tree 1 lacks"):
        booster.predict(hb.DMatrix(xgboost_models.FRAME), **VALUES)


def test_interpret_splits_off_the_bias():
    xgboost, (X, y) = oracle(), sample()
    from xgboost.interpret import shap_values as reference

    theirs = xgboost.train({"num_class": 3, "nthread": 1}, xgboost.DMatrix(X, np.digitize(y, [-1, 1])), 3)
    ours, marked = hb.Booster(model_file=theirs.save_raw()), np.nan_to_num(X, nan=-9)
    for actual, expected in zip(
        shap_values(ours, marked, missing=-9, iteration_range=(0, 2)),
        reference(theirs, marked, missing=-9, iteration_range=(0, 2)),
        strict=True,
    ):
        close(actual, expected)
    with pytest.raises(ValueError, match="missing"):
        shap_values(ours, hb.DMatrix(X), missing=0)


def test_interpret_uses_the_trees_and_missing_value_of_an_estimator():
    X, y = sample()
    X = np.nan_to_num(X, nan=-9)
    model = hb.XGBRegressor(missing=-9, early_stopping_rounds=3, learning_rate=1)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    for data in (X, hb.DMatrix(X, missing=-9)):
        values, bias = shap_values(model, data)
        close(values.sum(axis=1) + bias, model.predict(X))
