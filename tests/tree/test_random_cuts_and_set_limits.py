"""`extra_trees`, and the limits on splits into two sets of categories."""

import numpy as np
import pytest
from support import oracle
from support.trees import few_valued, with_categories

import hornbeam


def stump(codes, grad, types="c", **params):
    matrix = hornbeam.DMatrix(codes.reshape(len(codes), -1), feature_types=list(types))
    booster = hornbeam.Booster({"eta": 1, "base_score": 0, "max_depth": 1, **params}, [matrix])
    booster.boost(matrix, 0, grad=grad, hess=np.ones(len(grad)))
    return booster.model.learner.trees[0]


def test_a_random_cut_falls_evenly_between_the_values():
    values = np.repeat(np.arange(5.0), [400, 10, 10, 10, 70])
    cuts = [
        stump(values, -values, "q", extra_trees=True, seed=seed).nodes["threshold"][0] for seed in range(400)
    ]
    found, counts = np.unique(np.round(cuts), return_counts=True)
    assert found.tolist() == [1, 2, 3, 4]
    assert counts.min() > 70


def test_the_best_of_the_features_random_cuts_wins():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(500), rng.integers(0, 2, 500), rng.random(500)])
    trees = [stump(X, X[:, 1] - 0.5, "qqq", extra_trees=True, seed=seed) for seed in range(10)]
    assert {tree.nodes["feature"][0] for tree in trees} == {1}


def naive_set_gain(codes, grad, smooth, l2, least):
    """The best gain of a cut through the sorted categories, from either end, where every hessian is 1."""
    rows, sums = np.bincount(codes), np.bincount(codes, grad)
    listed = np.flatnonzero(rows >= max(smooth, 1))
    order, best = listed[np.argsort(-sums[listed] / (rows[listed] + smooth))], 0.0
    for end in (order, order[::-1]):
        passed = 0
        for n_left, left in zip(np.cumsum(rows[end]), np.cumsum(sums[end]), strict=True):
            n_right = len(codes) - n_left
            if n_left - passed >= least and n_right >= max(least, 1):
                passed = n_left
                children = left**2 / (n_left + 1 + l2) + (grad.sum() - left) ** 2 / (n_right + 1 + l2)
                best = max(best, children - grad.sum() ** 2 / (len(codes) + 1))
    return best


@pytest.mark.parametrize(("smooth", "l2", "least"), [(10, 0, 0), (0, 50, 0), (0, 0, 80), (10, 10, 100)])
@pytest.mark.parametrize("seed", range(5))
def test_set_limits_match_a_naive_search(seed, smooth, l2, least):
    rng = np.random.default_rng(seed)
    codes = np.unique(rng.geometric(0.12, 600), return_inverse=True)[1]
    grad = (rng.normal(size=99)[codes] + rng.normal(size=600)).astype(np.float32).astype(float)
    tree = stump(codes, grad, cat_smooth=smooth, cat_l2=l2, min_data_per_group=least)
    assert tree.nodes["gain"][0] == pytest.approx(naive_set_gain(codes, grad, smooth, l2, least), rel=1e-5)


def test_xgboost_reads_such_a_model():
    X, y = few_valued()
    X, params = with_categories(X), {"extra_trees": True, "cat_smooth": 10, "min_data_per_group": 50}
    ours = hornbeam.train(params, hornbeam.DMatrix(X, y), 5)
    theirs = oracle().Booster(model_file=ours.save_raw())
    np.testing.assert_allclose(theirs.inplace_predict(X), ours.inplace_predict(X), atol=1e-5)
