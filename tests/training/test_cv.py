"""`cv`: folds, history, models and out-of-fold predictions."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold
from support import oracle

from hornbeam.callback import TrainingCallback
from hornbeam.core import DMatrix, XGBoostError
from hornbeam.training import cv, train

rng = np.random.default_rng(0)
X = rng.integers(0, 6, size=(300, 3)).astype(float)
y = 2 * X[:, 0] + X[:, 1] + 3 * rng.normal(size=300)
binary = (y > 9).astype(int)
qid = np.sort(rng.integers(0, 20, 300))


def fold_labels(matrix, **arguments):
    """The labels that each fold trains and tests on."""
    seen = []

    def record(dtrain, dtest, params):
        seen.append((set(dtrain.get_label()), set(dtest.get_label())))
        return dtrain, dtest, params

    cv({}, matrix, 0, fpreproc=record, **arguments)
    return seen


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"nfold": 4, "seed": 7, "metrics": ["auc", "error"]},
        {"shuffle": False},
        {"stratified": True, "seed": 3},
        {"folds": KFold(3, shuffle=True, random_state=1)},
        {"early_stopping_rounds": 2},
    ],
)
def test_the_history_is_xgboosts(arguments):
    xgb, params = oracle(), {"objective": "binary:logistic", "max_depth": 2, "eta": 0.7}
    theirs = xgb.cv(params, xgb.DMatrix(X, binary), 12, **arguments)
    pd.testing.assert_frame_equal(cv(params, DMatrix(X, binary), 12, **arguments), theirs, atol=1e-4)


def test_ranking_history_is_xgboosts():
    xgb, params = oracle(), {"objective": "rank:ndcg", "max_depth": 2}
    # The starting margins break ties, which the two libraries score differently.
    fields = {"qid": qid, "base_margin": np.random.default_rng(0).normal(0, 0.01, len(X))}
    theirs = xgb.cv(params, xgb.DMatrix(X, binary, **fields), 3)
    pd.testing.assert_frame_equal(cv(params, DMatrix(X, binary, **fields), 3), theirs, atol=1e-4)


def test_numpys_global_generator_is_left_alone():
    before = np.random.get_state()
    cv({}, DMatrix(X, y), 1)
    np.testing.assert_equal(np.random.get_state(), before)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_gives_the_matrixs_result(library):
    columns = {"a": X[:, 0], "b": [f"level {value}" for value in X[:, 1]]}
    expected = cv({}, DMatrix(library.DataFrame(columns), y), 3, as_pandas=False)
    assert cv({}, library.DataFrame(columns), 3, label=y, as_pandas=False) == expected
    assert cv({}, library.DataFrame(columns | {"y": y}), 3, label="y", as_pandas=False) == expected


@pytest.mark.parametrize("arguments", [{}, {"stratified": True}, {"folds": GroupKFold(3)}])
def test_groups_and_queries_stay_whole(arguments):
    shuffled = rng.permutation(qid)
    by_query = fold_labels(DMatrix(X, qid, qid=qid, weight=np.arange(1, 21)), **arguments)
    by_group = fold_labels(DMatrix(X, shuffled), groups=shuffled.astype(str), **arguments)
    for folds in (by_query, by_group):
        assert len(folds) == 3
        assert all(not training & test and len(training | test) == 20 for training, test in folds)


@pytest.mark.parametrize("params", [{}, {"booster": "gblinear"}, {"rate_drop": 0.3}])
def test_models_and_predictions_are_those_of_the_best_round(params):
    scores = iter(np.repeat([3, 2, 1, 4, 5], 6))
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))
    history, models, predictions = cv(
        params,
        X,
        50,
        label=y,
        folds=folds,
        custom_metric=lambda *_: ("loss", next(scores)),
        early_stopping_rounds=2,
        return_models=True,
        return_predictions=True,
    )
    assert len(history) == 3
    errors = []
    for model, (training, test) in zip(models, folds, strict=True):
        alone = train(params, DMatrix(X[training], y[training]), 3).predict(DMatrix(X[test]))
        np.testing.assert_array_equal(predictions[test], alone)
        np.testing.assert_array_equal(model.predict(DMatrix(X[test])), alone)
        errors.append(np.sqrt(np.mean((alone - y[test]) ** 2)))
    last = history.iloc[-1]
    np.testing.assert_allclose(
        [last["test-rmse-mean"], last["test-rmse-std"]], [np.mean(errors), np.std(errors)], atol=1e-5
    )


def test_untested_rows_are_nan():
    params = {"objective": "multi:softprob", "num_class": 3}
    result = cv(
        params, X, 2, label=X[:, 0] // 2, folds=[(range(200), range(200, 300))], return_predictions=True
    )
    assert result.models is None
    assert np.isnan(result.predictions[:200]).all()
    np.testing.assert_allclose(result.predictions[200:].sum(1), 1, rtol=1e-5)


def test_callbacks_see_the_folds_and_printing_shows_the_spread(capsys):
    seen = []

    class Watch(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            seen.append(
                ([fold.bst.num_boosted_rounds() for fold in model.cvfolds], evals_log["test"]["rmse"][-1])
            )

    history = cv({}, DMatrix(X, y), 1, callbacks=[Watch()], verbose_eval=True)
    mean, spread = history["test-rmse-mean"][0], history["test-rmse-std"][0]
    assert seen == [([1, 1, 1], (mean, spread))]
    assert capsys.readouterr().out.endswith(f"\ttest-rmse:{mean:.5f}+{spread:.5f}\n")


def test_fpreproc_changes_one_folds_parameters_only():
    def flatten(dtrain, dtest, params):
        assert params == {"learning_rate": 0.5}
        params["learning_rate"] = 0
        return dtrain, dtest, params

    assert cv({"learning_rate": 0.5}, DMatrix(X, y), 3, fpreproc=flatten)["train-rmse-mean"].nunique() == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"label": None}, "label"),
        ({"label": "price"}, "price"),
        ({"nfold": 1}, "nfold"),
        ({"nfold": 301}, "nfold"),
        ({"stratified": True}, "stratified"),
        ({"groups": [1, 2]}, "groups"),
        ({"folds": [([0, 1], [300])]}, "folds"),
        ({"folds": []}, "folds"),
        ({"qid": qid, "folds": [(range(0, 300, 2), range(1, 300, 2))]}, "query"),
        ({"folds": RepeatedKFold(n_repeats=2), "return_predictions": True}, "at most once"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(XGBoostError, match=named):
        cv({}, X, 1, **{"label": y} | arguments)


def test_a_fold_keeps_the_order_of_its_rows_and_its_queries_whole():
    y, seen = np.arange(8.0), []

    def metric(_, matrix):
        seen.append((matrix.get_label().tolist(), matrix.get_group().tolist()))
        return "mine", 0.0

    folds = [([3, 2, 1, 0], [7, 4, 6, 5])]
    cv({}, DMatrix(y[:, None], y), 1, folds=folds, custom_metric=metric)
    assert seen[-2:] == [([3, 2, 1, 0], []), ([7, 4, 6, 5], [])]
    cv({}, DMatrix(y[:, None], y, group=[2] * 4), 1, folds=folds, custom_metric=metric)
    assert seen[-1] == ([7, 6, 4, 5], [2, 2])


@pytest.mark.parametrize(
    "params, arguments",
    [
        ({"subsample": 0.8, "eta": 0.02}, {}),
        ({"subsample": 0.8, "eta": 0.05}, {"early_stopping_rounds": 7}),
        ({"eta": 0.5}, {"early_stopping_rounds": 40}),
        ({"rate_drop": 0.3}, {"early_stopping_rounds": 5}),
        ({"booster": "gblinear"}, {"early_stopping_rounds": 3}),
    ],
)
@pytest.mark.parametrize("n_threads", [2, 11])
def test_folds_side_by_side_give_what_folds_in_turn_do(params, arguments, n_threads):
    def run(nthread, **wanted):
        settings = params | {"nthread": nthread}
        return cv(settings, DMatrix(X, y), 90, nfold=5, as_pandas=False, **arguments, **wanted)

    found, expected = (run(n, return_models=True, return_predictions=True) for n in (n_threads, 1))
    assert run(n_threads) == found.history == expected.history
    assert (found.predictions == expected.predictions).all()
    for ours, theirs in zip(found.models, expected.models, strict=True):
        assert (ours.get_dump(), ours.attributes()) == (theirs.get_dump(), theirs.attributes())


def test_a_callback_sees_every_fold_at_its_round():
    seen = []

    class Count(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            seen.append({fold.bst.num_boosted_rounds() for fold in model.cvfolds})

    cv({"nthread": 2}, DMatrix(X, y), 4, callbacks=[Count()])
    assert seen == [{1}, {2}, {3}, {4}]


def test_an_error_in_a_fold_on_another_thread_reaches_the_caller():
    with pytest.raises(XGBoostError, match="diverged"):
        cv({"nthread": 3, "eta": 9}, DMatrix(X, y), 500)


def test_a_callback_can_pickle_the_folds():
    copies = []

    class Keep(TrainingCallback):
        def after_training(self, model):
            copies.append(pickle.loads(pickle.dumps(model)))
            return model

    class KeepEach(Keep):
        def after_iteration(self, model, epoch, evals_log):
            self.after_training(model)

    for callback in (Keep(), KeepEach()):
        cv({"nthread": 2}, DMatrix(X, y), 2, callbacks=[callback])
    assert [each.num_boosted_rounds() for each in copies] == [2, 1, 2, 2]
