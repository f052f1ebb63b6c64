"""`fit` and what the fitted estimator predicts."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, r2_score

import hornbeam
from hornbeam.callback import TrainingCallback
from hornbeam.core import DMatrix, XGBoostError
from hornbeam.sklearn import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor
from hornbeam.training.splits import hold_out

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 3))
y = 2 * X[:, 0] + X[:, 1] + rng.normal(size=400)
frame = pd.DataFrame(X, columns=list("abc"))


def stopped(**params):
    model = XGBRegressor(early_stopping_rounds=3, **params)
    return model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)


def test_rows_and_columns_match_by_position():
    expected = XGBRegressor(n_estimators=3).fit(X, y)
    shuffled = pd.Series(y, index=rng.permutation(400))
    named = XGBRegressor(n_estimators=3).fit(frame, shuffled, eval_set=[(X, y)], verbose=False)
    assert list(named.feature_names_in_) == ["a", "b", "c"]
    assert not hasattr(expected, "feature_names_in_")
    for model, data in ((named, X), (expected, frame)):
        np.testing.assert_array_equal(model.predict(data), expected.predict(X))
        np.testing.assert_array_equal(model.apply(data), expected.apply(X))
    for method in (named.predict, named.apply):
        with pytest.raises(ValueError, match="feature_names mismatch"):
            method(frame[["c", "b", "a"]])
        with pytest.raises(ValueError):
            method(X[:, 1:])


@pytest.mark.parametrize("estimator", [XGBRegressor, XGBClassifier])
def test_wrong_shapes(estimator):
    label = np.digitize(y, [-1, 1])
    with pytest.raises(XGBoostError, match=r"(?s)(?=.*200)(?=.*400)"):
        estimator().fit(X[:200], label)
    model = estimator(n_estimators=1).fit(X, label)
    assert model.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="reshape"):
        model.predict(X[0])


@pytest.mark.parametrize(
    ("params", "arguments", "named"),
    [
        ({"max_dept": 1}, {}, "max_depth"),
        ({"eta": 0.1, "learning_rate": 0.2}, {}, "eta"),
        ({"importance_type": "gian"}, {}, "importance_type"),
        ({"n_estimators": -5}, {}, "n_estimators"),
        ({"learning_rate": np.nan}, {}, "learning_rate"),
        ({"learning_rate": 30}, {}, "round"),
        ({"class_weight": "balanced"}, {}, "XGBClassifier"),
        ({"early_stopping_rounds": 2}, {}, "validation_fraction"),
        ({"validation_fraction": 1}, {}, "validation_fraction"),
        ({}, {"eval_set": (X, y)}, "eval_set"),
        ({}, {"eval_set": [(X, y)], "sample_weight_eval_set": []}, "sample_weight_eval_set"),
        ({"objective": lambda label, margin: None}, {"sample_weight": np.ones(400)}, "sample_weight"),
    ],
)
def test_bad_arguments_are_named_at_fit(params, arguments, named):
    model = XGBRegressor(**params)
    with pytest.raises(XGBoostError, match=named):
        model.fit(X, y, **arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_retired_and_inapplicable_parameters_are_accepted():
    plain = XGBRegressor(n_estimators=2).fit(X, y)
    cluttered = XGBRegressor(n_estimators=2, use_label_encoder=False, silent=1, huber_slope=2).fit(X, y)
    np.testing.assert_array_equal(cluttered.predict(X), plain.predict(X))


def test_zero_rounds_predict_the_mean():
    np.testing.assert_allclose(
        XGBRegressor(n_estimators=0).fit(X, y + 100).predict(X), y.mean() + 100, rtol=1e-6
    )


def test_prediction_stops_at_the_best_round():
    model = stopped()
    booster, end = model.get_booster(), model.best_iteration + 1
    assert booster.num_boosted_rounds() == end + 3
    for rounds, expected in ((None, (0, end)), ((0, 0), (0, end)), ((0, end + 3), (0, 0))):
        np.testing.assert_array_equal(
            model.predict(X, iteration_range=rounds), booster.predict(DMatrix(X), iteration_range=expected)
        )
    assert model.apply(X).shape == (400, end)


def test_shap_values_sum_to_the_prediction():
    model = stopped()
    values = model.shap_values(X[:20])
    assert values.shape == (20, 4)
    np.testing.assert_allclose(values.sum(1), model.predict(X[:20]), atol=1e-4)


def test_continuing_uses_the_new_trees():
    first = stopped()
    second = XGBRegressor(n_estimators=30).fit(X[:300], y[:300], xgb_model=first)
    straight = XGBRegressor(n_estimators=first.best_iteration + 34).fit(X[:300], y[:300])
    np.testing.assert_array_equal(second.predict(X), straight.predict(X))


def test_a_refit_forgets_the_last_one():
    model = stopped().set_params(early_stopping_rounds=None, n_estimators=20).fit(X[:, :2], y)
    assert not hasattr(model, "best_iteration")
    with pytest.raises(XGBoostError, match="eval_set"):
        model.evals_result()
    fresh = XGBRegressor(n_estimators=20).fit(X[:, :2], y)
    np.testing.assert_array_equal(model.predict(X[:, :2]), fresh.predict(X[:, :2]))


def test_set_params_reaches_the_booster_but_not_its_predictions():
    model = XGBRegressor(n_estimators=3).fit(X, y)
    before = model.predict(X)
    model.set_params(n_jobs=1, learning_rate=0.01, objective="count:poisson", base_score=5)
    assert (model.get_booster().params.nthread, model.get_booster().params.eta) == (1, 0.01)
    np.testing.assert_array_equal(model.predict(X), before)
    with pytest.raises(XGBoostError, match="max_depth"):
        model.set_params(n_estimators=9, max_depth=-1)
    assert (model.n_estimators, model.max_depth) == (3, None)


def test_ctrl_c_leaves_the_estimator_as_it_was():
    class Interrupt(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 1:
                raise KeyboardInterrupt

    model = XGBClassifier(n_estimators=4).fit(X, y > 0)
    before, words = model.predict_proba(X), np.array(["low", "mid", "top"])[np.digitize(y, [-1, 1])]
    with pytest.raises(KeyboardInterrupt) as caught:
        model.set_params(callbacks=[Interrupt()]).fit(X, words)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    assert model.classes_.tolist() == [False, True]
    resumed = XGBClassifier(n_estimators=2).fit(X, words, xgb_model=caught.value.booster)
    np.testing.assert_array_equal(resumed.predict(X), XGBClassifier(n_estimators=4).fit(X, words).predict(X))


def test_a_custom_objective_gets_the_weights():
    def squared(label, margin, sample_weight):
        return (margin - label) * sample_weight, sample_weight

    weights = rng.integers(1, 4, 400)
    custom = XGBRegressor(objective=squared, n_estimators=3, max_depth=2).fit(X, y, weights)
    built_in = XGBRegressor(base_score=0.5, n_estimators=3, max_depth=2).fit(X, y, weights)
    np.testing.assert_allclose(custom.predict(X), built_in.predict(X), atol=1e-5)


def test_scikit_learns_metrics_are_logged_and_their_direction_known():
    model = stopped(eval_metric=["mae", mean_absolute_error, partial(mean_pinball_loss, alpha=0.9), r2_score])
    scores = model.evals_result()["validation_0"]
    assert list(scores) == ["mae", "mean_absolute_error", "mean_pinball_loss", "r2_score"]
    np.testing.assert_allclose(scores["mae"], scores["mean_absolute_error"], rtol=1e-6)
    assert model.best_iteration == np.argmax(scores["r2_score"]) > 2
    assert model.best_score == pytest.approx(model.score(X[300:], y[300:]))


def test_validation_fraction_equals_holding_the_rows_out():
    weights = rng.uniform(1, 2, 400)
    model = XGBRegressor(early_stopping_rounds=3, validation_fraction=0.25, random_state=5).fit(
        frame, y, weights
    )
    kept, held = hold_out(np.arange(len(y)), 0.25, 5)
    assert len(held) == 100
    by_hand = XGBRegressor(early_stopping_rounds=3).fit(
        X[kept],
        y[kept],
        weights[kept],
        eval_set=[(X[held], y[held])],
        sample_weight_eval_set=[weights[held]],
        verbose=False,
    )
    assert model.evals_result() == by_hand.evals_result()


def test_validation_fraction_is_stratified():
    held = []
    label = np.repeat([0, 1, 2], [389, 10, 1])
    metric = lambda truth, _: held.append(np.bincount(truth.astype(int), minlength=3).tolist()) or 0  # noqa: E731
    for seed in range(3):
        XGBClassifier(n_estimators=1, validation_fraction=0.2, eval_metric=metric, random_state=seed).fit(
            X, label
        )
    assert held == [[78, 2, 0]] * 3


def test_time_budget_ends_the_fit():
    model = XGBRegressor(n_estimators=10**6, time_budget=1e-9).fit(X, y)
    assert model.get_booster().num_boosted_rounds() == 1


def test_a_random_generator_is_a_seed():
    first, second = (
        XGBRegressor(n_estimators=2, subsample=0.5, random_state=np.random.RandomState(1)).fit(X, y)
        for _ in "ab"
    )
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    assert not np.array_equal(first.predict(X), second.fit(X, y).predict(X))


def test_min_child_samples_and_unseen_categories_pass_through():
    leaves = XGBRegressor(n_estimators=1, min_child_samples=60).fit(X, y).apply(X)
    assert np.unique(leaves, return_counts=True)[1].min() >= 60
    model = XGBRegressor(n_estimators=1, unseen_categories="error")
    model.fit(pd.DataFrame({"kind": np.where(y > 0, "a", "b")}), y)
    with pytest.raises(XGBoostError, match="kind"):
        model.predict(pd.DataFrame({"kind": ["z"]}))
    assert model.set_params(unseen_categories="missing").predict(pd.DataFrame({"kind": ["z"]})).shape == (1,)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("estimator", "label"), [(XGBRFRegressor, y), (XGBRFClassifier, y > 0)])
def test_a_forest_is_one_round_of_trees(estimator, label):
    model = estimator(n_estimators=7).fit(X, label)
    assert (model.get_booster().num_boosted_rounds(), model.apply(X).shape) == (1, (400, 7))
    assert model.score(X, label) > 0.8
    with pytest.raises(NotImplementedError, match="early_stopping_rounds"):
        estimator(early_stopping_rounds=2).fit(X, label)


@pytest.mark.filterwarnings("error")
def test_linear_coefficients_give_the_margins():
    model = XGBClassifier(booster="gblinear", n_estimators=10).fit(X, np.digitize(y, [-1, 1]))
    margins = X @ model.coef_.T + model.intercept_ + model.get_booster().model.base_score
    np.testing.assert_allclose(model.predict(X, output_margin=True), margins, atol=1e-4)
    assert model.feature_importances_.shape == (3, 3)
    assert stopped(booster="gblinear").predict(X).shape == (400,)
    assert not hasattr(stopped(), "coef_")


def test_a_metric_function_takes_the_default_metrics_name():
    def rmse(truth, predicted):
        return 7.0

    x, y = np.arange(20.0)[:, None], np.arange(20.0)
    model = hornbeam.XGBRegressor(n_estimators=2, eval_metric=rmse).fit(
        x, y, eval_set=[(x, y)], verbose=False
    )
    assert model.evals_result() == {"validation_0": {"rmse": [7.0, 7.0]}}
    with pytest.raises(ValueError, match="its own name"):
        model.set_params(eval_metric=["rmse", rmse]).fit(x, y, eval_set=[(x, y)], verbose=False)


def test_an_objective_object_is_told_the_round():
    class Squared(hornbeam.objective.Objective):
        def __init__(self):
            self.rounds = []

        def __call__(self, iteration, y_pred, dtrain):
            self.rounds.append(iteration)
            return y_pred - dtrain.get_label(), np.ones_like(y_pred)

    x, y, objective = np.arange(20.0)[:, None], np.arange(20.0), Squared()
    custom = hornbeam.XGBRegressor(n_estimators=3, objective=objective).fit(x, y)
    built_in = hornbeam.XGBRegressor(n_estimators=3, base_score=0.5).fit(x, y)
    assert objective.rounds == [0, 1, 2]
    np.testing.assert_allclose(custom.predict(x), built_in.predict(x), rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_probability_metric_copes_with_rows_that_lack_a_class(n_classes):
    from sklearn.metrics import log_loss

    x, y = np.arange(40.0)[:, None], np.arange(40) % n_classes
    model = hornbeam.XGBClassifier(n_estimators=2, eval_metric=log_loss)
    model.fit(x, y, eval_set=[(x[y > 0], y[y > 0])], verbose=False)
    built_in, theirs = model.evals_result()["validation_0"].values()
    np.testing.assert_allclose(theirs, built_in, rtol=1e-5)


def test_positional_arguments_are_in_xgboosts_order():
    for forest in (hornbeam.XGBRFRegressor(0.5, 0.6, 0.7, 0.9), hornbeam.XGBRFClassifier(0.5, 0.6, 0.7, 0.9)):
        found = forest.learning_rate, forest.subsample, forest.colsample_bynode, forest.reg_lambda
        assert found == (0.5, 0.6, 0.7, 0.9)
    assert (hornbeam.XGBModel(3, 8).max_depth, hornbeam.XGBModel(3, 8).max_leaves) == (3, 8)


def test_a_classifier_holds_out_whole_queries_without_regard_to_class(tmp_path):
    labels, queries = (y > 0).astype(int), np.arange(len(y)) // 10
    lines = (
        f"{label} qid:{query} 0:{value}" for label, query, value in zip(labels, queries, X[:, 0], strict=True)
    )
    (tmp_path / "rows.txt").write_text("\n".join(lines))
    seen = []

    def note_labels(truth, scores):
        seen.append(truth)
        return 0.0

    model = XGBClassifier(n_estimators=1, validation_fraction=0.3, random_state=3, eval_metric=note_labels)
    model.fit(f"{tmp_path}/rows.txt?format=libsvm", labels)
    assert seen[0].tolist() == labels[hold_out(queries, 0.3, 3)[1]].tolist()


@pytest.mark.parametrize("params", [{"booster": "gblinear", "learning_rate": 0.1}, {"rate_drop": 0.5}])
def test_a_model_that_no_slice_restores_ends_at_its_best_held_out_round(params):
    rows = np.random.default_rng(0).normal(size=(300, 31))
    model = XGBRegressor(early_stopping_rounds=10, validation_fraction=0.3, random_state=0, **params)
    model.fit(rows[:, 1:], rows[:, 1] + 2 * rows[:, 0])
    assert model.get_booster().num_boosted_rounds() == model.best_iteration + 1 < 90
