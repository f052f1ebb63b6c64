"""Wrong parameters are named; early stopping, resuming and loading remember what they should."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from support.fronts import Everywhere, plane, r2, refused_everywhere, reloaded

import hornbeam as hb
from hornbeam.core import XGBoostError

X, Y = plane()
NOISE = np.random.default_rng(1).normal(size=300) * 2
TRAIN, VALID = (X[:200], (Y + NOISE)[:200]), (X[200:], Y[200:])


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ({"max_dept": 1, "verbosity": 0}, "max_dept.*max_depth"),
        ({"eta": 0.01, "learning_rate": 0.9}, "eta.*learning_rate|learning_rate.*eta"),
        ({"rounds": -5}, "n_estimators|num_boost_round"),
        ({"learning_rate": np.nan}, "learning_rate"),
        ({"learning_rate": 30, "rounds": 100}, r"diverged in round \d+"),
        ({"interaction_constraints": "[[0, 99]]"}, "interaction_constraints.*99"),
        ({"monotone_constraints": [1, 0, 0, 0]}, "monotone_constraints"),
    ],
)
def test_a_wrong_parameter_is_named(arguments, match):
    refused_everywhere(match, X, Y, **arguments)


def test_retired_and_inapplicable_parameters_change_nothing():
    idle = Everywhere(X, Y, use_label_encoder=False, silent=1, huber_slope=3, top_k=1)
    assert_array_equal(idle.predict(X), Everywhere(X, Y).predict(X))


def test_no_rounds_predict_the_mean():
    assert_allclose(Everywhere(X, Y + 100, rounds=0).predict(X), Y.mean() + 100, rtol=1e-6)


def test_n_estimators_gives_cv_its_rounds():
    assert len(hb.cv({"n_estimators": 3}, hb.DMatrix(X, Y))) == 3


def test_a_nan_gradient_names_its_round():
    def gradients(y, margins):
        return np.r_[np.nan, (margins - y)[1:]], np.ones(len(y))

    with pytest.raises(XGBoostError, match="round 0"):
        hb.XGBRegressor(objective=gradients).fit(X, Y)
    for run in (hb.train, hb.cv):
        with pytest.raises(XGBoostError, match="round 0"):
            run({}, hb.DMatrix(X, Y), obj=lambda margins, data: gradients(data.get_label(), margins))


def test_monotone_constraints_come_as_a_list_and_not_for_categories():
    sweep = np.linspace(-3, 3, 50)[:, None] * [1, 0, 0]
    for signs in ([1, 0, 0], (1,)):
        assert (np.diff(Everywhere(X, Y + NOISE, monotone_constraints=signs).predict(sweep)) >= 0).all()
    frame = pd.DataFrame({"kind": np.where(Y > 0, "a", "b")})
    refused_everywhere("kind", frame, Y, monotone_constraints=[1])


def test_estimators_stop_at_the_best_round_and_boosters_do_not():
    model = hb.XGBRegressor(early_stopping_rounds=5).fit(*TRAIN, eval_set=[TRAIN, VALID], verbose=False)
    best = int(np.argmin(model.evals_result()["validation_1"]["rmse"]))
    for each in (model, reloaded(model), pickle.loads(pickle.dumps(model))):
        booster = each.get_booster()
        assert (each.best_iteration, booster.num_boosted_rounds()) == (best, best + 6)
        assert_array_equal(each.predict(X), booster[: best + 1].inplace_predict(X))
        assert_array_equal(booster.predict(hb.DMatrix(X)), each.predict(X, iteration_range=(0, best + 6)))
        further = hb.XGBRegressor(n_estimators=3).fit(*TRAIN, xgb_model=booster)
        assert_array_equal(further.predict(X), further.get_booster().inplace_predict(X))


@pytest.mark.parametrize(
    ("name", "score"), [("r2_score", r2_score), ("pred_err", lambda y, p: np.abs(y - p).mean())]
)
def test_cv_knows_which_way_a_metric_improves(name, score):
    history = hb.cv(
        {},
        hb.DMatrix(X, Y),
        12,
        custom_metric=lambda predicted, data: (name, score(data.get_label(), predicted)),
        early_stopping_rounds=2,
    )
    assert len(history) > 8


def test_one_stopper_serves_estimators_and_cv_in_turn():
    stopper = hb.callback.EarlyStopping(rounds=3)
    model = hb.XGBRegressor(callbacks=[stopper])
    first = model.fit(*TRAIN, eval_set=[VALID], verbose=False).evals_result()
    assert len(hb.cv({}, hb.DMatrix(X, Y * 100), 8, callbacks=[stopper])) == 8
    assert model.fit(*TRAIN, eval_set=[VALID], verbose=False).evals_result() == first


@pytest.mark.filterwarnings("ignore")
def test_a_classifier_does_not_stop_on_an_undefined_metric():
    model = hb.XGBClassifier(eval_metric="auc", early_stopping_rounds=2)
    with pytest.raises(XGBoostError, match="auc"):
        model.fit(X, Y > 0, eval_set=[(X[Y > 0], Y[Y > 0] > 0)], verbose=False)


def test_a_sampled_fit_resumes_from_a_file_with_the_same_bits():
    sampled = {"subsample": 0.5, "colsample_bynode": 0.7}
    straight, half = (Everywhere(X, Y, rounds=rounds, **sampled) for rounds in (10, 5))
    estimator = reloaded(half.estimator)
    assert_array_equal(estimator.fit(X, Y, xgb_model=estimator).predict(X), straight.predict(X))
    booster = hb.train({}, hb.DMatrix(X, Y), 5, xgb_model=reloaded(half.booster))
    assert_array_equal(booster.inplace_predict(X), straight.predict(X))


def test_the_missing_marker_is_remembered():
    x, y = np.where(X > 1, -999, X), Y
    fitted = Everywhere(x, y, reading={"missing": -999})
    assert_array_equal(fitted.predict(x), fitted.predict(np.where(X > 1, np.nan, X)))
    assert r2(y, fitted.predict(x)) > 0.95


def _with_tree_field(raw, field, value):
    document = json.loads(raw)
    document["learner"]["gradient_booster"]["model"]["trees"][1][field][0] = value
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("damage", "match"),
    [
        (lambda raw: _with_tree_field(raw, "left_children", 0), "tree 1.*node"),
        (lambda raw: _with_tree_field(raw, "right_children", 999), "tree 1.*node"),
        (lambda raw: _with_tree_field(raw, "split_indices", 7), "tree 1.*node"),
        (lambda raw: b"", "empty"),
        (lambda raw: raw[:-99], "cut|truncated"),
        (lambda raw: pickle.dumps(raw), "pickle"),
    ],
)
def test_a_damaged_file_is_refused_and_the_model_kept(damage, match):
    estimator = hb.XGBRegressor(n_estimators=2).fit(X, Y)
    booster, before = estimator.get_booster(), estimator.predict(X)
    raw = bytearray(damage(booster.save_raw("json")))
    for load in (estimator.load_model, booster.load_model, lambda raw: estimator.fit(X, Y, xgb_model=raw)):
        with pytest.raises(XGBoostError, match=match):
            load(raw)
    assert_array_equal(estimator.predict(X), before)


def test_the_format_is_told_from_the_content(tmp_path):
    model, fresh = hb.XGBRegressor(n_estimators=2).fit(X, Y), hb.XGBRegressor()
    (tmp_path / "model.json").write_bytes(model.get_booster().save_raw("ubj"))
    fresh.load_model(tmp_path / "model.json")
    assert_array_equal(fresh.predict(X), model.predict(X))
