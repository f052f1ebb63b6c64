"""The grower against a naive one in float64, and the properties that its limits promise."""

import numpy as np
import pytest
import scipy.sparse as sp
from support.trees import (
    assert_close_in_scale,
    continuous,
    few_valued,
    naive_tree,
    padded_sparse,
    with_categories,
)

import hornbeam
from hornbeam.core import XGBoostError
from hornbeam.tree.hist import engine


def one_tree(X, grad, hess, **params):
    matrix = hornbeam.DMatrix(X)
    booster = hornbeam.Booster({"eta": 1, "base_score": 0, **params}, [matrix])
    booster.boost(matrix, 0, grad=grad, hess=hess)
    return booster.inplace_predict(X)


def small_problem(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [12, 5, 2, 30], (n_rows, 4)).astype(float)
    grad, hess = np.sin(X[:, 0]) + X[:, 2] + rng.normal(size=n_rows), rng.uniform(0.1, 2, n_rows)
    X[rng.random(X.shape) < 0.15 * (seed % 2)] = np.nan
    return X, grad.astype(np.float32).astype(float), hess.astype(np.float32).astype(float)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("seed", range(4))
def test_matches_the_naive_grower(seed, method):
    X, grad, hess = small_problem(seed)
    ours = one_tree(X, grad, hess, max_depth=4, tree_method=method)
    np.testing.assert_allclose(ours, naive_tree(X, grad, hess, 4), rtol=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_least_rows_a_leaf(seed):
    X, grad, hess = small_problem(seed)
    ours = one_tree(X, grad, hess, max_depth=5, min_child_samples=25, min_child_weight=0)
    np.testing.assert_allclose(ours, naive_tree(X, grad, hess, 5, min_cover=0, min_rows=25), rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1e-9, 1e12, 1e30])
def test_any_scale_of_gradients(scale):
    X, grad, hess = small_problem(1)
    ours = one_tree(X, grad * scale, hess, max_depth=3)
    np.testing.assert_allclose(ours, naive_tree(X, grad * scale, hess, 3), rtol=1e-5)


def test_one_huge_gradient_costs_the_others_no_accuracy():
    X, grad, hess = small_problem(0, 2000)
    X, grad[0] = np.column_stack([X, np.arange(len(X)) == 0]), 2.0**32
    np.testing.assert_allclose(one_tree(X, grad, hess, max_depth=4), naive_tree(X, grad, hess, 4), rtol=1e-5)


def test_weights_over_twelve_orders_of_magnitude():
    X, grad, hess = small_problem(0, 1000)
    weight = 2.0 ** np.where(X[:, 2] == 0, -20, 20)
    grad, hess = grad * weight, hess * weight
    grad[X[:, 2] == 1] = hess[X[:, 2] == 1]  # the heavy rows agree, so the tree goes on among the light ones
    X[X[:, 2] == 1, 0] = 99
    ours = one_tree(X[:, [0, 2]], grad, hess, max_depth=3, reg_lambda=0, min_child_weight=0)
    light = X[:, 2] == 0
    expected = naive_tree(X[light][:, :1], grad[light], hess[light], 2, l2=0, min_cover=1e-300)
    np.testing.assert_allclose(ours[light], expected, atol=1e-3)


def test_saturated_probabilities():
    X, grad, _ = small_problem(0)
    p = 1 / (1 + np.exp(-np.where(X[:, 1] > 1, 15.0, 0.0) - X[:, 2]))
    grad = (p - ((grad > 0) | (X[:, 1] > 1))).astype(np.float32).astype(float)
    hess = (p * (1 - p)).astype(np.float32).astype(float)
    np.testing.assert_allclose(one_tree(X, grad, hess, max_depth=3), naive_tree(X, grad, hess, 3), rtol=1e-5)


@pytest.mark.parametrize("odd", [0.0, -1.0])
def test_hessians_that_cancel_within_a_bin(odd):
    X, grad, _ = small_problem(2)
    hess = np.where(np.arange(len(X)) % 3 == 0, odd, 1.0)
    np.testing.assert_allclose(one_tree(X, grad, hess, max_depth=4), naive_tree(X, grad, hess, 4), rtol=1e-6)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("seed", range(3))
def test_monotone_models_are_monotone(seed, method):
    X, y = continuous(1500, seed=seed)
    X[::9, 1] = np.nan
    model = hornbeam.XGBRegressor(n_estimators=15, monotone_constraints=[1, -1], tree_method=method).fit(X, y)
    for column, sign in ((0, 1), (1, -1)):
        grid = np.repeat(X[:40], 50, axis=0)
        grid[:, column] = np.tile(np.linspace(-4, 4, 50), 40)
        assert (sign * np.diff(model.predict(grid).reshape(40, 50)) >= 0).all()


def paths(booster):
    for tree in booster.model.learner.trees:
        pending = [(0, ())]
        while pending:
            index, above = pending.pop()
            node = tree.nodes[index]
            if node["left"] < 0:
                yield above
            else:
                pending += [(child, (*above, node["feature"])) for child in (node["left"], node["right"])]


