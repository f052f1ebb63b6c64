"""Any call from any thread sees one whole model."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import hornbeam as hb
from hornbeam.classic import TreeClassifier

X = np.random.default_rng(0).normal(size=(200, 3))
NUMBERS = X[:, 0], 100 + X[:, 1]
CLASSES = np.where(X[:, 0] > 0, "no", "yes"), np.array(list("abc"))[np.digitize(X[:, 1], [-0.5, 0.5])]
MODELS = [
    (hb.GradientBoostingRegressor(n_estimators=5), NUMBERS),
    (hb.GradientBoostingClassifier(n_estimators=5), CLASSES),
    (hb.AdaBoostRegressor(n_estimators=5, random_state=0), NUMBERS),
    (hb.AdaBoostClassifier(n_estimators=5), CLASSES),
    (TreeClassifier(max_depth=2), CLASSES),
]
CALLS = [
    lambda model: model.predict(X[:20]),
    lambda model: model.feature_importances_,
    lambda model: list(model.staged_predict(X[:20]))[-1] if hasattr(model, "staged_predict") else [],
    lambda model: pickle.loads(pickle.dumps(model)).predict(X[:20]),
]


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def answers_during(change, model):
    seen = set()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            seen |= answers(model)
        changing.result()
    return seen


def answers(model):
    return {(number, *call(model)) for number, call in enumerate(CALLS)}


@pytest.mark.parametrize(("model", "labels"), MODELS, ids=lambda each: type(each).__name__)
def test_calls_during_fits_and_loads(model, labels, tmp_path):
    fitted = [clone(model).fit(X, y) for y in labels]

    def change():
        for turn in range(20):
            model.fit(X, labels[turn % 2])
            if hasattr(model, "load_model"):
                fitted[1 - turn % 2].save_model(tmp_path / "model.json")
                model.load_model(tmp_path / "model.json")

    assert answers_during(change, model.fit(X, labels[0])) <= answers(fitted[0]) | answers(fitted[1])


def test_calls_during_warm_starts():
    sizes = range(2, 40, 2)
    right = set().union(
        *(answers(hb.GradientBoostingRegressor(n_estimators=n).fit(X, X[:, 0])) for n in sizes)
    )
    model = hb.GradientBoostingRegressor(n_estimators=2, warm_start=True).fit(X, X[:, 0])
    assert (
        answers_during(lambda: [model.set_params(n_estimators=n).fit(X, X[:, 0]) for n in sizes], model)
        <= right
    )


@pytest.mark.parametrize(("model", "labels"), MODELS[:4], ids=lambda each: type(each).__name__)
def test_a_staged_method_keeps_its_model(model, labels):
    expected, stages = list(model.fit(X, labels[0]).staged_predict(X)), model.staged_predict(X)
    model.fit(X, labels[1])
    assert_array_equal(list(stages), expected)


def test_a_parameter_that_is_set_during_a_fit_stays():
    model = hb.GradientBoostingRegressor(n_estimators=2)
    model.fit(X, X[:, 0], monitor=lambda *_: model.set_params(n_estimators=9) is None)
    assert (model.n_estimators, model.n_estimators_) == (9, 2)
