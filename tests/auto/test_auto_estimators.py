import time
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score, log_loss, mean_absolute_error, root_mean_squared_error
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import check_estimator

from hornbeam import AutoClassifier, AutoRegressor, XGBRegressor
from hornbeam.auto import recipes
from hornbeam.errors import XGBoostError


def test_accuracy_and_intervals(shops, whole_method):
    (X, y), (new, truth) = shops(1000), shops(3000, 1)
    model = AutoRegressor(n_jobs=1).fit(X, y)
    error = root_mean_squared_error(truth, model.predict(new))
    assert error < 0.95 * root_mean_squared_error(
        truth, XGBRegressor(n_jobs=1).fit(X.iloc[:, :5], y).predict(new.iloc[:, :5])
    )
    assert model.validation_scores_["rmse"] == pytest.approx(error, rel=0.1)
    assert model.evaluate(new, truth)["rmse"] == pytest.approx(error)
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(new, coverage).T
        assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(coverage, abs=0.04)
    assert (upper - lower)[new["size"] > 0.8].mean() > 2 * (upper - lower)[new["size"] < 0.2].mean()
    shares = dict(zip(X, model.feature_importances_, strict=True))
    assert shares["size"] + shares["shop"] > 0.7
    assert shares["id"] < 0.01
    assert sum(shares.values()) == pytest.approx(1)


def test_many_valued_noise_is_not_learnt(whole_method):
    random = np.random.default_rng(0)
    X, y = (
        pd.DataFrame(random.integers(0, [300, 20, 20], (2000, 3))).astype("category"),
        random.integers(0, 2, 2000),
    )
    model = AutoClassifier(n_jobs=1).fit(X[:1000], y[:1000])
    assert model.validation_scores_["logloss"] > 0.675  # chance is 0.693, and the same rows choose the blend
    assert log_loss(y[1000:], model.predict_proba(X[1000:])) < 0.705


def test_a_pair_of_categories_is_learnt():
    random = np.random.default_rng(0)
    codes = random.integers(0, 20, (4000, 2))
    X, y = pd.DataFrame(codes).astype("category"), random.integers(0, 2, (20, 20))[*codes.T]
    assert AutoClassifier(n_jobs=1).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.95


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_shap_values_add_up_by_input_column(shops, n_classes):
    (X, y), (new, _) = shops(), shops(20, 1)
    if n_classes:
        model = AutoClassifier(n_jobs=1).fit(X, pd.qcut(y, n_classes, labels=list("abc")[:n_classes]))
    else:
        model = AutoRegressor(n_jobs=1).fit(X, y)
    values = model.shap_values(new)
    margins = model.decision_function(new) if n_classes else model.predict(new)
    assert values.shape == (*margins.shape, 7)
    np.testing.assert_allclose(values.sum(axis=-1), margins, atol=1e-4)
    sizes = np.abs(values).reshape(-1, 7).mean(axis=0)[:6]
    assert set(np.argsort(-sizes)[:2]) == {0, 3}
    assert sizes[5] == 0
    assert model.predict(new[:0]).shape == (0,)


def test_the_same_bits_from_any_threads_or_container(shops, tmp_path):
    X, y = shops()
    for name, frame, threads in (("a", X, 1), ("b", X, 2)):
        AutoRegressor(n_jobs=threads).fit(frame, y).save_model(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    X = X.drop(columns="clerk")
    model, other = (AutoRegressor(n_jobs=1).fit(frame, y) for frame in (X, pl.from_pandas(X)))
    np.testing.assert_array_equal(model.predict(X), other.predict(X))
    np.testing.assert_array_equal(model.predict(X[7:8]), model.predict(X)[7:8])
    assert (AutoRegressor(n_jobs=1, random_state=1).fit(X, y).predict(X) != model.predict(X)).any()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_sparse_and_dense_rows_score_alike(form):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 8)) * (random.random((200, 8)) < 0.4)
    model = AutoRegressor(n_jobs=1).fit(form(X), X[:, 0] - X[:, 1])
    assert model.score(X, X[:, 0] - X[:, 1]) > 0.8
    for method in (model.predict, model.predict_interval, model.shap_values):
        np.testing.assert_allclose(method(X), method(sparse.csr_matrix(X)), atol=1e-6)
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), model.predict(X), atol=1e-4)


def test_units_and_extreme_values(shops):
    X, y = shops()
    X.loc[:5, "noise"] = [np.inf, -np.inf, 1e300, 0, 0, 0]
    expected = AutoRegressor(n_jobs=1).fit(X, y).predict(X)
    for scale, shift in ((1e-12, 0), (1, 1.7e9)):
        found = (AutoRegressor(n_jobs=1).fit(X, y * scale + shift).predict(X) - shift) / scale
        assert np.abs(found - expected).mean() < 0.1


def test_only_the_weights_ratios_matter(shops):
    X, y = shops()
    weight = np.arange(len(y)) % 3
    model = AutoRegressor(n_jobs=1).fit(X, np.where(weight, y, 1e6), weight / 1024)
    kept = weight > 0
    expected = AutoRegressor(n_jobs=1).fit(X[kept], y[kept], weight[kept])
    np.testing.assert_array_equal(model.predict_interval(X), expected.predict_interval(X))
    same = np.zeros((100, 1))
    mean = (
        AutoRegressor(n_jobs=1).fit(same, np.arange(100) % 2, 1 + 8 * (np.arange(100) % 2)).predict(same[:1])
    )
    assert mean == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    "labels", [["a"] * 15 + ["b"] * 14 + ["c"], [0] * 29 + [1], ["a"] * 30, [1] * 30, ["a", "b"]]
)
def test_few_rows_and_rare_classes(shops, labels):
    X, _ = shops(len(labels))
    model = AutoClassifier(n_jobs=1).fit(X, labels)
    chances = model.predict_proba(shops(9, 1)[0])
    assert chances.shape == (9, len(model.classes_))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert set(model.predict(X)) <= set(labels)


