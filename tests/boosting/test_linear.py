"""gblinear against XGBoost on one thread, and its own promises."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import oracle

import hornbeam as hb
from hornbeam.errors import XGBoostError

pytestmark = pytest.mark.filterwarnings("ignore:.*gblinear")
LINEAR = {"booster": "gblinear", "nthread": 1}
STEPWISE = {"updater": "coord_descent"}
SELECTORS = ["cyclic", "shuffle", "random", "greedy", "thrifty"]


def sample(n_rows=400, n_features=8, density=1.0):
    random = np.random.default_rng(1)
    X = random.normal(0.3, size=(n_rows, n_features)) * (random.random((n_rows, n_features)) < density)
    return X, X @ random.normal(size=n_features) + random.normal(size=n_rows)


def weights(booster):
    return np.vstack([booster.model.learner.coefficients, booster.model.learner.bias])


@pytest.mark.parametrize("density", [1.0, 0.05])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"alpha": 0.02, "lambda": 0.1, "eta": 0.9},
        {"objective": "binary:logistic", "alpha": 0.001},
        {"objective": "multi:softprob", "num_class": 3, "base_score": 0.5, "lambda": 0.01},
        {"objective": "count:poisson"},
        {"tolerance": 0.1},
        STEPWISE | {"alpha": 0.01},
        STEPWISE | {"feature_selector": "greedy", "top_k": 3, "lambda": 0.01},
        STEPWISE | {"feature_selector": "thrifty", "top_k": 5, "alpha": 0.01},
    ],
    ids=str,
)
def test_gives_xgboosts_model(params, density):
    xgboost, (X, y) = oracle(), sample(density=density)
    if "objective" in params:
        y = np.digitize(y, [0] if "binary" in params["objective"] else [-1, 1])
    data = sp.csr_matrix(X) if density < 1 else np.where(X > 1.5, np.nan, X)
    weight = np.arange(len(y)) % 3 + 0.5
    theirs = xgboost.train(LINEAR | params, xgboost.DMatrix(data, y, weight=weight), 8)
    ours = hb.train(LINEAR | params, hb.DMatrix(data, y, weight=weight), 8)
    expected = theirs.predict(xgboost.DMatrix(data), output_margin=True)
    crossed = xgboost.Booster(model_file=ours.save_raw()).predict(xgboost.DMatrix(data), output_margin=True)
    for actual in (ours.inplace_predict(data, predict_type="margin"), crossed):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("selector", SELECTORS)
def test_every_selector_reaches_the_elastic_net_optimum(selector):
    from sklearn.linear_model import ElasticNet

    X, y = sample()
    params = LINEAR | STEPWISE | {"feature_selector": selector, "alpha": 0.3, "lambda": 0.1, "eta": 1}
    expected = ElasticNet(alpha=0.4, l1_ratio=0.75, tol=1e-10).fit(X, y).coef_
    actual = weights(hb.train(params, hb.DMatrix(X, y), 60))[:-1, 0]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert 0 < np.count_nonzero(actual) == np.count_nonzero(expected) < 8


@pytest.mark.parametrize("density", [0.6, 0.1])
@pytest.mark.parametrize("selector", SELECTORS)
def test_bits_depend_on_no_thread_count_container_or_resume(selector, density):
    X, y = sample(40_000, 8, density)
    params = LINEAR | STEPWISE | {"feature_selector": selector, "num_class": 3, "alpha": 1e-3}
    matrix, sparse = (hb.DMatrix(data, np.digitize(y, [-1, 1])) for data in (X, sp.csr_array(X)))
    straight = hb.train(params, matrix, 3)
    resumed = hb.train(params | {"nthread": 3}, sparse, 2, xgb_model=hb.train(params, matrix, 1).save_raw())
    np.testing.assert_array_equal(weights(resumed), weights(straight))
    kept = straight.predict(matrix, output_margin=True)
    for data, rows in ((X, slice(None)), (sp.csr_array(X), slice(None)), (X, slice(7, 8)), (X, slice(0, 0))):
        np.testing.assert_array_equal(resumed.inplace_predict(data[rows], predict_type="margin"), kept[rows])


def test_tolerance_outlasts_a_save_but_not_the_data():
    X, y = sample()
    params, matrix = LINEAR | {"tolerance": 0.1}, hb.DMatrix(X, y)
    stopped = hb.train(params, matrix, 15)
    resumed = hb.train(params, matrix, 5, xgb_model=stopped.save_raw())
    np.testing.assert_array_equal(weights(resumed), weights(stopped))
    assert resumed.num_boosted_rounds() == 20
    flipped = hb.train(params, hb.DMatrix(X, -y), 15, xgb_model=stopped)
    np.testing.assert_allclose(weights(flipped)[:-1], -weights(stopped)[:-1], atol=0.3)


def test_a_features_unit_does_not_matter():
    X, y = sample()
    plain, tiny = (hb.train(LINEAR, hb.DMatrix(X * scale, y), 5) for scale in (1, 2.0**-30))
    np.testing.assert_array_equal(weights(tiny)[:-1] * 2.0**-30, weights(plain)[:-1])


def test_each_target_is_fitted_as_if_alone_and_evals_follow():
    X, y = sample()
    targets, log = np.c_[y, 50 - 2 * y], {}
    evals = [(hb.DMatrix(X[:50], targets[:50]), "some")]
    both = hb.train(LINEAR, hb.DMatrix(X, targets), 4, evals=evals, evals_result=log, verbose_eval=False)
    alone = hb.train(LINEAR, hb.DMatrix(X, targets[:, 1]), 4)
    np.testing.assert_allclose(both.inplace_predict(X)[:, 1], alone.inplace_predict(X), rtol=1e-6)
    error = np.sqrt(np.mean((both.inplace_predict(X[:50]) - targets[:50]) ** 2))
    assert log["some"]["rmse"][-1] == pytest.approx(error, rel=1e-5)


def test_a_base_margin_replaces_the_intercept():
    X, y = sample()
    shift = np.linspace(-5, 5, len(y))
    matrix = hb.DMatrix(X, y + shift, base_margin=shift)
    expected = hb.train(LINEAR | {"base_score": 0}, hb.DMatrix(X, y), 5).inplace_predict(X) + shift
    np.testing.assert_allclose(hb.train(LINEAR, matrix, 5).predict(matrix), expected, atol=1e-5)


def test_categorical_columns_are_refused_by_name():
    frame = pd.DataFrame({"x": [1.0, 2.0], "town": ["a", "b"]})
    with pytest.raises(XGBoostError, match=r"gblinear.*'town'"):
        hb.train(LINEAR, hb.DMatrix(frame, [0, 1]), 1)


@pytest.mark.parametrize(
    ("grad", "hess"), [(np.nan, 1), (1, np.inf), (1, -np.inf), (np.nan, -1), (3e38, 1e-30)]
)
def test_a_failed_round_changes_nothing(grad, hess):
    X, y = sample()
    matrix = hb.DMatrix(X, y)
    booster = hb.train(LINEAR, matrix, 2)
    grads, hessians = np.zeros((2, len(y)))
    grads[3], hessians[3] = grad, hess
    with pytest.raises(XGBoostError, match="round 2"):
        booster.boost(matrix, 2, grads, hessians)
    booster.update(matrix, 2)
    assert booster.save_raw() == hb.train(LINEAR, matrix, 3).save_raw()