def test_interaction_constraints_hold_on_every_path():
    params = {"interaction_constraints": [[0, 1], [2, 3]], "colsample_bynode": 0.8}
    booster = hornbeam.train(params, hornbeam.DMatrix(*continuous()), 10)
    used = {frozenset(path) for path in paths(booster)}
    assert {frozenset({0, 1}), frozenset({2, 3})} <= used
    assert all(len(path) < 2 or path in ({0, 1}, {2, 3}) for path in used)


def test_column_sampling_is_nested_and_even():
    rng = np.random.default_rng(0)
    matrix = hornbeam.DMatrix(rng.normal(size=(500, 20)), rng.normal(size=500))
    booster = hornbeam.train({"colsample_bytree": 0.4, "colsample_bylevel": 0.25, "eta": 0.01}, matrix, 150)
    counts = np.zeros(20)
    for part in booster:
        steps = {(depth, feature) for path in paths(part) for depth, feature in enumerate(path)}
        assert len({feature for _, feature in steps}) <= 8
        assert np.bincount([depth for depth, _ in steps]).max() <= 2
        counts[list({feature for _, feature in steps})] += 1
    assert counts.min() > counts.mean() / 2


def test_feature_weights_steer_the_sampling():
    rng = np.random.default_rng(0)
    matrix = hornbeam.DMatrix(rng.normal(size=(300, 4)), rng.normal(size=300), feature_weights=[0, 1, 3, 6])
    booster = hornbeam.train({"colsample_bynode": 0.25, "max_depth": 1, "eta": 0.01}, matrix, 1000)
    shares = np.bincount([path[0] for path in paths(booster) if path], minlength=4) / 2000
    np.testing.assert_allclose(shares, [0, 0.1, 0.3, 0.6], atol=0.05)


@pytest.mark.parametrize(("method", "cover"), [("uniform", 0.3), ("gradient_based", 1.0)])
def test_row_sampling_keeps_its_share_or_makes_up_for_it(method, cover):
    X, y = continuous(20_000)
    booster = hornbeam.train({"subsample": 0.3, "sampling_method": method}, hornbeam.DMatrix(X, y), 8)
    covers = [tree.nodes["cover"][0] / len(y) for tree in booster.model.learner.trees]
    np.testing.assert_allclose(covers, cover, rtol=0.06)
    assert len(set(covers)) > 4


def trees_of(booster):
    return booster.get_dump(with_stats=True)


@pytest.mark.parametrize("sparse", [False, True])
def test_running_out_of_histogram_memory_changes_nothing(monkeypatch, sparse):
    X, y = few_valued(4000, 0.3)
    X = padded_sparse(X) if sparse else with_categories(X)
    params = {"max_depth": 14, "nthread": 2}
    expected = trees_of(hornbeam.train(params, hornbeam.DMatrix(X, y), 2))
    for name, value in {"KEPT_BYTES": 0, "KEPT_WHOLES": 2, "PARTS_BYTES": 0, "MAX_BUILDS": 6}.items():
        monkeypatch.setattr(engine, name, value)
    assert trees_of(hornbeam.train(params, hornbeam.DMatrix(X, y), 2)) == expected


def test_unlimited_depth_fits_every_row():
    X, y = continuous(5000)
    params = {"max_depth": 0, "eta": 1, "lambda": 0, "max_bin": 5000}
    matrix = hornbeam.DMatrix(X, y)
    assert_close_in_scale(hornbeam.train(params, matrix, 1).predict(matrix), y, 1e-5)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("absent", [0.5, 0.9])
def test_sparse_pages_give_the_trees_of_dense_ones(absent, method):
    X, y = continuous(3000, 40)
    X[:, 1:][np.random.default_rng(1).random((3000, 39)) < absent] = 0
    params = {"tree_method": method, "colsample_bytree": 0.8, "subsample": 0.9, "max_depth": 9}
    sparse = hornbeam.train(params, hornbeam.DMatrix(sp.csr_matrix(X), y), 4)
    assert trees_of(sparse) == trees_of(
        hornbeam.train(params, hornbeam.DMatrix(np.where(X, X, np.nan), y), 4)
    )


@pytest.mark.parametrize("absent", [0.5, 0.9])
def test_training_on_from_dense_to_sparse_counts_absent_entries_as_zero(absent):
    X, y = continuous(2000, 8)
    X[np.random.default_rng(1).random(X.shape) < absent] = 0
    first = hornbeam.train({}, hornbeam.DMatrix(X, y), 2)
    dense, sparse = (
        hornbeam.train({}, hornbeam.DMatrix(Z, y), 3, xgb_model=first) for Z in (X, sp.csr_matrix(X))
    )
    assert trees_of(sparse) == trees_of(dense)


def test_weights_too_small_to_split_are_refused():
    X, y = continuous(300)
    with pytest.raises(XGBoostError, match="min_child_weight"):
        hornbeam.XGBRegressor().fit(X, y, sample_weight=np.full(300, 1 / 300))
    constant = hornbeam.XGBRegressor(n_estimators=2).fit(X, np.ones(300), sample_weight=np.full(300, 1 / 300))
    assert (constant.predict(X) == 1).all()
