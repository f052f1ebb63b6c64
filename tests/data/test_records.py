"""Dicts are scored as the same rows in a frame are."""

import datetime as dt
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import hornbeam as hb
from hornbeam.data import records
from hornbeam.data.align import align
from hornbeam.errors import XGBoostError

RNG, N = np.random.default_rng(0), 300
FRAME = pd.DataFrame(
    {
        "size": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
        "rooms": RNG.integers(5, size=N),
        "new": RNG.random(N) < 0.5,
        "town": RNG.choice(["Ely", "Rye", "Usk", None], N),
        "zone": pd.Categorical(RNG.choice([10, 20, 35], N)),
        "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(400, size=N), unit="D"),
    }
)
Y = FRAME["size"].fillna(2) + FRAME["rooms"] * FRAME["new"] + (FRAME["town"] == "Rye") + (FRAME["zone"] == 20)
Y += FRAME["sold"].dt.month / 4
ROWS = [row | {"sold": row["sold"].to_pydatetime()} for row in FRAME.to_dict("records")]
MODELS = {
    "regressor": lambda: hb.XGBRegressor(n_estimators=9).fit(FRAME, Y),
    "classifier": lambda: hb.XGBClassifier(n_estimators=9).fit(FRAME, np.where(Y > 3, "dear", "cheap")),
    "ranker": lambda: hb.XGBRanker(n_estimators=9).fit(FRAME.assign(qid=np.arange(N) // 10), Y > 3),
    "gradient boosting": lambda: hb.GradientBoostingRegressor(n_estimators=9).fit(FRAME, Y),
    "AdaBoost": lambda: hb.AdaBoostClassifier(n_estimators=9).fit(FRAME, Y > 3),
    "Auto": lambda: hb.AutoRegressor(effort="fast").fit(FRAME, Y),
}


@pytest.fixture(scope="module")
def model():
    return MODELS["regressor"]()


def forms(rows):
    shuffled = [{"extra": object(), **dict(reversed(row.items()))} for row in rows]
    return [shuffled, tuple(shuffled), {name: [row[name] for row in shuffled] for name in shuffled[0]}]


@pytest.mark.parametrize("kind", MODELS)
def test_every_estimator_takes_every_form(kind):
    fitted = MODELS[kind]()
    for method in {"predict", "predict_proba", "shap_values"} & set(dir(fitted)):
        call = getattr(fitted, method)
        assert_array_equal(call(ROWS[0]), call(FRAME[:1]))
        for count in (5, 200):
            for form in forms(ROWS[:count]):
                assert_array_equal(call(form), call(FRAME[:count]))


@pytest.mark.parametrize(
    "options", [{}, {"output_margin": True}, {"pred_contribs": True}, {"pred_leaf": True}]
)
def test_a_booster_takes_them_too(model, options):
    booster = model.get_booster()
    assert_array_equal(
        booster.predict(ROWS[:3], **options), booster.predict(hb.DMatrix(FRAME[:3]), **options)
    )


def test_inner_estimators_from_elsewhere_get_the_columns():
    numbers = FRAME[["rooms", "new"]].astype(float)
    boosted = hb.GradientBoostingRegressor(init=LinearRegression(), n_estimators=3).fit(numbers, Y)
    for fitted in (boosted, hb.AdaBoostClassifier(DecisionTreeClassifier(max_depth=1)).fit(numbers, Y > 3)):
        assert_array_equal(fitted.predict(ROWS[:9]), fitted.predict(numbers[:9]))


ODD_VALUES = [
    None,
    np.nan,
    np.inf,
    1,
    20,
    20.0,
    2**60,
    10**400,
    True,
    "Rye",
    "rye",
    "",
    "2024-03-01",
    np.float32(2),
]
ODD_VALUES += [dt.date(2024, 5, 1), dt.datetime(2024, 5, 1, 3, tzinfo=dt.UTC), dt.timedelta(1), pd.NA, b"Rye"]


@pytest.mark.parametrize("name", FRAME.columns)
def test_the_quick_way_agrees_with_the_general_one(model, name):
    schema, n_quick = model.get_booster().model.schema, 0
    for value in ODD_VALUES:
        row = ROWS[0] | {name: value}
        if quick := records.plain_table(row, schema):
            assert_array_equal(quick.values, align(records.by_name(row, schema.names), schema).values)
            n_quick += 1
    assert n_quick >= 3


def test_a_few_rows_without_dates_take_the_quick_way_together():
    frame = FRAME.drop(columns="sold")
    fitted = hb.XGBRegressor(n_estimators=9).fit(frame, Y)
    assert records.plain_table(ROWS[:40], fitted.get_booster().model.schema)
    assert_array_equal(fitted.predict(ROWS[:40]), fitted.predict(frame[:40]))


def test_an_unseen_category_is_missing_or_refused(model):
    assert model.predict(ROWS[0] | {"town": "Ayr"}) == model.predict(ROWS[0] | {"town": None})
    with pytest.raises(XGBoostError, match="'Ayr'"):
        hb.XGBRegressor(n_estimators=2, unseen_categories="error").fit(FRAME, Y).predict(
            ROWS[0] | {"town": "Ayr"}
        )


LACKING = {name: value for name, value in ROWS[0].items() if name != "town"}


@pytest.mark.parametrize(
    "data, message",
    [
        (LACKING, r"The dict lacks the keys \['town'\]"),
        (defaultdict(float, LACKING), "lacks the keys"),
        ([ROWS[0], LACKING], r"Row 1 lacks the keys \['town'\]"),
        ([ROWS[0], [1, 2]], "Row 1 is a list"),
        (ROWS[0] | {"rooms": [1, 2]}, "a single value under 'size', but a list of 2 under 'rooms'"),
        (ROWS[0] | {"rooms": "many"}, "rooms"),
        (FRAME.iloc[0], "pass its `to_dict"),
    ],
)
def test_a_fault_is_named(model, data, message):
    with pytest.raises(XGBoostError, match=message):
        model.predict(data)


def test_a_model_without_names_refuses_them():
    with pytest.raises(XGBoostError, match="no names"):
        hb.XGBRegressor(n_estimators=1).fit([[0], [1]], [0, 1]).predict({"f0": 1})
