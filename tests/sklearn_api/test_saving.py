"""Estimators through model files and pickles."""

import pickle

import numpy as np
import pytest
from support import oracle

from hornbeam.core import DMatrix, XGBoostError
from hornbeam.sklearn import XGBClassifier, XGBModel, XGBRegressor, XGBRFRegressor
from hornbeam.training import train

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
y = 2 * X[:, 0] + X[:, 1]
classes = np.digitize(y, [-1, 1])


@pytest.fixture
def reload(tmp_path):
    def through_a_file(source, target):
        source.save_model(tmp_path / "model.ubj")
        target.load_model(tmp_path / "model.ubj")
        return target

    return through_a_file


def test_missing_and_tuned_parameters_survive(reload):
    holed = np.where(X > 1, -999, X)
    params = {"missing": -999, "n_estimators": 4, "max_depth": 2, "learning_rate": 0.6, "subsample": 0.5}
    model = XGBRegressor(**params, random_state=3, huber_slope=2.0, eval_metric="mae").fit(holed, y)
    loaded = reload(model, XGBRegressor())
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(holed), model.predict(holed))
    loaded.fit(holed, y, xgb_model=loaded)
    np.testing.assert_array_equal(
        loaded.predict(holed), model.set_params(n_estimators=8).fit(holed, y).predict(holed)
    )


def test_explicit_arguments_win(reload):
    model = XGBRegressor(n_estimators=2, max_depth=2, learning_rate=0.6, gamma=1).fit(X, y)
    loaded = reload(model, XGBRegressor(max_depth=5, eta=0.1))
    assert (loaded.max_depth, loaded.learning_rate, loaded.gamma) == (5, None, 1)
    assert (loaded.get_booster().params.max_depth, loaded.get_booster().params.eta) == (5, 0.1)


def test_a_second_load_forgets_the_first(reload):
    first = XGBRegressor(n_estimators=2, max_depth=2, missing=0.0, huber_slope=2.0, gamma=1).fit(X, y)
    second = XGBRegressor(n_estimators=3).fit(X, y)
    loaded = reload(second, reload(first, XGBRegressor()).set_params(gamma=4))
    np.testing.assert_equal(loaded.get_params(), second.get_params() | {"gamma": 4})


def test_class_weight_and_forest_size_survive(reload):
    model = XGBClassifier(n_estimators=1, class_weight={np.int64(1): 3.0}).fit(X, classes)
    assert reload(model, XGBClassifier()).class_weight == {1: 3.0}
    forest = reload(XGBRFRegressor(n_estimators=3, subsample=0.5).fit(X, y), XGBRFRegressor())
    assert (forest.n_estimators, forest.subsample) == (3, 0.5)
    assert forest.set_params(n_estimators=5).fit(X, y).apply(X).shape == (300, 5)


def test_another_kind_is_refused_and_changes_nothing(reload):
    classifier, regressor = (
        XGBClassifier(n_estimators=1).fit(X, classes),
        XGBRegressor(n_estimators=1).fit(X, y),
    )
    before = regressor.predict(X)
    with pytest.raises(TypeError, match="classifier"):
        reload(classifier, regressor)
    np.testing.assert_array_equal(regressor.predict(X), before)
    assert classifier.get_booster().attributes() == {}
    np.testing.assert_array_equal(reload(classifier, XGBModel()).predict(X), classifier.predict_proba(X))


def test_a_native_model_loads_into_a_classifier(reload):
    booster = train({"objective": "multi:softprob", "num_class": 3}, DMatrix(X, classes), 2)
    loaded = reload(booster, XGBClassifier())
    assert loaded.classes_.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(loaded.predict_proba(X), booster.predict(DMatrix(X)))


def test_damaged_classes_are_refused(reload):
    booster = XGBClassifier(n_estimators=1).fit(X, classes).get_booster()
    for damaged in ({"dtype": "int64", "values": [1, 2]}, {"dtype": "U999999999", "values": ["a"]}, 5):
        booster.model.extras["classes"] = damaged
        with pytest.raises(XGBoostError, match="class labels"):
            reload(booster, XGBClassifier())


def test_files_cross_to_xgboost_and_back(reload):
    xgb = oracle()
    for source, target in ((XGBClassifier, xgb.XGBClassifier), (xgb.XGBClassifier, XGBClassifier)):
        model = source(early_stopping_rounds=2, learning_rate=1)
        model.fit(X[:200], classes[:200], eval_set=[(X[200:], classes[200:])], verbose=False)
        loaded = reload(model, target())
        assert loaded.best_iteration == model.best_iteration
        np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-5)
    assert loaded.set_params(n_estimators=1).fit(X, y > 0).predict_proba(X).shape == (300, 2)


def test_a_pickle_that_lacks_newer_parameters_works():
    model = XGBClassifier(n_estimators=2).fit(X, classes)
    expected = model.predict(X)
    del model.time_budget, model.class_weight, model.feature_types
    old = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(old.predict(X), expected)
    np.testing.assert_array_equal(old.fit(X, classes).predict(X), expected)


def test_a_pickle_from_a_newer_release_is_refused():
    with pytest.raises(XGBoostError, match="newer"):
        XGBRegressor().__setstate__({"_hornbeam_pickle": 999})
