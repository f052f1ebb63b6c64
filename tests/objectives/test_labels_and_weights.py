"""Labels and weights of any scale give the right model, or an error."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import oracle
from support.fronts import FITS, Everywhere, plane, r2, refused_everywhere, reloaded

import hornbeam as hb

X, Y = plane()


@pytest.mark.parametrize("classes", [["n", "y"], [1, 2], [False, True], [0, 0], [1, 1], ["y", "y"]])
def test_a_classifier_returns_its_own_labels(classes):
    labels = np.array(classes)[(Y > 0).astype(int)]
    model = hb.XGBClassifier(n_estimators=30, min_child_weight=0).fit(X, labels)
    for each in (model, reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.predict(X), labels, strict=True)
        assert each.predict_proba(X).shape == (300, len(each.classes_))


@pytest.mark.parametrize("factor", [1e-30, 1e-9, 1e-4, 1e12, 1e20, 1e30])
def test_scaling_the_labels_scales_the_predictions(factor):
    fitted = Everywhere(X, Y * factor)
    assert r2(Y, fitted.predict(X) / factor) > 0.998
    if 1e-9 <= factor <= 1e12:
        assert fitted.estimator.feature_importances_[0] > 0.6
    else:
        with pytest.raises(ValueError, match="gains outside the float32 range"):
            fitted.booster.get_score(importance_type="gain")


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror", "count:poisson"])
def test_labels_and_weights_that_would_underflow_are_refused(objective):
    free, y = {"min_child_weight": 0, "reg_lambda": 0, "objective": objective}, Y + 10
    refused_everywhere("labels differ by at most", X, y * 1e-46, **free)
    refused_everywhere("largest weight", X, y, weight=np.full(300, 1e-46), **free)
    refused_everywhere("labels differ.*largest weight", X, y * 1e-25, weight=np.full(300, 1e-25), **free)
    assert r2(y, Everywhere(X, y, weight=np.full(300, 1e-30), rounds=40, **free).predict(X)) > 0.98


@pytest.mark.parametrize("offset", [0, 1e7, 1.7e9])
def test_an_offset_costs_no_accuracy(offset):
    predicted = Everywhere(X, Y + offset).predict(X)
    assert r2(Y, predicted - offset) > 0.998
    assert predicted.dtype == (np.float64 if offset else np.float32)


@pytest.mark.parametrize(("objective", "most"), [("reg:absoluteerror", 0.2), ("reg:squarederror", 0.3)])
def test_one_wild_label_leaves_fresh_rows_accurate(objective, most):
    x, y = plane(900)
    fitted = Everywhere(x[:300], np.r_[1e9, y[1:300]], objective=objective, rounds=100)
    assert np.median(np.abs(fitted.predict(x[300:]) - y[300:])) < most


def test_one_wild_label_harms_squared_log_no_more_than_xgboosts():
    x, y = plane(600)
    params, losses = {"objective": "reg:squaredlogerror", "nthread": 1}, {hb: [], oracle(): []}
    for library, found in losses.items():
        for row in range(5):
            labels = np.where(np.arange(300) == row, 1e9, y[:300] + 10)
            booster = library.train(params, library.DMatrix(x[:300], labels, nthread=1), 100)
            found.append(np.std(np.log1p(booster.inplace_predict(x[300:])) - np.log1p(y[300:] + 10)))
    ours, theirs = map(np.mean, losses.values())
    assert ours < theirs


def test_robust_losses_fit_labels_far_from_zero():
    assert r2(Y, Everywhere(X, Y + 100, objective="reg:pseudohubererror").predict(X) - 100) > 0.99
    logs = 8 + X[:, 0]
    assert r2(logs, np.log(Everywhere(X, np.exp(logs), objective="reg:squaredlogerror").predict(X))) > 0.97


def test_weights_that_block_every_split_are_refused():
    refused_everywhere("min_child_weight", X, Y, weight=np.full(300, 1 / 300))


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_zero_weights_drop_rows_and_whole_weights_repeat_them(method):
    weight = np.random.default_rng(1).integers(0, 4, 300)
    weighted = Everywhere(X, Y, weight=weight, tree_method=method)
    repeated = Everywhere(X.repeat(weight, axis=0), Y.repeat(weight), tree_method=method)
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-5)


def test_weights_may_span_twelve_orders_of_magnitude():
    weight = 10 ** np.random.default_rng(1).uniform(-6, 6, 300)
    errors = Everywhere(X, Y, weight=weight).predict(X) - Y
    assert np.average(errors**2, weights=weight) < 1e-4 * Y.var()


def test_the_first_bad_weight_or_label_is_named():
    for bad in (-1, np.nan, np.inf):
        refused_everywhere("weight holds .* at row 7", X, Y, weight=np.where(np.arange(300) < 7, 1, bad))
    refused_everywhere("NaN at row 7", X, np.where(np.arange(300) < 7, Y, np.nan))
    refused_everywhere("weight is zero", X, Y, weight=np.zeros(300))


def test_a_constant_label_or_one_row_is_predicted_and_no_rows_are_refused():
    assert_array_equal(Everywhere(X, np.full(300, 2.5)).predict(X), 2.5)
    assert_array_equal(Everywhere(X[:1], [2.5]).predict(X), 2.5)
    for name in FITS.keys() - {"cv"}:
        with pytest.raises(ValueError, match="no rows"):
            FITS[name](X[:0], Y[:0])
    with pytest.raises(ValueError, match="rows"):
        hb.cv({}, hb.DMatrix(X[:0], Y[:0]))


def test_zero_weight_training_rows_are_scored_as_any_others():
    matrix, booster = hb.DMatrix(X, Y, weight=np.arange(300) % 2), hb.Booster({"tree_method": "exact"})
    booster.update(matrix, 0)
    assert_array_equal(booster.predict(matrix), booster.inplace_predict(X))


def test_raw_logits_become_probabilities_only_in_the_classifier():
    model = reloaded(hb.XGBClassifier(objective="binary:logitraw", n_estimators=5).fit(X, Y > 0))
    margins = model.get_booster().predict(hb.DMatrix(X))
    assert margins.min() < -1
    assert_allclose(model.predict_proba(X)[:, 1], 1 / (1 + np.exp(-margins)), rtol=1e-5)
    assert_array_equal(model.predict(X), margins > 0)
