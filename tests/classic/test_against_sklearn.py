"""The same models as scikit-learn's. Rows are scored where they were trained, as tied splits part elsewhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB

from hornbeam import classic

rng = np.random.default_rng(0)
X = rng.normal(size=(501, 5)).astype(np.float32)
Y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=len(X))
WEIGHTS = rng.uniform(0.2, 3, len(X))
CLASSES = {2: (Y > 0.4).astype(int), 4: np.digitize(Y, [-1.5, 0, 2])}
either_weight = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])


def both(name, y, weights=None, **params):
    return [
        getattr(module, name)(random_state=0, **params).fit(X, y, sample_weight=weights)
        for module in (classic, ensemble)
    ]


@either_weight
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"loss": "huber", "alpha": 0.8},
        {"init": "zero"},
        {"init": LinearRegression()},
        {"max_depth": None, "max_leaf_nodes": 9},
        {"max_depth": 6, "min_samples_leaf": 15},
        {"max_depth": 6, "min_samples_leaf": 0.02, "min_samples_split": 0.2},
        {"max_depth": 6, "min_samples_split": 60},
        {"max_depth": 6, "min_weight_fraction_leaf": 0.05},
        {"max_depth": 6, "min_impurity_decrease": 0.03},
        {"max_depth": 5, "ccp_alpha": 0.03},
    ],
    ids=str,
)
def test_regression(params, weights):
    ours, theirs = both("GradientBoostingRegressor", Y, weights, n_estimators=12, **params)
    assert_allclose(list(ours.staged_predict(X)), list(theirs.staged_predict(X)), atol=1e-6)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-6)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=5e-3)


@pytest.mark.parametrize(("loss", "alpha"), [("absolute_error", 0.9), ("quantile", 0.3), ("quantile", 0.9)])
@either_weight
def test_quantile_losses(loss, alpha, weights):
    """Their residuals take two values, so only large leaves are free of ties."""
    params = {"loss": loss, "alpha": alpha, "max_depth": 1, "n_estimators": 15}
    ours, theirs = both("GradientBoostingRegressor", Y, weights, **params)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_)


@either_weight
@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (2, {}),
        (2, {"loss": "exponential"}),
        (4, {}),
        (2, {"init": GaussianNB()}),
        (4, {"init": GaussianNB()}),
    ],
    ids=str,
)
def test_classification(n_classes, params, weights):
    params = params | {"n_estimators": 10, "max_depth": 2, "min_samples_leaf": 20}
    ours, theirs = both("GradientBoostingClassifier", CLASSES[n_classes], weights, **params)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)
    assert next(ours.staged_decision_function(X)).shape == next(theirs.staged_decision_function(X)).shape


@pytest.mark.parametrize(
    ("name", "y"), [("GradientBoostingRegressor", Y), ("GradientBoostingClassifier", CLASSES[2])]
)
def test_early_stopping(name, y):
    params = {"n_iter_no_change": 3, "validation_fraction": 0.3, "tol": 0.01, "min_samples_leaf": 0.08}
    ours, theirs = both(name, y, WEIGHTS, max_depth=2, **params)
    assert ours.n_estimators_ == theirs.n_estimators_ < 100
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


@either_weight
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("params", [{}, {"learning_rate": 0.4}, {"estimator": LogisticRegression()}], ids=str)
def test_samme(params, n_classes, weights):
    ours, theirs = both("AdaBoostClassifier", CLASSES[n_classes], weights, n_estimators=15, **params)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, atol=1e-8)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, atol=1e-8)
    assert_allclose(list(ours.staged_predict_proba(X)), list(theirs.staged_predict_proba(X)), atol=1e-8)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8)
    if "estimator" not in params:
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "y"), [("Regressor", Y), ("Classifier", CLASSES[2]), ("Classifier", CLASSES[4])]
)
@pytest.mark.parametrize("limit", [{}, {"min_impurity_decrease": 0.01}, {"ccp_alpha": 0.01}], ids=str)
def test_single_trees(kind, y, limit):
    params = {"max_depth": 4, "min_samples_leaf": 12} | limit
    ours = getattr(classic, f"Tree{kind}")(**params).fit(X, y, WEIGHTS)
    theirs = getattr(tree, f"DecisionTree{kind}")(**params).fit(X, y, WEIGHTS)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    mine, other = ours.apply(X), theirs.apply(X)
    for name in ("value", "impurity", "n_node_samples", "weighted_n_node_samples"):
        assert_allclose(getattr(ours.tree_, name)[mine], getattr(theirs.tree_, name)[other], atol=1e-12)
    assert_array_equal(ours.tree_.feature[0], theirs.tree_.feature[0])
    assert_allclose(ours.tree_.threshold[0], theirs.tree_.threshold[0], rtol=1e-6)
