"""On any kind of data, Auto is no worse than a plain booster or a constant, and its score and intervals are honest."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from hornbeam import AutoClassifier, AutoRegressor, XGBClassifier, XGBRegressor
from hornbeam.auto.folds import find_copies
from hornbeam.data.features import read_features

pytestmark = pytest.mark.usefixtures("whole_method")
N_NEW = 4000


def table(rng, n):
    """Numbers and a category, with a signal of a random shape and strength."""
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd"))
    X["kind"] = pd.Categorical(kind := rng.integers(0, rng.choice([3, 17, 70]), n))
    signal = np.sin(2 * X.a) + X.b * rng.normal(size=70)[kind] / 2 + rng.normal() * X.c
    return X, rng.uniform(0.5, 2) * signal.to_numpy()


def noisy(rng, n):
    X, signal = table(rng, n + N_NEW)
    return X, signal + rng.normal(size=len(X))


# Each family gives the features, the labels, the training rows, and any groups. The last N_NEW rows are new.


def repeats(rng):
    return *noisy(rng, 600), np.repeat(np.arange(600), rng.integers(1, 5, 600)), None


def panel(rng):
    X, y = noisy(rng, 1500)
    person = np.arange(len(y)) // 5
    X["height"], X["person"] = rng.normal(size=len(y))[person], [f"p{each}" for each in person]
    return X, y + rng.normal(size=len(y))[person], np.arange(1500), person[:1500]


def heavy_tails(rng):
    X, signal = table(rng, 1500 + N_NEW)
    return X.assign(d=rng.standard_cauchy(len(X))), signal + rng.standard_t(3, len(X)), np.arange(1500), None


def counts(rng):
    X, signal = table(rng, 1500 + N_NEW)
    return X, rng.gamma(2, np.exp(np.tanh(signal / 2))), np.arange(1500), None


def ids(rng):
    X, y = noisy(rng, 1000)
    X["id"], X["code"] = (
        [f"{each:x}" for each in rng.integers(0, 2**40, len(y))],
        rng.integers(0, 900, len(y)),
    )
    return X.astype({"code": "category"}), y, np.arange(1000), None


def no_signal(rng):
    X, _ = table(rng, 500 + N_NEW)
    return X, rng.normal(size=len(X)), np.arange(500), None


def tiny(rng):
    return *noisy(rng, 60), np.arange(60), None


def large(rng):
    X, y = noisy(rng, 30_000)
    return X[["c", "d"]], y, np.arange(30_000), None


def rare_class(rng):
    X, y = noisy(rng, 3000)
    return X, y > np.quantile(y, 0.985), np.arange(3000), None


def many_classes(rng):
    X, y = noisy(rng, 900)
    return X, pd.qcut(y, 12, labels=False), np.arange(900), None


def repeated_classes(rng):
    X, y, rows, _ = repeats(rng)
    return X, y > 0, rows, None


# With the share by which chance may move a score on so few rows.
FAMILIES = {repeats: 0.15, panel: 0.15, heavy_tails: 0.3, counts: 0.15, ids: 0.1, no_signal: 0.1, tiny: 0.35}
FAMILIES |= {large: 0.05, rare_class: 0.3, many_classes: 0.1, repeated_classes: 0.2}


def loss_of(predicted, truth):
    return log_loss(truth, predicted) if predicted.ndim == 2 else np.sqrt(np.mean((predicted - truth) ** 2))


def check(family, seed):
    X, y, rows, groups = family(np.random.default_rng([seed, len(family.__name__)]))
    new, truth, X, y, has_classes = X[-N_NEW:], y[-N_NEW:], X.iloc[rows], y[rows], y.dtype.kind != "f"
    kinds = (AutoClassifier, XGBClassifier) if has_classes else (AutoRegressor, XGBRegressor)
    model = kinds[0](n_jobs=1, random_state=seed).fit(X, y, groups=groups)
    plain = kinds[1](
        n_estimators=1000, learning_rate=0.1, early_stopping_rounds=20, validation_fraction=0.2, n_jobs=1
    )
    method = "predict_proba" if has_classes else "predict"
    found, floor = (loss_of(getattr(each, method)(new), truth) for each in (model, plain.fit(X, y)))
    constant = np.tile(np.bincount(y) / len(y), (N_NEW, 1)) if has_classes else np.full(N_NEW, y.mean())
    assert found <= 1.03 * min(floor, loss_of(constant, truth))
    assert next(iter(model.validation_scores_.values())) == pytest.approx(found, rel=FAMILIES[family])
    if not has_classes:
        lower, upper = model.predict_interval(new).T
        chance = 3.5 * np.sqrt(0.09 / len(np.unique(rows if groups is None else groups)) + 0.09 / N_NEW)
        assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(0.9, abs=chance)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_floor_the_score_and_the_coverage(family):
    check(family, 0)


def test_drift_is_scored_on_later_rows():
    rng = np.random.default_rng(0)
    X, y = noisy(rng, 0)
    X["day"] = np.arange(len(y))
    y += np.sign(X.a.to_numpy()) * X.day.to_numpy() / 1000
    model = AutoRegressor(time_column="day", n_jobs=1).fit(X[:3600], y[:3600])
    assert model.validation_scores_["rmse"] == pytest.approx(
        model.evaluate(X[3600:], y[3600:])["rmse"], rel=0.15
    )
    lower, upper = model.predict_interval(X[3600:]).T
    assert np.mean((lower <= y[3600:]) & (y[3600:] <= upper)) > 0.84


@pytest.mark.parametrize("copying", ["a few rows often", "every row often", "numbered afterwards"])
def test_copies_stay_together(copying):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 10**5, (300, 4)) / (1 + 6 * (copying == "every row often")), rng.normal(size=300)
    times = {"a few rows often": np.where(y > 1.3, 12, 1), "every row often": 12, "numbered afterwards": 3}[
        copying
    ]
    rows = np.repeat(np.arange(300), times)
    X = np.column_stack([X[rows], np.arange(len(rows)) * (copying == "numbered afterwards")])
    assert np.array_equal(find_copies(read_features(X), y[rows]), rows)


@pytest.mark.parametrize(("n_kinds", "mixed_labels"), [(1, True), (1, False), (6, True)])
def test_placeholder_rows_are_not_copies(n_kinds, mixed_labels):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 4)), rng.integers(0, 2, 3000) * 1.0
    X[:140] = -9 - np.arange(140)[:, None] % n_kinds
    y[:140] = np.arange(140) < 70 * mixed_labels
    assert find_copies(read_features(X), y).max() == 2999


def test_a_small_table_that_is_sampled_many_times_has_no_copies():
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 60, 1500)
    X, y = rng.integers(0, 50, (60, 4))[rows], rng.integers(0, 3, 60)[rows] * 1.0
    assert find_copies(read_features(X), y).max() == 1499


def test_one_wild_label_among_mostly_equal_ones():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = np.append(1e6, X[1:, 0] > 2.4)
    assert np.median(AutoRegressor(effort="fast", n_jobs=1).fit(X, y).predict(X)) < 0.02


def test_uneven_weights_widen_the_intervals():
    rng = np.random.default_rng(0)
    X, y = noisy(rng, 1000)
    model = AutoRegressor(effort="fast", n_jobs=1).fit(X[:1000], y[:1000], rng.lognormal(0, 3, 1000))
    lower, upper = model.predict_interval(X[1000:]).T
    assert np.mean((lower <= y[1000:]) & (y[1000:] <= upper)) > 0.82
