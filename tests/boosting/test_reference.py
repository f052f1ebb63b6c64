"""The NumPy reference and the engine grow the same trees."""

import doctest

import numpy as np
import pytest
from scipy.special import logit
from support.trees import assert_close_in_scale, continuous, few_valued

import hornbeam as hb
from hornbeam.boosting import reference


def params_of(settings):
    return {
        "eta": settings.learning_rate,
        "max_depth": settings.max_depth,
        "max_bin": settings.max_bin,
        "lambda": settings.l2,
        "min_child_weight": settings.min_child_weight,
        "gamma": settings.min_split_gain,
        "subsample": settings.subsample,
    }


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("changes", [{}, {"l2": 5, "min_child_weight": 7.3, "min_split_gain": 2}])
def test_margins_are_the_engines(missing, binary, changes):
    X, y = few_valued(800, missing)
    settings = reference.Settings(n_rounds=4, max_depth=3, **changes)
    params = params_of(settings)
    if binary:
        y = (y > np.median(y) + 1).astype(float)
        model = reference.fit(X, y, reference.logistic, settings, logit(y.mean()))
        params["objective"] = "binary:logistic"
    else:
        model = reference.fit(X, y, reference.squared_error, settings, y.mean())
    booster = hb.train(params, hb.DMatrix(X, y), settings.n_rounds)
    assert_close_in_scale(booster.inplace_predict(X, predict_type="margin"), model.margins(X), 1e-6)


def test_quantile_bins_and_sampling_give_the_engines_quality():
    (X, y), (new_X, new_y) = continuous(2000, 4), continuous(2000, 4, seed=1)
    settings = reference.Settings(n_rounds=15, max_depth=3, max_bin=16, subsample=0.7)
    plain = reference.fit(X, y, reference.squared_error, settings, y.mean()).margins(new_X)
    fast = hb.train(params_of(settings), hb.DMatrix(X, y), settings.n_rounds).inplace_predict(new_X)
    assert np.std(plain - new_y) == pytest.approx(np.std(fast - new_y), rel=0.1)
    assert np.std(plain - new_y) < 0.75 * np.std(new_y)


def test_its_example_runs():
    assert doctest.testmod(reference) == (0, 5)
