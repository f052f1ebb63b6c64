"""Any container and scale of data, any number of threads, and what survives a refit, a pickle or a file."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression
from support import oracle

import hornbeam as hb
from hornbeam.classic import TreeClassifier, scoring

rng = np.random.default_rng(2)
N = 600
X = rng.normal(size=(N, 4))
Y = 2 * X[:, 0] + X[:, 1] + 0.1 * rng.normal(size=N)
FRAME = pd.DataFrame({"a": np.where(X[:, 0] > 1, np.nan, X[:, 0]), "b": X[:, 1]})
FRAME["town"] = np.array(list("ufbzkqc"))[np.digitize(X[:, 0], [-1.5, -1, -0.5, 0, 0.5, 1.5])]

MODELS = [
    hb.GradientBoostingRegressor(subsample=0.7, max_features=2),
    hb.GradientBoostingRegressor(loss="huber", ccp_alpha=0.001),
    hb.GradientBoostingClassifier(),
    hb.AdaBoostClassifier(),
    hb.AdaBoostClassifier(TreeClassifier(max_depth=2), algorithm="SAMME.R", learning_rate=0.2),
    hb.AdaBoostRegressor(),
]


@pytest.fixture(params=MODELS, ids=range(len(MODELS)))
def model(request):
    return clone(request.param).set_params(n_estimators=20, random_state=0)


def labels(model, y=Y):
    return np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])] if is_classifier(model) else y


def scores(model, data):
    return model.decision_function(data) if is_classifier(model) else model.predict(data)


def test_frames_with_text_and_gaps(model):
    assert model.fit(FRAME, labels(model)).score(FRAME, labels(model)) > 0.7
    assert list(model.feature_names_in_) == ["a", "b", "town"]
    assert_array_equal(scores(model, pl.from_pandas(FRAME)), scores(model, FRAME))
    assert_array_equal(scores(model, FRAME.assign(town="new")), scores(model, FRAME.assign(town=None)))
    assert len(model.predict(FRAME[:0])) == 0
    with pytest.raises(ValueError, match="feature_names mismatch"):
        model.predict(pl.from_pandas(FRAME[["b", "a", "town"]]))


def test_an_absent_entry_is_zero(model, monkeypatch):
    dense = np.where(rng.random(X.shape) < 0.5, 0, X)
    dense[::50, 1] = np.nan
    expected = scores(model.fit(dense, labels(model)), dense)
    monkeypatch.setattr(scoring, "MOST_LEAVES", 500)  # so that rows are scored in several stretches
    assert_array_equal(scores(model, sp.csr_matrix(dense)), expected)
    assert_array_equal(scores(model.fit(sp.csc_array(dense), labels(model)), dense), expected)
    assert_array_equal(list(model.staged_predict(dense))[-1], model.predict(dense))


def test_same_bits_on_any_number_of_threads(model):
    data = rng.normal(size=(20_000, 3))
    y, weights = labels(model, data.sum(axis=1)), rng.random(len(data))
    model.set_params(n_estimators=3)
    one, three = (scores(model.set_params(n_jobs=n).fit(data, y, weights), data) for n in (1, 3))
    assert_array_equal(one, three)


def test_a_row_of_no_weight_is_absent(model):
    weights, y = (rng.random(N) < 0.7).astype(float), labels(model)
    kept = weights > 0
    dropped = scores(model.fit(FRAME[kept], y[kept], weights[kept]), FRAME)
    assert_allclose(scores(model.fit(FRAME, y, weights), FRAME), dropped, atol=1e-9)


@pytest.mark.parametrize("estimator", [hb.GradientBoostingRegressor, hb.AdaBoostRegressor])
@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (1, 1.7e9)])
def test_labels_of_any_size(estimator, scale, offset):
    model = estimator(n_estimators=10, random_state=0)
    expected = model.fit(X, Y).predict(X)
    assert_allclose((model.fit(X, Y * scale + offset).predict(X) - offset) / scale, expected, atol=1e-4)


def test_features_finer_than_float32():
    times = 1_700_000_000.0 + np.arange(60)[:, None]
    assert hb.AdaBoostClassifier().fit(times, np.arange(60) > 29).score(times, np.arange(60) > 29) == 1


def test_a_perfect_fit_ends_adaboost():
    for estimator in (hb.AdaBoostClassifier(), hb.AdaBoostRegressor(random_state=0)):
        y = np.sign(X[:, :1])
        estimator.fit(y, y[:, 0] * (1 if is_classifier(estimator) else 0.1))
        assert len(estimator.estimators_) == 1
        assert (estimator.estimator_weights_[0], estimator.estimator_errors_[0]) == (1, 0)


def test_a_failed_fit_changes_nothing():
    model = hb.GradientBoostingRegressor(n_estimators=5, warm_start=True).fit(X, Y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="diverged in stage"):
        model.set_params(learning_rate=1e9, n_estimators=100).fit(X, Y)
    with pytest.raises(ValueError, match="row 3"):
        model.set_params(warm_start=False).fit(X[:, :2], np.where(np.arange(N) == 3, np.nan, Y))
    assert_array_equal(model.predict(X), expected)
    assert model.train_score_.shape == (5,)


def test_warm_start_gives_the_same_bits_and_learns_new_categories():
    model = hb.GradientBoostingRegressor(n_estimators=10, subsample=0.5, max_features=2, random_state=0)
    expected = model.fit(FRAME, Y).predict(FRAME)
    model.set_params(n_estimators=4).fit(FRAME, Y).set_params(n_estimators=10, warm_start=True).fit(FRAME, Y)
    assert_array_equal(model.predict(FRAME), expected)

    odd = np.arange(N) % 2 == 1
    moved = FRAME.assign(town=FRAME["town"].mask(odd, "new"))
    before = model.predict(moved)
    model.set_params(n_estimators=60, learning_rate=0.3).fit(moved, Y + 20 * odd)
    assert_array_equal(list(model.staged_predict(moved))[9], before)
    assert model.score(moved, Y + 20 * odd) > 0.99


def test_the_members_add_up():
    model = hb.GradientBoostingRegressor(n_estimators=8).fit(FRAME, Y)
    trees = model.estimators_[:, 0]
    assert_allclose(model.predict(FRAME), Y.mean() + 0.1 * sum(tree.predict(FRAME) for tree in trees))
    assert_array_equal(model.apply(FRAME).T, [tree.apply(FRAME) for tree in trees])
    third = list(model.staged_predict(FRAME))[2]
    model.estimators_ = model.estimators_[:3]
    assert_array_equal(model.predict(FRAME), third)


def test_partial_dependence():
    result = partial_dependence(hb.GradientBoostingRegressor().fit(X, Y), X, [0], grid_resolution=8)
    assert_allclose(result["average"][0], 2 * result["grid_values"][0], atol=0.3)


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_files_and_pickles(model, suffix, tmp_path):
    path = tmp_path / f"model{suffix}"
    model.fit(FRAME, labels(model)).save_model(path)
    for restored in (type(model)().load_model(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(scores(restored, FRAME), scores(model, FRAME))
        assert_array_equal(restored.predict(FRAME), model.predict(FRAME))
        assert_array_equal(restored.feature_importances_, model.feature_importances_)
        assert repr(restored) == repr(model)
        assert {*vars(model)} <= {*vars(restored)}


def test_training_goes_on_from_a_file(tmp_path):
    model = hb.GradientBoostingClassifier(n_estimators=4, subsample=0.5, random_state=1).fit(X, Y > 0)
    model.save_model(tmp_path / "model.ubj")
    resumed = hb.GradientBoostingClassifier(n_estimators=9, warm_start=True).load_model(
        tmp_path / "model.ubj"
    )
    model.set_params(n_estimators=9).fit(X, Y > 0)
    assert_array_equal(resumed.fit(X, Y > 0).decision_function(X), model.decision_function(X))
    assert_array_equal(resumed.oob_improvement_, model.oob_improvement_)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hb.GradientBoostingRegressor(loss="quantile"), Y),
        (hb.GradientBoostingClassifier(), Y > 1),
        (hb.GradientBoostingClassifier(loss="exponential"), Y > 1),
        (hb.GradientBoostingClassifier(), np.digitize(Y, [-1, 2])),
    ],
)
def test_xgboost_opens_gradient_boosting(model, y, tmp_path):
    model.set_params(n_estimators=5).fit(X, y).save_model(tmp_path / "model.json")
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)
    expected = expected[:, 1] if expected.shape == (N, 2) else expected
    for library in (hb, oracle()):
        booster = library.Booster(model_file=tmp_path / "model.json")
        assert_allclose(booster.predict(library.DMatrix(X)), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_only_adaboost_opens_its_file(name, tmp_path):
    hb.AdaBoostRegressor(n_estimators=2).fit(X, Y).save_model(tmp_path / name)
    for load in (hb.Booster().load_model, hb.AdaBoostClassifier().load_model, oracle().Booster().load_model):
        with pytest.raises(ValueError):
            load(tmp_path / name)


def test_altered_files_and_foreign_estimators_are_refused(tmp_path):
    path = tmp_path / "model.json"
    model = hb.GradientBoostingRegressor(n_estimators=3).fit(X, Y)
    model.save_model(path)
    expected, document = model.predict(X), json.loads(path.read_text())
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"][-1] += 1
    with pytest.raises(ValueError, match="damaged or altered"):
        model.load_model(json.dumps(document).encode())
    with pytest.raises(ValueError, match="pickle"):
        hb.AdaBoostRegressor().load_model(pickle.dumps(model))
    assert_array_equal(model.predict(X), expected)
    for foreign in (model.set_params(init=LinearRegression()), hb.AdaBoostRegressor(LinearRegression())):
        with pytest.raises(ValueError, match="cannot hold"):
            foreign.fit(X, Y).save_model(path)


def test_a_monitor_can_predict():
    def agree(stage, estimator, variables):
        assert_array_equal(estimator.predict(X), variables["raw_predictions"][:, 0])
        return stage == 2

    assert len(hb.GradientBoostingRegressor().fit(X, Y, monitor=agree)) == 3


def test_xgbclassifier_opens_a_classifiers_file(tmp_path):
    model, other = hb.GradientBoostingClassifier(n_estimators=5), hb.XGBClassifier()
    model.fit(FRAME, labels(model)).save_model(tmp_path / "model.ubj")
    other.load_model(tmp_path / "model.ubj")
    assert_array_equal(other.predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize("weight", [1e-7, 1e3, 1e7, 1e20])
def test_a_file_holds_a_starting_margin_that_a_probability_cannot(weight, tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    labels, path = rows[:, 0] > 0, tmp_path / "model.json"
    model = hb.GradientBoostingClassifier(n_estimators=5)
    model.fit(rows, labels, sample_weight=np.where(labels, weight, 1)).save_model(path)
    margins = model.decision_function(rows)
    loaded = hb.GradientBoostingClassifier()
    loaded.load_model(path)
    assert np.array_equal(loaded.decision_function(rows), margins)
    for library in (hb, oracle()):
        found = library.Booster(model_file=path).inplace_predict(rows, predict_type="margin")
        assert found == pytest.approx(margins, rel=1e-5, abs=1e-4)


def test_an_unpickled_classifier_of_several_classes_gives_the_same_probabilities():
    # An unpickled array's dtype equals float64 but is another object.
    rows = np.random.default_rng(0).normal(size=(90, 3))
    model = hb.GradientBoostingClassifier(n_estimators=3).fit(rows, np.arange(90) % 3)
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict_proba(rows), model.predict_proba(rows))
