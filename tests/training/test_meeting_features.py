"""Inputs and options that work apart, and must also work together."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hornbeam as hb

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(400, 2)), columns=["a", "b"])
Y = 2 * FRAME["a"].to_numpy() + RANDOM.normal(size=400)


@pytest.mark.parametrize("booster", [{"rate_drop": 0.3}, {"one_drop": True}, {"booster": "gblinear"}])
@pytest.mark.parametrize("by_callback", [False, True])
def test_an_estimator_predicts_with_the_weights_that_scored_best(booster, by_callback):
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 40)) + random.normal(size=(90, 1))
    y = X[:, 0] + random.normal(size=90)
    stopping = (
        {"callbacks": [hb.callback.EarlyStopping(10)]} if by_callback else {"early_stopping_rounds": 10}
    )
    model = hb.XGBRegressor(n_estimators=200, learning_rate=0.5, **booster, **stopping)
    model.fit(X[:45], y[:45], eval_set=[(X[45:], y[45:])], verbose=False)
    scores = model.evals_result()["validation_0"]["rmse"]
    assert (len(scores), model.best_score) == (model.best_iteration + 11, min(scores))
    assert np.sqrt(np.mean((model.predict(X[45:]) - y[45:]) ** 2)) == pytest.approx(min(scores))


@pytest.mark.parametrize("params", [{"booster": "gblinear"}, {"monotone_constraints": {"a": 1, "z": 1}}])
@pytest.mark.parametrize("kind", [hb.DMatrix, hb.QuantileDMatrix])
def test_a_column_of_none_is_as_good_as_one_of_nan(params, kind):
    nones, nans = FRAME.assign(z=None), FRAME.assign(z=np.nan)
    expected = hb.train(params, kind(nans, Y), 3).inplace_predict(nans)
    booster = hb.train(params, kind(nones, Y), 3)
    for each in (booster, hb.Booster(model_file=booster.save_raw())):
        for frame in (nones, nans, FRAME.assign(z=1.5)):
            np.testing.assert_array_equal(each.inplace_predict(frame), expected)
    assert hb.train(params, kind(FRAME.assign(z=Y), Y), 2, xgb_model=booster).get_score()["z"] > 0


@pytest.mark.parametrize("value", [np.inf, -np.inf, 1e300])
def test_a_linear_model_names_an_infinite_column(value):
    frame = FRAME.copy()
    frame.loc[7, "b"] = value
    for data, name in ((frame, "'b'"), (sparse.csr_matrix(frame.to_numpy()), "1")):
        with pytest.raises(ValueError, match=f"column {name}, .*infinite"):
            hb.XGBRegressor(booster="gblinear").fit(data, Y)


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie", "reg:logistic"])
def test_labels_too_small_for_any_split_are_refused(objective):
    rates = 1e-7 * np.exp(FRAME["a"])
    with pytest.raises(ValueError, match=r"labels of at most .*min_child_weight"):
        hb.XGBRegressor(objective=objective).fit(FRAME, rates)
    free = hb.XGBRegressor(objective=objective, n_estimators=30, min_child_weight=0, reg_lambda=0)
    assert free.fit(FRAME, rates).score(FRAME, rates) > 0.9


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie", "reg:logistic", "binary:logistic"])
@pytest.mark.parametrize("labels", [[0, 1, 0], [0.2, 0.4, 0.3], [1] + [0] * 399, [1e-5] * 400])
def test_few_rows_rare_events_and_constant_labels_still_fit(objective, labels):
    matrix = hb.DMatrix(FRAME[: len(labels)], labels)
    assert np.isfinite(hb.train({"objective": objective}, matrix, 2).predict(matrix)).all()


def test_too_large_an_integer_is_told_the_limit():
    with pytest.raises(ValueError, match="`max_bin` must be an integer from 2 to 2,147,483,647"):
        hb.XGBRegressor(max_bin=2**40).fit(FRAME, Y)
    largest, enough = (hb.XGBRegressor(n_estimators=2, max_bin=n).fit(FRAME, Y) for n in (2**31 - 1, 400))
    np.testing.assert_array_equal(largest.predict(FRAME), enough.predict(FRAME))


def test_cv_takes_its_metrics_as_an_array():
    history = hb.cv({}, FRAME, 2, label=Y, metrics=np.array(["mae", "rmse"]))
    assert {"test-mae-mean", "test-rmse-mean"} <= set(history)