def test_thirty_rows_of_numbers(shops):
    X, y = shops(30)
    model = AutoRegressor(n_jobs=1).fit(X, y)
    assert (np.diff(model.predict_interval(X)) > 0).all()
    with pytest.raises(XGBoostError, match=r"at most 0\.935"):
        model.predict_interval(X, 0.99)
    with pytest.raises(XGBoostError, match="between 0 and 1"):
        model.predict_interval(X, 90)
    np.testing.assert_array_equal(
        AutoRegressor(n_jobs=1).fit(X[["id"]], np.full(30, 0.1)).predict_interval(X[["id"]]), 0.1
    )


@pytest.mark.parametrize("cv", [None, 2, GroupKFold(3)])
def test_groups_keep_validation_honest(cv):
    """Each group has a label of its own, which nothing predicts for a new group."""
    groups = np.arange(600) // 10
    X, y = pd.DataFrame({"who": pd.Categorical(groups)}), np.random.default_rng(0).normal(size=60)[groups]
    assert AutoRegressor(n_jobs=1, cv=cv).fit(X, y, groups=groups).validation_scores_["rmse"] > 0.9 * y.std()
    assert AutoRegressor(n_jobs=1).fit(X, y).validation_scores_["rmse"] < 0.5 * y.std()


def test_time_ordered_validation_still_learns_the_last_rows(whole_method):
    X, y = np.arange(300.0)[:, None], np.arange(300.0)
    model = AutoRegressor(n_jobs=1, cv=TimeSeriesSplit(3)).fit(X, y)
    assert model.validation_scores_["mae"] > 10
    assert model.predict(X[-1:]) > 260


def test_overlapping_folds_and_many_rows(shops, monkeypatch):
    X, y = shops()
    assert AutoRegressor(n_jobs=1, cv=ShuffleSplit(3, random_state=0)).fit(X, y).score(X, y) > 0.6
    monkeypatch.setitem(recipes.EFFORTS, "balanced", replace(recipes.EFFORTS["balanced"], enough_rows=100))
    model = AutoRegressor(n_jobs=1).fit(X, y)
    assert (model.n_validation_rows_, model.validation_) == (160, "2 of 5 random folds")
    assert np.isnan(model.oof_predictions_).sum() == 240
    assert model.score(X, y) > 0.6


def test_the_metric_chooses_the_rounds(shops):
    X, y = shops()

    def contrary(truth, predicted):
        return -mean_absolute_error(truth, predicted)

    assert AutoRegressor(n_jobs=1, eval_metric=["mae", contrary]).fit(X, y).members_[1]["rounds"] == 1
    for metric in ("auc", f1_score):
        model = AutoClassifier(n_jobs=1, eval_metric=metric).fit(X, y > 5)
        assert min(model.validation_scores_.values()) > 0.75


def test_spare_time_buys_more_members(shops):
    best = AutoRegressor(n_jobs=1, effort="best").fit(*shops()).members_
    bought = AutoRegressor(n_jobs=1, effort="fast", time_budget=1000).fit(*shops()).members_
    assert {member["name"] for member in bought} == {member["name"] for member in best}


def test_progress_is_reported(shops):
    steps = []
    AutoRegressor(n_jobs=1).fit(*shops(), progress=lambda done, remark: steps.append((done, remark)))
    assert steps[0] == (0, "plain, round 1")
    assert [done for done, _ in steps] == sorted(done for done, _ in steps)


def test_the_time_budget(shops, monkeypatch, whole_method):
    X, y = shops()
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: float(next(ticks)))
    model = AutoRegressor(n_jobs=1, time_budget=1).fit(X, y)
    assert [(member["name"], member["rounds"]) for member in model.members_] == [
        ("constant", 0),
        ("plain", 1),
    ]
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cv": 1}, "`cv`"),
        ({"cv": 500}, "only 400 rows"),
        ({"cv": 2.5}, "`cv`"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "row 2"),
        ({"eval_metric": "rmes"}, "rmse"),
        ({"eval_metric": 3}, "`eval_metric`"),
        ({"time_budget": -1}, "`time_budget`"),
        ({"effort": "high"}, "`effort`"),
        ({"objective": "rank:ndcg"}, "`objective`"),
        ({"quantile_alpha": 0.5}, "does not apply"),
        ({"exposure": "size"}, "count:poisson"),
        ({"offset": "noise"}, "must be finite"),
        ({"time_column": "colour"}, "numbers or dates"),
        ({"time_column": "noise"}, "missing values"),
        ({"categorical": ["shoop"]}, "must name a column"),
        ({"monotone_constraints": {"colour": 1}}, "categorical"),
    ],
)
def test_a_refused_fit_changes_nothing(shops, settings, cause):
    model = AutoRegressor(n_jobs=1, **settings)
    with pytest.raises(XGBoostError, match=cause):
        model.fit(*shops())
    with pytest.raises(NotFittedError):
        model.predict(shops()[0])


def test_other_columns_are_refused(shops):
    X, y = shops(50)
    with pytest.raises(XGBoostError, match="feature_names mismatch"):
        AutoRegressor(n_jobs=1).fit(X, y).predict(X.iloc[:, ::-1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [AutoClassifier, AutoRegressor])
def test_scikit_learns_checks(kind):
    reason = "a repeated row would fall into several folds"
    failing = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    results = check_estimator(kind(n_jobs=1, cv=2), expected_failed_checks=failing, on_fail=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
