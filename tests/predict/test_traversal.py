"""The packed forest against a plain walk down each tree."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from support.trees import continuous

import hornbeam
from hornbeam.core import XGBoostError


def walk(tree, X):
    """Each row's leaf. A categorical column of `X` holds positions among the categories."""
    leaves = []
    for row in X:
        index = 0
        while (node := tree.nodes[index])["left"] >= 0:
            value = row[node["feature"]]
            if np.isnan(value):
                left = node["default_left"]
            else:
                left = (
                    value not in tree.right_categories(index)
                    if node["categorical"]
                    else value < node["threshold"]
                )
            index = node["left" if left else "right"]
        leaves.append(index)
    return leaves


def trained(**params):
    X, y = continuous(4000, 5)
    X[:, 4] = np.arange(4000) % 70
    y += X[:, 4] % 3
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    types = list(params.pop("types", "qqqqq"))
    return hornbeam.train(params, hornbeam.DMatrix(X, y, feature_types=types), 6), X, types


@pytest.mark.parametrize("n_rows", [1, 4, 7, 8, 65, 600])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 1},
        {"max_depth": 7},
        {"max_depth": 14, "tree_method": "exact"},
        {"grow_policy": "lossguide", "max_leaves": 128, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 129, "max_depth": 0},
        {"types": "qqqqc", "max_depth": 8},
        {"gamma": 1e9},
    ],
    ids=str,
)
def test_leaves_and_margins(params, n_rows):
    booster, X, types = trained(**params)
    X, trees = X[:n_rows], booster.model.learner.trees
    matrix = hornbeam.DMatrix(X, feature_types=types)
    leaves = np.column_stack([walk(tree, X) for tree in trees])
    np.testing.assert_array_equal(booster.predict(matrix, pred_leaf=True), leaves)
    margins = np.full(n_rows, booster.model.base_score[0])
    for tree, column in zip(trees, leaves.T, strict=True):
        margins += tree.values[column, 0]
    np.testing.assert_array_equal(booster.predict(matrix), margins.astype(np.float32))


@pytest.mark.parametrize("n_rows", [1, 5, 3000])
@pytest.mark.parametrize("absent", [0, 0.95])
def test_sparse_rows_score_as_their_dense_form(absent, n_rows):
    booster, X, _ = trained(max_depth=9)
    X[np.random.default_rng(1).random(X.shape) < absent] = np.nan
    present = ~np.isnan(X[:n_rows])
    sparse = sp.csr_matrix((X[:n_rows][present], np.nonzero(present)), shape=present.shape)
    np.testing.assert_array_equal(booster.inplace_predict(sparse), booster.inplace_predict(X[:n_rows]))


def test_values_on_a_threshold_go_right_in_either_precision():
    X = np.float32([[0.1], [0.7], [1.3]])
    booster = hornbeam.train({"eta": 1, "lambda": 0}, hornbeam.DMatrix(X, [0, 1, 2]), 1)
    np.testing.assert_array_equal(booster.inplace_predict(np.float64([[0.1], [0.7], [1.3]])), [0, 1, 2])
    np.testing.assert_array_equal(booster.inplace_predict(np.nextafter(X, np.float32(0))), [0, 0, 1])
    np.testing.assert_array_equal(booster.inplace_predict([[-np.inf], [1e300], [np.inf]]), [0, 2, 2])


def test_ranges_of_rounds():
    booster, X, _ = trained()
    for first, stop in ((0, 3), (2, 5), (4, 0)):
        expected = booster[first : stop or None].inplace_predict(X)
        np.testing.assert_array_equal(booster.inplace_predict(X, iteration_range=(first, stop)), expected)
    for bad in ((0, 7), (-1, 2), (4, 2), (0.5, 2), (1,)):
        with pytest.raises(XGBoostError, match="iteration_range"):
            booster.inplace_predict(X, iteration_range=bad)


def test_threads_may_predict_at_once():
    booster, X, _ = trained()
    expected, sizes = booster.inplace_predict(X), [1, 3, 100, 4000] * 50
    with ThreadPoolExecutor(4) as pool:
        for size, result in zip(
            sizes, pool.map(lambda n: booster.inplace_predict(X[-n:]), sizes), strict=True
        ):
            np.testing.assert_array_equal(result, expected[-size:])


def test_a_few_rows_score_as_in_a_batch_on_a_long_forest():
    X = np.random.default_rng(0).normal(size=(500, 4))
    params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 5}
    booster = hornbeam.train(params, hornbeam.DMatrix(X, X[:, :3].argmax(axis=1)), 35)
    for rounds in (0, 0), (3, 30):
        few, batch = (booster.inplace_predict(rows, iteration_range=rounds) for rows in (X[:3], X))
        np.testing.assert_array_equal(few, batch[:3])
