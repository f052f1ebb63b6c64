"""SHAP values and partial dependence, against their definitions and scikit-learn."""

import datetime as dt
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import inspection
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import hornbeam as hb
from hornbeam.classic import TreeClassifier
from hornbeam.errors import XGBoostError
from hornbeam.predict.shap import interventional

RNG, N = np.random.default_rng(0), 400
FRAME = pd.DataFrame(
    {
        "size": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
        "rooms": RNG.integers(5, size=N).astype(float),
        "town": RNG.choice(["Ely", "Rye", "Usk", "Wem", None], N),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(400, size=N), unit="D"),
        "noise": RNG.normal(size=N),
    },
    index=np.arange(N) + 1000,
)
Y = (
    FRAME["size"].fillna(2) * FRAME["rooms"] + 3 * (FRAME["town"] == "Rye") + FRAME["sold"].dt.month / 4
).to_numpy()
TWO, THREE = np.where(Y > 2, "dear", "cheap"), np.array(["low", "mid", "top"])[np.digitize(Y, [0, 4])]
NUMBERS = FRAME[["size", "rooms", "noise"]].fillna(0)
FEW = {"n_estimators": 8}
SUMS_OF_TREES = {
    "regressor": lambda: hb.XGBRegressor(**FEW).fit(FRAME, Y),
    "two classes": lambda: hb.XGBClassifier(pos_label="cheap", max_cat_to_onehot=1, **FEW).fit(FRAME, TWO),
    "three classes": lambda: hb.XGBClassifier(**FEW).fit(FRAME, THREE),
    "vector leaves": lambda: hb.XGBClassifier(multi_strategy="multi_output_tree", **FEW).fit(FRAME, THREE),
    "dropout": lambda: hb.XGBRegressor(rate_drop=0.5, **FEW).fit(FRAME, Y),
    "stopped": lambda: hb.XGBRegressor(validation_fraction=0.3, early_stopping_rounds=3, learning_rate=1).fit(
        FRAME, Y
    ),
    "no splits": lambda: hb.XGBRegressor(gamma=1e9, **FEW).fit(FRAME, Y),
    "booster": lambda: hb.train({}, hb.DMatrix(FRAME, Y), 8),
    "gradient boosting": lambda: hb.GradientBoostingClassifier(**FEW).fit(FRAME, THREE),
    "AdaBoost": lambda: hb.AdaBoostClassifier(TreeClassifier(max_depth=3), **FEW).fit(FRAME, THREE),
    "AdaBoost of two": lambda: hb.AdaBoostClassifier(**FEW).fit(FRAME, TWO),
}
OTHERS = {
    "Auto": (lambda: hb.AutoClassifier(effort="fast").fit(FRAME, TWO), FRAME),
    "Auto with exposure": (
        lambda: hb.AutoRegressor(objective="count:poisson", exposure="rooms").fit(
            FRAME.assign(rooms=Y**2 + 1), abs(Y)
        ),
        FRAME.assign(rooms=Y**2 + 1),
    ),
    "median": (lambda: hb.AdaBoostRegressor(**FEW).fit(FRAME, Y), FRAME),
    "linear": (lambda: hb.XGBRegressor(booster="gblinear").fit(NUMBERS, Y), NUMBERS),
    "init": (lambda: hb.GradientBoostingRegressor(init=LinearRegression(), **FEW).fit(NUMBERS, Y), NUMBERS),
    "foreign": (
        lambda: hb.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), **FEW).fit(NUMBERS, TWO),
        NUMBERS,
    ),
}


def margins_of(model, X):
    if isinstance(model, hb.Booster):
        return model.inplace_predict(X, predict_type="margin")
    if isinstance(model, hb.XGBModel | hb.AutoClassifier | hb.AutoRegressor):
        return model.predict(X, output_margin=True)
    return getattr(model, "decision_function", model.predict)(X)


def shapley(model, row, background):
    """By the definition: each feature's mean effect over all sets of the others."""
    names, worth = list(background), {}
    for size in range(len(names) + 1):
        for known in combinations(names, size):
            rows = background.assign(**{name: row[name].repeat(len(background)).array for name in known})
            worth[frozenset(known)] = margins_of(model, rows).mean(axis=0, dtype=float)
    return [
        sum(
            (worth[known | {name}] - worth[known]) / comb(len(names) - 1, len(known)) / len(names)
            for known in worth
            if name not in known
        )
        for name in names
    ]


def mean_margin(model, X, **values):
    columns = {name: pd.Series([value] * len(X), X.index, X[name].dtype) for name, value in values.items()}
    return margins_of(model, X.assign(**columns)).mean(axis=0, dtype=float)


@pytest.mark.parametrize("kind", SUMS_OF_TREES)
def test_sums_of_trees_follow_the_definitions(kind):
    model, background = SUMS_OF_TREES[kind](), FRAME[-60:]
    assert_allclose(model.explain(FRAME).margins, margins_of(model, FRAME), atol=1e-4)
    found = model.explain(FRAME[:50], background)
    assert_allclose(found.base_values[0], margins_of(model, background).mean(axis=0), atol=1e-4)
    for row in range(2):
        assert_allclose(found.values[row], shapley(model, FRAME[row : row + 1], background), atol=1e-4)
    for name in ("size", "town", "sold"):
        curve = model.partial_dependence(FRAME, name, max_points=5)
        expected = [mean_margin(model, FRAME, **{name: value}) for value in curve.features[0].objects()]
        assert_allclose(curve.average, expected, atol=1e-4)
    pairs = model.partial_dependence(FRAME, ["town", "rooms"]).to_frame()
    assert_allclose(pairs.loc["Rye", 3.0], mean_margin(model, FRAME, town="Rye", rooms=3.0), atol=1e-4)


