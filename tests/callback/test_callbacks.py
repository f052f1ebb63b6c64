"""The built-in callbacks and the order in which callbacks run."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn.metrics
from support import oracle

from hornbeam import callback
from hornbeam.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    LossThreshold,
    TrainingCallback,
    TrainingCheckPoint,
    stopping,
)
from hornbeam.callback.stopping import larger_is_better
from hornbeam.core import Booster, DMatrix, XGBoostError
from hornbeam.training import train

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3)).round(1)
y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=400)


def run(n_rounds=100, params=None, label=y, **arguments):
    scores = {}
    dtrain, dvalid = DMatrix(X[:300], label[:300]), DMatrix(X[300:], label[300:])
    evals = [(dtrain, "train"), (dvalid, "valid")]
    booster = train(params, dtrain, n_rounds, evals, evals_result=scores, verbose_eval=False, **arguments)
    return booster, scores


def scripted(name, scores):
    """A metric that gives each evaluation set the listed scores, one a round."""
    remaining = iter(np.repeat(scores, 2))
    return lambda *_: (name, next(remaining))


def test_the_last_metric_of_the_last_set_decides():
    booster, scores = run(params={"eval_metric": ["rmse", "mae"]}, early_stopping_rounds=4)
    assert booster.best_iteration == np.argmin(scores["valid"]["mae"])
    assert booster.best_score == min(scores["valid"]["mae"])
    assert booster.num_boosted_rounds() == booster.best_iteration + 5


def test_named_data_and_metric():
    booster, _ = run(30, callbacks=[EarlyStopping(rounds=2, data_name="train", metric_name="rmse")])
    assert booster.best_iteration == 29
    for names in ({"data_name": "test"}, {"metric_name": "auc"}):
        with pytest.raises(XGBoostError, match=next(iter(names))):
            run(callbacks=[EarlyStopping(rounds=2, **names)])


def test_min_delta_must_be_beaten_strictly():
    metric = scripted("loss", [8, 7, 6.5, 6, 6, 5.5])
    booster, _ = run(6, custom_metric=metric, callbacks=[EarlyStopping(rounds=3, min_delta=1)])
    assert (booster.best_iteration, booster.num_boosted_rounds()) == (2, 6)


@pytest.mark.parametrize(
    ("name", "maximize", "best"),
    [
        ("r2_score", None, 2),
        ("auc", None, 2),
        ("pred_err", None, 1),
        ("pred_err", True, 2),
        ("auc", False, 1),
    ],
)
def test_direction(name, maximize, best):
    metric = scripted(name, [2, 1, 3, 2])
    assert run(4, custom_metric=metric, maximize=maximize, early_stopping_rounds=9)[0].best_iteration == best


def test_directions_agree_with_scikit_learns_scorers():
    for name in sklearn.metrics.get_scorer_names():
        scorer = sklearn.metrics.get_scorer(name)
        if not name.endswith("likelihood_ratio"):
            assert larger_is_better(scorer._score_func.__name__) == (scorer._sign > 0), name


def test_one_stopper_serves_two_fits():
    stopper = EarlyStopping(rounds=3)
    run(callbacks=[stopper])
    reused, _ = run(label=y * 100, callbacks=[stopper])
    fresh, _ = run(label=y * 100, early_stopping_rounds=3)
    assert reused.best_iteration == fresh.best_iteration > 0


@pytest.mark.parametrize("score", [np.nan, np.inf])
def test_an_undefined_metric_is_refused(score):
    with pytest.raises(XGBoostError, match=r"`odd`.*undefined.*`valid`"):
        run(custom_metric=lambda *_: ("odd", score), early_stopping_rounds=2)


@pytest.mark.filterwarnings("ignore")
def test_auc_on_one_class_is_refused():
    label = np.r_[y[:300] > 0, np.zeros(100)]
    with pytest.raises(XGBoostError, match=r"(?i)auc"):
        run(
            params={"objective": "binary:logistic", "eval_metric": "auc"},
            label=label,
            early_stopping_rounds=2,
        )


@pytest.mark.parametrize("params", [{}, {"booster": "gblinear"}, {"rate_drop": 0.5}])
def test_save_best_keeps_the_best_rounds_model(params):
    metric = scripted("loss", [3, 2, 1, 4, 5])
    best, _ = run(5, params, custom_metric=metric, callbacks=[EarlyStopping(rounds=2, save_best=True)])
    assert (best.best_iteration, best.best_score, best.num_boosted_rounds()) == (2, 1, 3)
    np.testing.assert_array_equal(best.predict(DMatrix(X)), run(3, params)[0].predict(DMatrix(X)))


def test_best_iteration_counts_earlier_rounds():
    booster, _ = run(
        3, xgb_model=run(5)[0], custom_metric=scripted("loss", [2, 1, 3]), early_stopping_rounds=5
    )
    assert booster.best_iteration == 6


def test_callbacks_run_first_see_the_best_round_and_can_stop():
    seen = []

    class Watch(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            seen.append(model.attr("best_iteration"))
            return epoch == 3

    metric = scripted("loss", [2, 1, 3, 0])
    booster, _ = run(custom_metric=metric, callbacks=[Watch()], early_stopping_rounds=9)
    assert seen == [None, "0", "1", "1"]
    assert (booster.best_iteration, booster.num_boosted_rounds()) == (1, 4)


def test_a_hook_that_drops_the_model_is_named():
    class Forgetful(TrainingCallback):
        def before_training(self, model):
            pass

    with pytest.raises(TypeError, match=r"Forgetful\.before_training"):
        run(callbacks=[Forgetful()])


def test_loss_threshold_stops_at_the_first_round_below_it():
    booster, scores = run(callbacks=[LossThreshold(1.5)], early_stopping_rounds=50)
    losses = scores["valid"]["rmse"]
    assert losses[-1] < 1.5 <= min(losses[:-1])
    assert booster.best_iteration == len(losses) - 1
    rising = scripted("auc", [0.5, 0.8, 0.95, 1])
    assert run(custom_metric=rising, callbacks=[LossThreshold(0.9)])[0].num_boosted_rounds() == 3


def test_time_budget(monkeypatch):
    ticks = iter(range(100))
    monkeypatch.setattr(stopping, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    assert run(time_budget=3.5)[0].num_boosted_rounds() == 4


def test_the_schedule_is_xgboosts():
    xgb, rates = oracle(), [0.8, 0.1, 0.5, 0.2]
    params = {"max_depth": 2}
    theirs = xgb.train(params, xgb.DMatrix(X, y), 4, callbacks=[xgb.callback.LearningRateScheduler(rates)])
    for schedule in (rates, np.array(rates), rates.__getitem__):
        ours = train(params, DMatrix(X, y), 4, callbacks=[LearningRateScheduler(schedule)])
        np.testing.assert_allclose(ours.predict(DMatrix(X)), theirs.predict(xgb.DMatrix(X)), atol=1e-4)
    with pytest.raises(XGBoostError, match="learning_rates"):
        run(9, callbacks=[LearningRateScheduler(rates)])


def test_monitor_logs_each_period_and_the_last_round():
    lines = []
    _, scores = run(6, callbacks=[EvaluationMonitor(period=4, logger=lines.append)])
    assert lines == [
        f"[{i}]\ttrain-rmse:{scores['train']['rmse'][i]:.5f}\tvalid-rmse:{scores['valid']['rmse'][i]:.5f}\n"
        for i in (0, 4, 5)
    ]


def test_checkpoints(tmp_path):
    saving = [TrainingCheckPoint(tmp_path, interval=2), TrainingCheckPoint(tmp_path, "p", True, 4)]
    run(5, xgb_model=run(3)[0], callbacks=saving)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model_5.ubj", "model_7.ubj", "p_7.pkl"]
    assert Booster(model_file=tmp_path / "model_5.ubj").num_boosted_rounds() == 6
    assert pickle.loads((tmp_path / "p_7.pkl").read_bytes()).num_boosted_rounds() == 8


def test_every_xgboost_callback_exists():
    assert set(oracle().callback.__all__) <= set(callback.__all__)
