"""Class labels of any type, probabilities and class weights."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

from hornbeam.core import XGBoostError
from hornbeam.sklearn import XGBClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
two, three = (X[:, 0] > 0.5) * 1, np.digitize(X[:, 0], [-0.5, 1])
words = np.array(["high", "low", "médian"])[three]


def fitted(label, weights=None, **params):
    return XGBClassifier(n_estimators=5, **params).fit(X, label, weights)


@pytest.mark.parametrize(
    ("label", "codes"),
    [
        (np.array(["n", "y"])[two], two),
        (np.array([b"n", b"\xff"])[two], two),
        (two + 1, two),
        (2.0 * two - 1, two),
        (two.astype(bool), two),
        (two.astype(bool).astype(object), two),
        ((three + 2**60).astype(np.uint64), three),
        ((three * 3).astype(np.int8), three),
        (np.datetime64("2024-01-01") + three, three),
        (words.tolist(), three),
        (pd.Series(words), three),
        (pd.Series(words, dtype="category"), three),
        (pd.Series(three + 5, dtype="Int64"), three),
        (pd.DataFrame({"y": words}), three),
        (pl.Series(words), three),
    ],
)
def test_any_labels_come_back_also_after_saving(label, codes, tmp_path):
    model = XGBClassifier(n_estimators=5).fit(X, label, eval_set=[(X.copy(), label)], verbose=False)
    np.testing.assert_array_equal(model.predict_proba(X), fitted(codes).predict_proba(X))
    assert model.predict(X).tolist() == np.asarray(label).ravel().tolist()
    model.save_model(tmp_path / "model.json")
    loaded = XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


def test_intervals_are_labels():
    label = pd.cut(pd.Series(X[:, 0]), [-9, 0, 9])
    assert fitted(label).predict(X).tolist() == label.tolist()


def test_codes_predict_as_int64():
    assert fitted(two.astype(np.float32)).predict(X).dtype == np.int64


@pytest.mark.parametrize(
    ("only", "classes"), [(0, [0, 1]), (1, [0, 1]), (True, [False, True]), ("a", ["a"]), (7, [7])]
)
def test_one_class(only, classes):
    model = fitted(np.full(200, only))
    assert model.classes_.tolist() == classes
    assert (model.predict(X) == only).all()
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (200, len(classes))
    assert (probabilities[:, classes.index(only)] > 0.99).all()


@pytest.mark.parametrize("label", [two, three])
def test_no_rows_keep_their_columns(label):
    assert fitted(label).predict_proba(X[:0]).shape == (0, label.max() + 1)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (np.where(np.arange(200) == 7, np.nan, two), "row 7"),
        ([*words[:7], None, *words[8:]], "row 7"),
        ([*words[:7], np.nan, *words[8:]], "row 7"),
        (pd.Series([*words[:7], None, *words[8:]], dtype="string"), "row 7"),
        (X[:, 0], "continuous"),
        (["a", 1] * 100, "one type"),
        (np.c_[three, two], "2-D"),
    ],
)
def test_bad_labels_are_refused(label, message):
    with pytest.raises(XGBoostError, match=message):
        fitted(label)


@pytest.mark.parametrize("other", [np.full(200, "odd"), three])
def test_an_unknown_evaluation_label_is_named(other):
    with pytest.raises(XGBoostError, match=r"eval_set\[0\].*row 0"):
        XGBClassifier().fit(X, words, eval_set=[(X, other)])


def test_continuing_keeps_the_earlier_classes():
    first, rows = fitted(words), words != "high"
    second = XGBClassifier(n_estimators=1).fit(X[rows], words[rows], xgb_model=first.get_booster())
    assert second.predict(X).tolist() == words.tolist()
    with pytest.raises(XGBoostError, match="classes"):
        XGBClassifier().fit(X, three, xgb_model=first)


def test_logitraw_gives_probabilities_and_cuts_at_zero():
    model = fitted(rng.integers(0, 2, 200), objective="binary:logitraw")
    margins = model.predict(X, output_margin=True)
    assert ((margins > 0) & (margins < 0.5)).any()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-margins)), rtol=1e-5)
    np.testing.assert_array_equal(model.predict(X), margins > 0)


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
def test_two_classes_under_a_multiclass_objective(objective):
    model = fitted(two, objective=objective)
    np.testing.assert_array_equal(model.predict(X), two)
    np.testing.assert_array_equal(model.predict_proba(X).argmax(1), two)


def test_a_multiclass_fit_leaves_no_trace_on_a_binary_one():
    model = fitted(three).fit(X, two)
    assert model.objective == "binary:logistic"
    np.testing.assert_array_equal(model.predict_proba(X), fitted(two).predict_proba(X))


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 50}, {"low": 2, "high": 3, "médian": 4}])
def test_class_weight_is_a_sample_weight(class_weight):
    expected = fitted(words, compute_sample_weight(class_weight, words))
    np.testing.assert_allclose(
        fitted(words, class_weight=class_weight).predict_proba(X), expected.predict_proba(X), atol=1e-6
    )


def test_balancing_counts_sample_weights():
    model = XGBClassifier(n_estimators=0, class_weight="balanced").fit(X, two, 1 + 9 * two)
    np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=1e-6)


@pytest.mark.parametrize("class_weight", ["balance", {"1": 5}, {1: -1}])
def test_bad_class_weights_are_refused(class_weight):
    with pytest.raises(XGBoostError, match="class_weight"):
        fitted(two, class_weight=class_weight)


@pytest.mark.parametrize(
    ("objective", "shape", "n_classes"),
    [
        (None, 200, 2),
        ("binary:logitraw", 200, 2),
        (None, 200, 3),
        ("multi:softmax", 200, 3),
        (None, (200, 2), 2),
    ],
)
def test_metrics_of_classes_get_classes(objective, shape, n_classes):
    label = rng.integers(0, n_classes, shape)
    model = XGBClassifier(objective=objective, n_estimators=2, eval_metric=accuracy_score)
    model.fit(X, label, eval_set=[(X, label)], verbose=False)
    assert model.evals_result()["validation_0"]["accuracy_score"][-1] == model.score(X, label)