@pytest.mark.parametrize("kind", OTHERS)
def test_other_models_add_up(kind):
    make, X = OTHERS[kind]
    model, background = make(), X[-16:]
    assert_allclose(model.explain(X[:20]).margins, margins_of(model, X[:20]), atol=1e-4)
    found = model.explain(X[:20], background)
    assert_allclose(found.margins, margins_of(model, X[:20]), atol=1e-4)
    offsets = np.log(X["rooms"][:20]) - np.log(background["rooms"]).mean() if "exposure" in kind else 0
    assert_allclose(found.base_values, margins_of(model, background).mean() + offsets, atol=1e-4)
    if "Auto" not in kind:
        assert_allclose(found.values[0], shapley(model, X[:1], background), atol=0.1)
    curve = model.partial_dependence(X, "size", max_points=4)
    assert_allclose(
        curve.average, [mean_margin(model, X, size=each) for each in curve.features[0].shown()], atol=1e-4
    )


def test_partial_dependence_is_scikit_learns():
    X = RNG.normal(size=(500, 12)).astype(np.float32)
    model = hb.XGBRegressor(n_estimators=20, max_depth=7).fit(X, X[:, :6].prod(axis=1) + X.sum(axis=1))
    ours = model.partial_dependence(X, [2, 5], max_points=6)
    grid = {2: ours.features[0].shown(), 5: ours.features[1].shown()}
    assert_allclose(
        ours.average,
        inspection.partial_dependence(model, X, [2, 5], custom_values=grid).average[0],
        atol=1e-4,
    )


def test_long_paths_chunks_threads_and_sparse_rows_change_nothing(monkeypatch):
    X = sp.random_array((900, 40), density=0.5, format="csr", rng=0)
    model = hb.XGBRegressor(n_estimators=2, max_depth=0, min_child_weight=0, n_jobs=1).fit(
        X, X.sum(axis=1) ** 3
    )
    whole = model.explain(X[:70], X[-50:])
    assert_allclose(whole.margins, model.predict(X[:70]), rtol=1e-4)
    monkeypatch.setattr(interventional, "CHUNK_ROWS", 16)
    assert_array_equal(model.set_params(n_jobs=3).explain(X[:70], X[-50:]).values, whole.values)
    dense = np.where(X.toarray() == 0, np.nan, X.toarray())
    assert_array_equal(*(model.partial_dependence(each, [3, 4], max_points=4).average for each in (X, dense)))


def test_rows_are_explained_in_the_users_terms():
    rows = FRAME[:3].assign(town=["Rye", "Ayr", None])
    found = SUMS_OF_TREES["regressor"]().explain(rows)
    assert found.data["town"].tolist() == ["Rye", "Ayr", None]
    assert_array_equal(found.data["sold"], rows["sold"])
    assert (list(found.to_frame()), list(found[1:].to_frame().index)) == (list(FRAME), [1001, 1002])
    (reasons,) = found[0].top_reasons(5)
    assert [abs(each.effect) for each in reasons] == sorted(np.abs(found.values[0]), reverse=True)
    values = {each.feature: each.value for each in reasons}
    assert (values["town"], type(values["sold"])) == ("Rye", dt.datetime)
    assert "town = Rye (+" in " ".join(map(str, found.top_reasons(5, "up")[0]))
    assert all(each.effect < 0 for row in found.top_reasons(5, "down") for each in row)


def test_outputs_go_by_their_classes():
    assert SUMS_OF_TREES["two classes"]().explain(FRAME).of_output()[2] == "log-odds of 'cheap'"
    model = SUMS_OF_TREES["three classes"]()
    found = model.explain(FRAME[:9])
    for row, label in enumerate(model.predict(FRAME[:9])):
        assert found.top_reasons()[row] == found.top_reasons(output=label)[row]
    with pytest.raises(ValueError, match=r"choose `output` from \['low', 'mid', 'top'\]"):
        found.to_frame()


def test_the_negative_class_is_not_taken_for_position_zero():
    found = hb.XGBClassifier(**FEW).fit(FRAME.assign(new=Y > 1), (Y > 2) * 1).explain(FRAME.assign(new=Y > 1))
    assert set(map(type, found.data["new"])) == {bool}
    with pytest.raises(ValueError, match=r"choose `output` from \[1\]"):
        found.top_reasons(output=0)


def test_an_offset_goes_into_the_base_value():
    model, offsets = SUMS_OF_TREES["regressor"](), np.arange(5.0)
    for background in (None, FRAME):
        found = model.explain(FRAME[:5], background, base_margin=offsets)
        assert_allclose(found.margins, model.predict(FRAME[:5], base_margin=offsets), atol=1e-4)


def test_faults_are_named():
    model = SUMS_OF_TREES["regressor"]()
    with pytest.raises(XGBoostError, match="`X_background` has no rows"):
        model.explain(FRAME, FRAME[:0])
    with pytest.raises(ValueError, match="no feature 'age'"):
        model.partial_dependence(FRAME, "age")
    with pytest.raises(XGBoostError, match="feature_names mismatch"):
        model.explain(FRAME, NUMBERS)
