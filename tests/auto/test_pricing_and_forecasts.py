"""Objectives, offsets, constraints, marked categories, ordered validation and out-of-fold predictions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, TimeSeriesSplit

from hornbeam import AutoClassifier, AutoRegressor
from hornbeam.errors import XGBoostError

pytestmark = pytest.mark.usefixtures("whole_method")


def policies(n=1500, seed=0):
    """A frame, and each row's claims per year."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.random(n), "zone": rng.integers(0, 8, n), "years": rng.uniform(0.2, 3, n)})
    return X, np.exp(1 - 1.5 * X.age + 0.5 * (X.zone % 2)).to_numpy()


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_predictions_are_proportional_to_the_exposure(objective):
    (X, rate), (new, new_rate), rng = policies(), policies(seed=1), np.random.default_rng(2)
    y = rng.gamma(4, rate * X.years / 4) if objective == "reg:gamma" else rng.poisson(rate * X.years)
    model = pickle.loads(
        pickle.dumps(AutoRegressor(objective=objective, exposure="years", n_jobs=1).fit(X, y))
    )
    predicted = model.predict(new)
    np.testing.assert_allclose(model.predict(new.assign(years=3 * new.years)), 3 * predicted)
    assert np.abs(predicted / (new_rate * new.years) - 1).mean() < 0.1
    np.testing.assert_allclose(np.exp(model.shap_values(new[:50]).sum(axis=1)), predicted[:50], rtol=1e-4)
    assert model.predict_interval(new).min() >= 0


def test_quantiles_and_the_median():
    (X, rate), (new, new_rate), rng = policies(), policies(4000, 1), np.random.default_rng(2)
    y, truth = rng.exponential(rate), rng.exponential(new_rate)
    model = AutoRegressor(objective="reg:quantileerror", quantile_alpha=[0.2, 0.9], n_jobs=1).fit(X, y)
    assert (truth[:, None] < model.predict(new)).mean(axis=0) == pytest.approx([0.2, 0.9], abs=0.04)
    median = AutoRegressor(objective="reg:absoluteerror", n_jobs=1).fit(X, y).predict(new)
    assert np.abs(median / (new_rate * np.log(2)) - 1).mean() < 0.3  # one booster is 0.33 off


def test_a_classifier_adds_its_offset_to_the_log_odds():
    X, rate = policies()
    y = np.random.default_rng(2).logistic(np.log(rate) + X.years - 2) > 0
    model = AutoClassifier(offset="years", n_jobs=1).fit(X, y)
    moved = model.decision_function(X.assign(years=X.years + 1))
    np.testing.assert_allclose(moved - model.decision_function(X), 1)
    assert model.validation_scores_["logloss"] == pytest.approx(log_loss(y, model.oof_predictions_))


@pytest.mark.parametrize("sign", [1, -1])
def test_constraints_hold_even_against_the_data(sign):
    X, rate = policies()
    y = rate + np.sin(9 * X.age) * X.years
    model = AutoRegressor(monotone_constraints={"age": sign}, n_jobs=1).fit(X, y)
    curves = np.array([model.predict(X[:100].assign(age=age)) for age in np.linspace(-0.1, 1.1, 40)])
    assert (sign * np.diff(curves, axis=0) >= 0).all()
    assert sign > 0 or model.score(X, y) > 0.3


def test_numbers_that_are_marked_as_categories():
    rng = np.random.default_rng(0)
    X, effects = pd.DataFrame({"postcode": rng.integers(0, 400, 2400) * 7}), rng.normal(size=2800)
    model = AutoRegressor(categorical="postcode", n_jobs=1).fit(X, effects[X.postcode])
    assert pickle.loads(pickle.dumps(model)).score(X, effects[X.postcode]) > 0.97
    unseen = model.predict(pd.DataFrame({"postcode": [8, 15, 99_999]}))
    assert len(set(unseen)) == 1


def test_a_time_column_scores_on_the_future():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": rng.permutation(pd.date_range("2024-01-01", periods=800)), "x": rng.random(800)})
    y = np.cumsum(rng.normal(size=800))[X.day.rank().astype(int) - 1] + X.x
    shuffled, ordered = (AutoRegressor(time_column=name, n_jobs=1).fit(X, y) for name in (None, "day"))
    assert ordered.validation_scores_["rmse"] > 2 * shuffled.validation_scores_["rmse"]
    tested = ~np.isnan(ordered.oof_predictions_)
    assert X.day[tested].min() > X.day[~tested].max()
    found = root_mean_squared_error(y[tested], ordered.oof_predictions_[tested])
    assert ordered.validation_scores_["rmse"] == pytest.approx(found)


def test_ordered_folds_keep_the_latest_level_of_a_wandering_series():
    rng = np.random.default_rng(0)
    level, x = np.cumsum(rng.normal(size=2400)) * 0.3, rng.normal(size=2400)
    X, y = np.column_stack([np.arange(2400), x]), level + x
    model = AutoRegressor(cv=TimeSeriesSplit(), n_jobs=1).fit(X[:2000], y[:2000])
    assert model.evaluate(X[2000:], y[2000:])["rmse"] < 0.3 * abs(level[1999] - y[:2000].mean())


def test_a_large_exposure_is_not_a_wild_label():
    X, _ = policies(1000)
    X.loc[0, "years"] = 10_000
    y = np.random.default_rng(0).poisson(2 * X.years)
    model = AutoRegressor(objective="count:poisson", exposure="years", effort="fast", n_jobs=1).fit(X, y)
    assert model.predict(X.assign(years=1.0)).mean() == pytest.approx(2, rel=0.05)


def test_a_class_that_appears_in_the_last_period_is_learnt():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(3000), rng.normal(size=(3000, 2))])
    y = np.where((X[:, 0] > 1820) & (X[:, 2] > 0.5), 2, X[:, 1] + rng.normal(size=3000) / 2 > 0)
    model = AutoClassifier(time_column=0, n_jobs=1).fit(X[:2000], y[:2000])
    assert model.evaluate(X[2000:], y[2000:])["mlogloss"] < 0.45


def test_intervals_allow_for_a_trend():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(1100), rng.normal(size=1100)])
    y = 0.05 * X[:, 0] + X[:, 1] + rng.normal(size=1100)
    lower, upper = AutoRegressor(time_column=0, n_jobs=1).fit(X[:1000], y[:1000]).predict_interval(X[1000:]).T
    assert np.mean((lower <= y[1000:]) & (y[1000:] <= upper)) > 0.8


@pytest.mark.parametrize(
    ("settings", "groups", "cause"),
    [
        ({"time_column": "age", "cv": TimeSeriesSplit()}, None, "must be a number"),
        ({"cv": KFold()}, np.arange(1500) % 20, "parts the rows of a group"),
        ({"time_column": "age"}, np.maximum(np.arange(1500) - 1490, 0), "too few rows"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_validation_that_would_mislead_is_refused(settings, groups, cause):
    with pytest.raises(XGBoostError, match=cause):
        AutoRegressor(**settings).fit(*policies(), groups=groups)


def test_columns_that_are_named_by_numbers(tmp_path):
    X, y = policies(200)
    with pytest.raises(XGBoostError, match="a position or a name"):
        AutoRegressor(offset=1).fit(X.set_axis([1, 2, 3], axis=1), y)
    AutoRegressor(monotone_constraints={0: -1}, effort="fast").fit(X.to_numpy(), y).save_model(
        tmp_path / "model"
    )
    assert AutoRegressor().load_model(tmp_path / "model").monotone_constraints == [-1, 0, 0]
