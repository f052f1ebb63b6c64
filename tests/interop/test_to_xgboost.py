"""Models converted to XGBoost's classes: by themselves, and in the tools that need those classes."""

import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import ecosystem, oracle
from support.ecosystem import FRAME, SMALL, X, y

import hornbeam

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name, value in ecosystem.OFFLINE.items():
        monkeypatch.setenv(name, value)


def converted(model):
    oracle()
    return model.to_xgboost()


@pytest.mark.parametrize(
    ("name", "label", "params"),
    [
        ("XGBModel", y, {}),
        ("XGBRegressor", y, {"monotone_constraints": [1, 0], "interaction_constraints": [[0, 1], [2]]}),
        ("XGBRegressor", y, {"min_child_samples": 9, "eta": 0.1, "rate_drop": 0.5}),
        ("XGBRegressor", y, {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]}),
        ("XGBRegressor", y, {"booster": "gblinear"}),
        ("XGBRegressor", y, {"early_stopping_rounds": 1, "validation_fraction": 0.3, "learning_rate": 1.5}),
        ("XGBRFRegressor", y, {}),
        ("XGBClassifier", (y > 5) * 1, {"class_weight": "balanced"}),
        ("XGBClassifier", np.digitize(y, [4, 7]), {}),
        ("XGBClassifier", np.c_[y > 4, y > 7, y < 5] * 1, {}),
        ("XGBRanker", (y > 5) * 1, {}),
    ],
)
def test_an_estimator_predicts_the_same_and_can_be_refitted(name, label, params):
    queries = {"qid": np.arange(300) // 30} if name == "XGBRanker" else {}
    ours = getattr(hornbeam, name)(**SMALL, **params).fit(FRAME, label, **queries)
    theirs = converted(ours)
    assert type(theirs) is getattr(oracle(), name)
    for method in ("predict", "predict_proba"):
        if hasattr(ours, method):
            assert_allclose(getattr(theirs, method)(FRAME), getattr(ours, method)(FRAME), atol=1e-5)
    again = clone(theirs).set_params(early_stopping_rounds=None).fit(FRAME, label, **queries)
    assert again.predict(FRAME).shape == ours.predict(FRAME).shape


def test_missing_goes_along_and_classes_become_positions():
    data, labels = np.nan_to_num(X, nan=-999), np.where(y > 5, "yes", "no")
    ours = hornbeam.XGBClassifier(**SMALL, missing=-999).fit(data, labels)
    assert_array_equal(ours.classes_[converted(ours).predict(data)], ours.predict(data))


def test_a_booster_keeps_its_parameters_and_attributes():
    params = {"eta": 0.125, "max_depth": 2, "nthread": 1, "objective": "reg:tweedie"}
    ours = hornbeam.train(params, hornbeam.DMatrix(FRAME, np.abs(y)), 3)
    ours.set_attr(note="kept")
    theirs = converted(ours)
    trees = json.loads(theirs.save_config())["learner"]["gradient_booster"]["tree_train_param"]
    assert (trees["eta"], trees["max_depth"], theirs.attr("note")) == ("0.125", "2", "kept")
    assert_allclose(theirs.inplace_predict(FRAME), ours.inplace_predict(FRAME), rtol=1e-5)


def test_without_xgboost_the_error_gives_both_ways_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(ImportError, match=r"pip install xgboost.*alias_as_xgboost"):
        ecosystem.fitted()[0].to_xgboost()


@pytest.mark.parametrize("check", [ecosystem.check_shap, ecosystem.check_treelite, ecosystem.check_onnx])
def test_tools(check):
    check(converted)


def test_mlflow(tmp_path):
    ecosystem.check_mlflow(converted, tmp_path)


def test_treelite_reads_our_file_with_no_conversion(tmp_path):
    import treelite

    model = ecosystem.fitted()[0]
    model.save_model(tmp_path / "model.ubj")
    imported = treelite.frontend.load_xgboost_model(tmp_path / "model.ubj")
    assert_allclose(treelite.gtil.predict(imported, X, nthread=1).ravel(), model.predict(X), atol=1e-5)


def test_optuna_prunes_through_a_plain_callback():
    import optuna

    class Report(hornbeam.callback.TrainingCallback):
        def __init__(self, trial, key):
            self.trial, (self.data, self.metric) = trial, key.split("-")

        def after_iteration(self, model, epoch, evals_log):
            self.trial.report(np.ravel(evals_log[self.data][self.metric][-1])[0], epoch)
            if self.trial.should_prune():
                raise optuna.TrialPruned
            return False

    ecosystem.check_pruning(Report)


@pytest.mark.parametrize("from_file", [False, True])
def test_a_mark_for_old_releases_does_not_hinder_the_newest(from_file):
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9], "rate_drop": 0.5}
    booster = hornbeam.train(params, hornbeam.DMatrix(X, y), 5)
    rows = oracle().DMatrix(X)
    copy = oracle().Booster(model_file=booster.save_raw()) if from_file else booster.to_xgboost()
    assert copy.num_boosted_rounds() == 5
    ours = booster.predict(hornbeam.DMatrix(X), pred_contribs=True)
    assert_allclose(copy.predict(rows, pred_contribs=True), ours, atol=1e-4)
