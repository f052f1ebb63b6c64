"""`train`: rounds, evaluation, continuing and interruption."""

import threading

import numpy as np
import pytest
from support import oracle

from hornbeam.callback import TrainingCallback
from hornbeam.core import DMatrix, XGBoostError
from hornbeam.training import train

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3)).round(1)
y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=400) + 100


@pytest.fixture
def dtrain():
    return DMatrix(X[:300], y[:300])


@pytest.fixture
def dvalid():
    return DMatrix(X[300:], y[300:])


def test_scores_and_printed_lines_are_xgboosts(capsys):
    xgb = oracle()
    seen = []
    for run, matrix in ((train, DMatrix), (xgb.train, xgb.DMatrix)):
        data, scores = matrix(X, y - 100), {}
        params = [("max_depth", 2), ("eval_metric", "mae"), ("eval_metric", "rmse")]
        run(params, data, 8, evals=[(data, "train")], evals_result=scores, verbose_eval=3)
        lines = capsys.readouterr().out.splitlines()
        seen.append((scores["train"], [[cell.split(":")[0] for cell in line.split("\t")] for line in lines]))
    (ours, our_lines), (theirs, their_lines) = seen
    assert our_lines == their_lines
    assert list(ours) == list(theirs)
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()), rtol=1e-5)


def test_n_estimators_gives_the_rounds_unless_they_are_given(dtrain):
    assert train({}, dtrain).num_boosted_rounds() == 10
    assert train({"n_estimators": 14}, dtrain).num_boosted_rounds() == 14
    assert train({"n_estimators": 14}, dtrain, 10).num_boosted_rounds() == 10


def test_zero_rounds_predict_the_intercept(dtrain):
    np.testing.assert_allclose(train({}, dtrain, 0).predict(dtrain), y[:300].mean(), rtol=1e-6)


@pytest.mark.parametrize(
    ("params", "arguments", "named"),
    [
        ({}, {"num_boost_round": -5}, "num_boost_round"),
        ({"n_estimators": 2.5}, {}, "n_estimators"),
        ({"max_dept": 1}, {}, "max_depth"),
        ({"eta": 0.01, "learning_rate": 0.9}, {}, "learning_rate"),
        ({}, {"early_stopping_rounds": 3}, "validation dataset"),
        ({}, {"time_budget": -1}, "time_budget"),
    ],
)
def test_bad_arguments_are_named(dtrain, params, arguments, named):
    with pytest.raises(XGBoostError, match=named):
        train(params, dtrain, **arguments)


def test_wrong_types_are_refused(dtrain):
    with pytest.raises(TypeError, match="dtrain"):
        train({}, X)
    with pytest.raises(TypeError, match="evals"):
        train({}, dtrain, evals=[(X, "a")])
    with pytest.raises(TypeError, match="TrainingCallback"):
        train({}, dtrain, callbacks=[print])


def test_names_may_hold_any_text_but_must_differ(dtrain, dvalid):
    scores = {}
    train({}, dtrain, 2, [(dvalid, "held-out: 1")], evals_result=scores, verbose_eval=False)
    assert len(scores["held-out: 1"]["rmse"]) == 2
    with pytest.raises(XGBoostError, match="own name"):
        train({}, dtrain, 2, [(dtrain, "a"), (dvalid, "a")])


def test_custom_objective_and_unrounded_metric(dtrain):
    def squared(margins, matrix):
        return margins - matrix.get_label(), np.ones(len(margins))

    scores = {}
    custom = train(
        {},
        dtrain,
        5,
        [(dtrain, "train")],
        squared,
        evals_result=scores,
        verbose_eval=False,
        custom_metric=lambda *_: ("tiny", 1e-9),
    )
    built_in = train({"base_score": 0.5}, dtrain, 5)
    np.testing.assert_allclose(custom.predict(dtrain), built_in.predict(dtrain), rtol=1e-5)
    assert scores["train"]["tiny"] == [1e-9] * 5


def test_resuming_from_a_file_equals_training_straight_on(dtrain, tmp_path):
    params = {"subsample": 0.5, "colsample_bynode": 0.7}
    train(params, dtrain, 5).save_model(tmp_path / "half.ubj")
    resumed = train(params, dtrain, 5, xgb_model=tmp_path / "half.ubj")
    np.testing.assert_array_equal(resumed.predict(dtrain), train(params, dtrain, 10).predict(dtrain))


def test_continuing_copies_the_model_and_clears_its_best_round(dtrain, dvalid):
    first = train({}, dtrain, 200, [(dvalid, "valid")], early_stopping_rounds=3, verbose_eval=False)
    n_rounds = first.num_boosted_rounds()
    second = train({}, dtrain, 4, xgb_model=first)
    assert (first.num_boosted_rounds(), second.num_boosted_rounds()) == (n_rounds, n_rounds + 4)
    assert first.best_iteration == n_rounds - 4
    assert not hasattr(second, "best_iteration")


def test_ctrl_c_offers_the_finished_rounds(dtrain):
    class Interrupt(TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            if epoch == 3:
                raise KeyboardInterrupt

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt) as caught:
        train({"nthread": 2}, dtrain, 10, callbacks=[Interrupt()])
    np.testing.assert_array_equal(caught.value.booster.predict(dtrain), train({}, dtrain, 3).predict(dtrain))
    assert threading.active_count() == threads


def test_the_rate_holds_after_a_first_round_with_no_split():
    """Light rows that allow no split make training grow a trial tree, at a rate of 1."""
    data = DMatrix(np.zeros((8, 1)), [1, 1, 1, 1, 1, 1, 0, 0], weight=np.full(8, 0.5))
    booster = train({"objective": "binary:logistic", "eta": 0.01, "base_score": 0.5}, data, 3)
    leaves = [tree.values[0, 0] for tree in booster.model.learner.trees]
    assert leaves == pytest.approx([0.005] * 3, rel=0.02)
