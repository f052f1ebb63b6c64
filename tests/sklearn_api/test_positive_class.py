"""`pos_label` gives the model of labels that are True for that class, under the user's own names."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import average_precision_score, f1_score, get_scorer, roc_auc_score

import hornbeam as hb

X = np.random.default_rng(0).normal(size=(600, 3))
RARE = X[:, 0] + np.sin(np.arange(600)) / 2 > 1
TEXT = np.where(RARE, "bad", "good")


@pytest.mark.parametrize(
    "labels", [TEXT, TEXT.astype(object), np.where(RARE, 3, 7), np.where(RARE, 0, 1), ~RARE]
)
@pytest.mark.parametrize(
    "objective", ["binary:logistic", "binary:logitraw", "binary:hinge", "multi:softprob"]
)
def test_everything_follows_the_named_class(labels, objective):
    positive = labels[RARE][0]
    metrics = ["aucpr", f1_score]
    settings = {"n_estimators": 5, "objective": objective, "eval_metric": metrics, "scale_pos_weight": 3}
    settings |= {"monotone_constraints": (1, 0, 0), "class_weight": "balanced"}
    named = hb.XGBClassifier(**settings, pos_label=positive).fit(
        X, labels, eval_set=[(X, labels)], verbose=False
    )
    flagged = hb.XGBClassifier(**settings).fit(X, RARE, eval_set=[(X, RARE)], verbose=False)
    assert_array_equal(named.classes_, np.unique(labels))
    assert (named.pos_label_, flagged.pos_label_) == (positive, True)
    assert named.evals_result() == flagged.evals_result()
    assert_array_equal(named.predict(X) == positive, flagged.predict(X))
    assert_array_equal(named.predict_proba(X), flagged.predict_proba(X)[:, ::-1])
    assert_array_equal(named.predict(X, output_margin=True), flagged.predict(X, output_margin=True))
    assert_array_equal(named.shap_values(X), flagged.shap_values(X))


def test_naming_the_later_class_changes_nothing():
    named, plain = (
        hb.XGBClassifier(n_estimators=3, pos_label=label).fit(X, TEXT) for label in ("good", None)
    )
    assert_array_equal(named.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize("model", [hb.XGBClassifier(n_estimators=5), hb.AutoClassifier(time_budget=0.01)])
def test_the_positive_class_is_saved_and_scorers_read_it_rightly(model, tmp_path):
    model = clone(model).set_params(pos_label="bad").fit(X, TEXT)
    model.save_model(tmp_path / "model.json")
    loaded = type(model)()
    loaded.load_model(tmp_path / "model.json")
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        assert (twin.pos_label, twin.pos_label_, twin.classes_.tolist()) == ("bad", "bad", ["bad", "good"])
        assert_array_equal(twin.predict_proba(X), model.predict_proba(X))
    margins = model.predict(X, output_margin=True)
    assert roc_auc_score(RARE, margins) > 0.9
    assert_allclose(model.shap_values(X).sum(axis=1), margins, atol=1e-4)
    assert get_scorer("roc_auc")(model, X, TEXT) == pytest.approx(roc_auc_score(RARE, margins))
    assert model.score(X, TEXT) >= 1 - RARE.mean()


def test_auto_scores_the_named_class():
    named = hb.AutoClassifier(pos_label="bad", eval_metric="aucpr", cv=2).fit(X[:200], TEXT[:200])
    flagged = hb.AutoClassifier(eval_metric="aucpr", cv=2).fit(X[:200], RARE[:200])
    assert named.evaluate(X, TEXT) == flagged.evaluate(X, RARE)
    assert_array_equal(named.predict_proba(X), flagged.predict_proba(X)[:, ::-1])


def test_continued_training_keeps_the_positive_class():
    first = hb.XGBClassifier(n_estimators=2, pos_label="bad").fit(X, TEXT)
    continued = hb.XGBClassifier(n_estimators=2, scale_pos_weight=1).fit(X, TEXT, xgb_model=first)
    unbroken = hb.XGBClassifier(n_estimators=4, pos_label="bad").fit(X, TEXT)
    assert continued.pos_label_ == "bad"
    assert_array_equal(continued.predict_proba(X), unbroken.predict_proba(X))
    with pytest.raises(ValueError, match="has the positive class 'bad'"):
        hb.XGBClassifier(pos_label="good").fit(X, TEXT, xgb_model=first)


@pytest.mark.parametrize(
    "model",
    [
        hb.XGBClassifier(scale_pos_weight=5),
        hb.XGBRFClassifier(eval_metric=["logloss", "aucpr"]),
        hb.AutoClassifier(eval_metric="aucpr", time_budget=0.01),
    ],
)
def test_the_alphabet_does_not_make_the_commoner_class_positive(model):
    with pytest.raises(ValueError, match="Set `pos_label` to 'bad', or to 'good'"):
        model.fit(X, TEXT)
    assert clone(model).fit(X, np.where(RARE, "yes", "no")).pos_label_ == "yes"
    assert clone(model).fit(X, ~RARE).pos_label_
    assert clone(model).set_params(pos_label="good").fit(X, TEXT).pos_label_ == "good"


@pytest.mark.parametrize(
    ("labels", "pos_label", "message"),
    [
        (TEXT, "worst", "the classes are"),
        (TEXT, 1, "the classes are"),
        (np.arange(600) % 3, 1, "there are 3"),
    ],
)
def test_a_positive_class_that_cannot_be_is_refused(labels, pos_label, message):
    with pytest.raises(ValueError, match=message):
        hb.XGBClassifier(pos_label=pos_label).fit(X, labels)


@pytest.mark.parametrize("labels", [TEXT, np.where(RARE, 0, 1)])
@pytest.mark.parametrize("metric", [f1_score, average_precision_score])
def test_a_metric_may_name_the_same_positive_class(labels, metric):
    positive, negative = labels[RARE][0], labels[~RARE][0]
    model = hb.XGBClassifier(n_estimators=2, max_depth=1, pos_label=positive)
    model.set_params(eval_metric=partial(metric, pos_label=positive))
    model.fit(X, labels, eval_set=[(X, labels)], verbose=False)
    predicted = model.predict(X) if metric is f1_score else model.predict_proba(X)[:, 0]
    logged = model.evals_result()["validation_0"][metric.__name__][-1]
    assert logged == pytest.approx(metric(labels, predicted, pos_label=positive))
    with pytest.raises(ValueError, match="estimator's positive class"):
        model.set_params(eval_metric=partial(metric, pos_label=negative)).fit(X, labels)


def test_the_first_class_is_refused_where_it_would_be_taken_for_the_second():
    with pytest.raises(ValueError, match="Invert `y`"):
        hb.XGBClassifier(pos_label=0).fit(X, (X > 0).astype(int))
    with pytest.raises(ValueError, match="get_booster"):
        hb.XGBClassifier(n_estimators=1, pos_label="bad").fit(X, TEXT).to_xgboost()


@pytest.mark.parametrize("labels", [TEXT.astype("S"), np.where(RARE, 0, 1).astype("M8[D]")])
def test_a_loaded_model_fits_again_with_any_kind_of_label(labels, tmp_path):
    hb.XGBClassifier(n_estimators=1, pos_label=labels[RARE][0]).fit(X, labels).save_model(tmp_path / "m.json")
    loaded = hb.XGBClassifier()
    loaded.load_model(tmp_path / "m.json")
    assert loaded.fit(X, labels).pos_label_ == labels[RARE][0]
