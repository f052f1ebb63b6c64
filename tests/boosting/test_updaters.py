"""`process_type="update"` against XGBoost, and the two revisions of a tree that it is made of."""

import numpy as np
import pytest
from support import oracle

import hornbeam as hb
from hornbeam.errors import XGBoostError
from hornbeam.model.tree import LEAF
from hornbeam.parallel.communicator import LOCAL
from hornbeam.tree.fixed_point import NotFiniteError
from hornbeam.tree.gain import TreeParams
from hornbeam.tree.prune import prune
from hornbeam.tree.refresh import refresh

pytestmark = pytest.mark.filterwarnings("ignore:.*updater")
UPDATE = {"process_type": "update", "updater": "refresh"}
random = np.random.default_rng(0)
X = random.normal(size=(900, 4)).astype(np.float32)
Y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(size=900) / 3
OLD, NEW = slice(0, 400), slice(400, None)


@pytest.mark.parametrize(
    "update",
    [
        {},
        {"refresh_leaf": 0},
        {"alpha": 1, "lambda": 3, "eta": 0.2, "max_delta_step": 0.5},
        {"updater": "prune", "gamma": 5},
        {"updater": "prune", "max_depth": 2, "eta": 0.1},
        {"updater": "refresh,prune", "gamma": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("params", [{}, {"num_class": 3, "num_parallel_tree": 2}], ids=str)
def test_revises_as_xgboost_does(params, update):
    xgboost, y = oracle(), np.digitize(Y, [-1, 1]) if params else Y
    params = params | {"max_depth": 4, "nthread": 1}
    saved = xgboost.train(params, xgboost.DMatrix(X[OLD], y[OLD]), 4).save_raw()
    theirs, ours = (
        library.train(params | UPDATE | update, library.DMatrix(X[NEW], y[NEW]), 3, xgb_model=saved)
        for library in (xgboost, hb)
    )
    assert ours.num_boosted_rounds() == theirs.num_boosted_rounds() == 3
    expected = theirs.inplace_predict(X, predict_type="margin")
    np.testing.assert_allclose(ours.inplace_predict(X, predict_type="margin"), expected, atol=1e-5)
    for kind in ("weight", "total_gain", "total_cover"):
        assert ours.get_score(importance_type=kind) == pytest.approx(
            theirs.get_score(importance_type=kind), 1e-4
        )


@pytest.mark.parametrize(
    "params", [{}, {"monotone_constraints": (1, -1)}, {"multi_strategy": "multi_output_tree"}], ids=str
)
def test_refreshing_on_the_same_data_changes_nothing(params):
    matrix = hb.DMatrix(X, np.c_[Y, X[:, 3]])
    booster = hb.train(params, matrix, 3)
    refreshed = hb.train(UPDATE, matrix, 3, xgb_model=booster)
    for old, new in zip(booster.model.learner.trees, refreshed.model.learner.trees, strict=True):
        np.testing.assert_array_equal(new.values, old.values)
        np.testing.assert_array_equal(new.nodes["cover"], old.nodes["cover"])
        np.testing.assert_allclose(new.nodes["gain"], old.nodes["gain"], rtol=1e-5, atol=1e-6)


def test_progress_outlasts_a_reset_and_a_failed_round():
    booster, matrix = hb.train({}, hb.DMatrix(X[OLD], Y[OLD]), 3), hb.DMatrix(X[NEW], Y[NEW])
    expected = hb.train(UPDATE, matrix, 3, xgb_model=booster)
    booster.set_param(UPDATE)
    for index in range(3):
        before = booster.get_dump()
        with pytest.raises(XGBoostError, match=f"round {index}"):
            booster.boost(matrix, index, np.full(500, np.nan), np.ones(500))
        assert booster.get_dump() == before
        booster.update(matrix, index)
        np.testing.assert_array_equal(booster.predict(matrix), booster.inplace_predict(X[NEW]))
        booster.reset()
    with pytest.raises(XGBoostError, match="had 3"):
        booster.update(matrix, 3)
    assert booster.get_dump(with_stats=True) == expected.get_dump(with_stats=True)


def test_updaters_need_trees_and_the_process_type():
    with pytest.raises(XGBoostError, match="xgb_model"):
        hb.train(UPDATE, hb.DMatrix(X, Y), 1)
    with pytest.raises(XGBoostError, match="process_type"):
        hb.train({"updater": "prune"}, hb.DMatrix(X, Y), 1)


def first_tree():
    booster = hb.train({}, hb.DMatrix(X, Y), 1)
    return booster.model.learner.trees[0], booster.predict(hb.DMatrix(X), pred_leaf=True).astype(np.int32)


def test_pruning_leaves_every_node_reachable():
    tree, _ = first_tree()
    assert prune(tree, 0, 0, 0.3) is tree
    nodes = prune(tree, 8, 0, 0.3).nodes
    splits = nodes[nodes["left"] != LEAF]
    assert 1 < len(nodes) < len(tree.nodes)
    assert sorted([*splits["left"], *splits["right"]]) == list(range(1, len(nodes)))
    last = (nodes["left"][splits["left"]] == LEAF) & (nodes["left"][splits["right"]] == LEAF)
    assert splits["gain"][last].min() >= 8
    assert prune(tree, np.inf, 0, 0.5).values.tolist() == [[tree.weights[0, 0] / 2]]


def test_refitting_widens_a_tree_whatever_the_row_order():
    (tree, leaves), rules = first_tree(), TreeParams(l2=1.0, max_delta_step=np.inf)
    pairs = random.random((3, len(X), 2), np.float32)
    pairs[0, 0, 0] = 1e9
    order = random.permutation(len(X))
    wide = refresh(tree, leaves, pairs.reshape(3, -1), rules, 0.5, LOCAL)
    shuffled = refresh(tree, leaves[order], pairs.take(order, 1).reshape(3, -1), rules, 0.5, LOCAL)
    np.testing.assert_array_equal(wide.weights, shuffled.weights)
    for leaf in np.unique(leaves):
        grad, hess = pairs[:, leaves == leaf].sum(axis=1, dtype=float).T
        np.testing.assert_allclose(wide.values[leaf], -0.5 * grad / (hess + 1), rtol=1e-6)
    pairs[1, 5, 1] = np.nan
    with pytest.raises(NotFiniteError):
        refresh(tree, leaves, pairs.reshape(3, -1), rules, 0.5, LOCAL)


def test_pruned_leaves_keep_a_monotone_order_to_the_last_bit():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 2))
    params = {"tree_method": "exact", "gamma": 1, "multi_strategy": "multi_output_tree"}
    matrix = hb.DMatrix(rows, np.sin(2 * rows @ rng.normal(size=(2, 3))))
    booster = hb.train(params | {"monotone_constraints": [1, 0]}, matrix, 2)
    for other in rows[:40, 1]:
        line = np.c_[np.sort(rows[:, 0]), np.full(500, other)]
        assert (np.diff(booster.inplace_predict(line), axis=0) >= 0).all()
