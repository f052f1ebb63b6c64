"""SAMME.R, R2 and the row draws, against the papers' steps in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from hornbeam import AdaBoostClassifier, AdaBoostRegressor, GradientBoostingRegressor
from hornbeam.classic import TreeClassifier, TreeRegressor
from hornbeam.classic.base import member_seed
from hornbeam.classic.quantiles import GroupQuantiles
from hornbeam.classic.sampling import bootstrap, subsample
from hornbeam.parallel.thread_pool import ThreadPool

rng = np.random.default_rng(1)
X = rng.normal(size=(400, 4)).astype(np.float32)
Y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=len(X))


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (
            TreeClassifier(max_depth=1, min_samples_leaf=150),
            DecisionTreeClassifier(max_depth=1, min_samples_leaf=150),
        ),
        (GaussianNB(), GaussianNB()),
    ],
)
def test_samme_r(edges, ours, plain):
    y, k, rate = np.digitize(Y, edges), len(edges) + 1, 0.5
    model = AdaBoostClassifier(ours, algorithm="SAMME.R", n_estimators=8, learning_rate=rate).fit(X, y)
    codes = np.where(y[:, None] == np.arange(k), 1, -1 / (k - 1))
    weights, votes = np.full(len(y), 1 / len(y)), 0
    for index, decisions in enumerate(model.staged_decision_function(X)):
        logs = np.log(plain.fit(X, y, weights).predict_proba(X).clip(np.finfo(float).eps))
        assert model.estimator_errors_[index] == pytest.approx(weights @ (plain.predict(X) != y))
        votes += (k - 1) * (logs - logs.mean(axis=1, keepdims=True))
        assert_allclose(decisions * (index + 1), votes if k > 2 else votes[:, 1] - votes[:, 0], atol=1e-8)
        weights *= np.exp(-rate * (k - 1) / k * (codes * logs).sum(axis=1))
        weights /= weights.sum()
    assert index == 7


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize("learner", [TreeRegressor, DecisionTreeRegressor])
def test_r2(loss, learner):
    limits, rate = {"max_depth": 2, "min_samples_leaf": 30}, 0.7
    model = AdaBoostRegressor(
        learner(**limits), loss=loss, n_estimators=8, learning_rate=rate, random_state=3
    )
    weights, answers, says = np.full(len(Y), 1 / len(Y)), [], []
    for index, predicted in enumerate(model.fit(X, Y).staged_predict(X)):
        rows = np.repeat(np.arange(len(Y)), bootstrap(weights, member_seed(3, index)).astype(int))
        answers.append(DecisionTreeRegressor(**limits).fit(X[rows], Y[rows]).predict(X))
        shares = np.abs(answers[-1] - Y) / np.abs(answers[-1] - Y).max()
        losses = {"linear": shares, "square": shares**2, "exponential": 1 - np.exp(-shares)}[loss]
        beta = (weights @ losses) / (1 - weights @ losses)
        says.append(rate * np.log(1 / beta))
        weights *= beta ** (rate * (1 - losses))
        weights /= weights.sum()
        assert_allclose(predicted, np.quantile(answers, 0.5, axis=0, weights=says, method="inverted_cdf"))
    assert_allclose(model.estimator_weights_, says)


def test_draws_follow_the_weights():
    weights = np.array([0, 1, 2, 0, 5, 2, 0.0])
    counts = np.array([bootstrap(weights, seed) for seed in range(2000)])
    assert set(counts.sum(axis=1)) == {4}
    assert_allclose(counts.mean(axis=0), 4 * weights / weights.sum(), rtol=0.1)
    bags = np.array([subsample(weights, 0.5, seed) for seed in range(2000)])
    assert (bags.sum(axis=1) == weights).all()
    assert set((bags[:, 0] > 0).sum(axis=1)) == {2}
    assert_allclose(bags[:, 0].mean(axis=0), weights / 2, rtol=0.1)


def test_bag_scores():
    masks = []
    model = GradientBoostingRegressor(subsample=0.6, n_estimators=5, random_state=0)
    model.fit(X, Y, monitor=lambda stage, estimator, variables: masks.append(variables["sample_mask"]))
    for stage, (mask, predicted) in enumerate(zip(masks, model.staged_predict(X), strict=True)):
        assert mask.sum() == model.estimators_[stage, 0].tree_.n_node_samples[0] == 240
        assert model.train_score_[stage] == pytest.approx(np.mean((Y - predicted)[mask] ** 2))
        assert model.oob_scores_[stage] == pytest.approx(np.mean((Y - predicted)[~mask] ** 2))
    first = np.mean((Y - Y.mean())[~masks[0]] ** 2)
    assert_allclose(model.oob_improvement_, -np.diff(model.oob_scores_, prepend=first))


@pytest.mark.parametrize("n_rows", [30, 10_000])
@pytest.mark.parametrize("level", [0.03, 0.5, 0.77])
def test_quantiles_by_group(n_rows, level):
    values, weights = rng.integers(0, n_rows // 3, (2, n_rows)).astype(float)
    groups = rng.integers(0, 3, n_rows, np.int32)
    counts = np.bincount(groups[weights > 0], minlength=3)
    found = GroupQuantiles(n_rows, ThreadPool(2)).find(values, weights, groups, counts, level)
    expected = [
        np.quantile(values[groups == group], level, weights=weights[groups == group], method="inverted_cdf")
        for group in range(3)
    ]
    assert_array_equal(found, expected)
