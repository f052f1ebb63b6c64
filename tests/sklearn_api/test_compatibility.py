"""The estimators among scikit-learn's tools, and beside XGBoost's estimators."""

import inspect

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import oracle

import hornbeam.sklearn
from hornbeam.sklearn import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3)).round(1)
y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=300)
NAMES = ["XGBModel", "XGBRegressor", "XGBClassifier", "XGBRanker", "XGBRFRegressor", "XGBRFClassifier"]


@parametrize_with_checks(
    [
        XGBRegressor(n_estimators=10),
        XGBClassifier(n_estimators=10),
        # Drawing rows makes a weight of 2 differ from a repeated row, as in scikit-learn's own forests.
        XGBRFRegressor(n_estimators=4, subsample=1.0),
        XGBRFClassifier(n_estimators=4, subsample=1.0),
    ],
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", NAMES)
def test_xgboosts_arguments_and_defaults_are_ours(name):
    ours, theirs = getattr(hornbeam.sklearn, name), getattr(oracle(), name)
    np.testing.assert_equal(ours().get_params() | theirs().get_params(), ours().get_params())
    assert theirs().get_xgb_params().items() <= ours().get_xgb_params().items()
    for method in ("fit", "predict", "predict_proba", "apply", "save_model", "load_model"):
        if hasattr(theirs, method):
            listed = [list(inspect.signature(getattr(each, method)).parameters) for each in (ours, theirs)]
            assert [each for each in listed[0] if each != "feature_weights"] == listed[1]  # 3.5 dropped it


@pytest.mark.parametrize(
    ("name", "label", "params"),
    [
        ("XGBRegressor", y, {}),
        ("XGBRegressor", np.c_[y, X[:, 2]], {}),
        ("XGBClassifier", (y > 0) * 1, {}),
        ("XGBClassifier", np.digitize(y, [-1, 1]), {}),
        ("XGBClassifier", np.digitize(y, [-1, 1]), {"objective": "multi:softmax"}),
        ("XGBClassifier", np.c_[y > 0, X[:, 2] + y > 1] * 1, {}),
    ],
)
def test_results_are_xgboosts(name, label, params):
    ours, theirs = (
        getattr(library, name)(n_estimators=4, max_depth=2, **params).fit(
            X, label, eval_set=[(X[:50], label[:50])], verbose=False
        )
        for library in (hornbeam.sklearn, oracle())
    )
    for method in ("predict", "predict_proba", "apply"):
        if hasattr(theirs, method):
            np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)
    for attribute in ("feature_importances_", "intercept_", "n_features_in_"):
        np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-4)
    for metric, scores in theirs.evals_result()["validation_0"].items():
        np.testing.assert_allclose(ours.evals_result()["validation_0"][metric], scores, atol=1e-4)


def test_searches_over_a_pipeline_with_early_stopping(capsys):
    model = XGBRegressor(n_estimators=100, early_stopping_rounds=3, validation_fraction=0.2)
    pipeline, grid = make_pipeline(StandardScaler(), model), {"xgbregressor__eta": [1e-4, 0.3]}
    serial = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    parallel = RandomizedSearchCV(pipeline, grid, n_iter=2, cv=2, n_jobs=2).fit(X, y)
    assert serial.best_params_ == parallel.best_params_ == {"xgbregressor__eta": 0.3}
    assert serial.best_score_ == parallel.best_score_ > 0.6
    assert serial.best_estimator_[-1].best_iteration < 90
    assert capsys.readouterr().out == ""


def test_a_fold_that_lacks_a_class_still_scores():
    label = np.where(y > 0, 2, 0)
    label[0] = 1
    folds = [(np.arange(100, 300), np.arange(100))]
    assert cross_val_score(XGBClassifier(n_estimators=5), X, label, cv=folds)[0] > 0.7


def test_a_subclass_keeps_its_own_and_inherited_parameters():
    class Shifted(XGBRegressor):
        def __init__(self, shift=0, **kwargs):
            super().__init__(**kwargs)
            self.shift = shift

    model = clone(Shifted(shift=2, max_depth=1, eta=0.1, n_estimators=2)).fit(X, y)
    assert repr(model) == "Shifted(eta=0.1, max_depth=1, n_estimators=2, shift=2)"
    assert model.get_booster().params.eta == 0.1


def test_fit_calls_the_packages_train(monkeypatch):
    calls, train = [], hornbeam.sklearn.train
    monkeypatch.setattr(hornbeam.sklearn, "train", lambda *a, **k: calls.append(a[2]) or train(*a, **k))
    XGBRegressor(n_estimators=2).fit(X, y)
    assert calls == [2]
