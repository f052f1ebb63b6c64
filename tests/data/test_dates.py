"""A model remembers which columns held dates or durations."""

import datetime as dt
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.batches import Slices
from support.fronts import FITS, reloaded

import hornbeam as hb
from hornbeam.data.columns import seconds
from hornbeam.data.iso_text import parse_time
from hornbeam.errors import XGBoostError

ROWS = 300
WHEN = pd.Series(pd.date_range("2024-03-30", periods=ROWS, freq="3601001ms")).dt.as_unit("ms")
FRAME = pd.DataFrame(
    {"x": np.arange(ROWS) % 7 * 1.0, "when": WHEN, "took": (WHEN - WHEN[9])[::-1].to_numpy()}
)
Y = np.arange(ROWS) + FRAME.x.to_numpy()
TEXT = FRAME.astype({"when": str, "took": str})
NUMBERS = FRAME.assign(when=WHEN.astype("int64"))
KINDS = {1: "date", 2: "duration"}
WRONG = {
    "'when' holds numbers, but held dates": NUMBERS,
    "'when' holds durations, but held dates": FRAME.assign(when=FRAME.took),
    "'took' holds dates, but held durations": FRAME.assign(took=WHEN),
    "'took' holds numbers, but held durations": FRAME.assign(took=1.5),
    "'x' holds dates, but held numbers": FRAME.assign(x=WHEN),
}
CONTAINERS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "categories": lambda frame: frame.astype("category"),
    "arrow backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "structured": lambda frame: frame.to_records(index=False),
}


@pytest.fixture(scope="module")
def booster():
    return hb.train({}, hb.DMatrix(FRAME, Y), 10)


def through_a_file(frame, folder):
    hb.DMatrix(frame).save_binary(folder / "matrix")
    return hb.DMatrix(folder / "matrix")


def from_parquet(frame, folder):
    frame.to_parquet(folder / "rows.parquet", row_group_size=70)
    return hb.ExtMemQuantileDMatrix(folder / "rows.parquet")


MATRICES = {
    "plain": lambda frame, _: hb.DMatrix(frame),
    "quantile": lambda frame, _: hb.QuantileDMatrix(frame),
    "slice": lambda frame, _: hb.DMatrix(frame).slice(range(ROWS)),
    "pickle": lambda frame, _: pickle.loads(pickle.dumps(hb.DMatrix(frame))),
    "file": through_a_file,
    "iterator": lambda frame, _: hb.DMatrix(Slices(frame, [1, 100])),
    "quantile iterator": lambda frame, _: hb.QuantileDMatrix(Slices(frame, [1, 100])),
    "on disk": lambda frame, _: hb.ExtMemQuantileDMatrix(Slices(frame, [1, 100])),
    "parquet": from_parquet,
}


def assert_knows_its_dates(predict, convert=lambda frame: frame):
    assert_array_equal(predict(convert(TEXT)), predict(convert(FRAME)))
    for message, frame in WRONG.items():
        with pytest.raises(XGBoostError, match=message):
            predict(convert(frame))


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container(booster, convert):
    assert hb.train({}, hb.DMatrix(convert(FRAME), Y), 1).model.schema.time_kinds == KINDS
    assert_array_equal(booster.inplace_predict(convert(FRAME)), booster.inplace_predict(FRAME))
    for rows in (1, 5, ROWS):
        assert_knows_its_dates(booster.inplace_predict, lambda frame, rows=rows: convert(frame[:rows]))


@pytest.mark.parametrize("make", MATRICES.values(), ids=MATRICES)
def test_every_matrix(booster, make, tmp_path):
    make = partial(make, folder=tmp_path) if make in (through_a_file, from_parquet) else partial(make, _=None)

    def labelled(frame):
        matrix = make(frame)
        matrix.set_label(Y)
        return matrix

    assert hb.train({}, labelled(FRAME), 10).save_raw() == booster.save_raw()
    assert_knows_its_dates(booster.predict, make)
    assert_knows_its_dates(booster.eval, labelled)
    assert_knows_its_dates(lambda matrix: hb.train({}, matrix, 2, xgb_model=booster).save_raw(), labelled)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_every_fit_and_its_files(fit):
    model = fit(FRAME, Y)
    for each in (model, reloaded(model), reloaded(model, "ubj"), pickle.loads(pickle.dumps(model))):
        assert_knows_its_dates(getattr(each, "inplace_predict", each.predict))


@pytest.mark.parametrize(
    "model",
    [
        hb.GradientBoostingRegressor(n_estimators=5),
        hb.AdaBoostRegressor(n_estimators=5),
        hb.AutoRegressor(),
        hb.XGBRegressor(n_estimators=5, booster="gblinear"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_estimators_and_their_files(model):
    model.fit(FRAME, Y)
    for each in (model, reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_knows_its_dates(each.predict)


def test_adaboost_hands_dates_on_to_another_learner():
    model = hb.AdaBoostRegressor(hb.XGBRegressor(n_estimators=2), n_estimators=2).fit(FRAME[["when"]], Y)
    assert_array_equal(model.predict(TEXT[["when"]]), model.predict(FRAME[["when"]]))
    with pytest.raises(XGBoostError, match="'when' holds numbers"):
        model.predict(NUMBERS[["when"]])


def test_eval_sets():
    def history(frame):
        return (
            hb.XGBRegressor(n_estimators=3).fit(FRAME, Y, eval_set=[(frame, Y)], verbose=False).evals_result()
        )

    assert_knows_its_dates(history)


def test_text_in_a_column_that_is_declared_numeric():
    model = hb.XGBRegressor(n_estimators=3, feature_types=["q"] * 3)
    assert_knows_its_dates(model.fit(FRAME, Y, eval_set=[(TEXT, Y)], verbose=False).predict)
    with pytest.raises(XGBoostError, match="'when' holds text"):
        model.fit(TEXT, Y)


def test_a_bare_array_holds_seconds(booster):
    array = np.column_stack([FRAME.x, seconds(WHEN.to_numpy()), seconds(FRAME.took.to_numpy())])
    for rows in (array, array.tolist(), array.astype(object), FRAME.to_numpy(), TEXT.to_numpy().tolist()):
        assert_array_equal(booster.inplace_predict(rows), booster.inplace_predict(FRAME))
    with pytest.raises(XGBoostError, match="'x' holds dates"):
        booster.inplace_predict(np.column_stack([WHEN] * 3))

    unknowing = hb.train({}, hb.DMatrix(FRAME, Y), 2, xgb_model=hb.train({}, hb.DMatrix(array, Y), 8))
    assert unknowing.model.schema.time_kinds is None
    for frame in (FRAME, pd.DataFrame(array, columns=FRAME.columns)):
        assert_array_equal(unknowing.inplace_predict(frame), booster.inplace_predict(FRAME))
    with pytest.raises(XGBoostError, match="holds text"):
        unknowing.inplace_predict(TEXT)


def test_categories_that_are_dates():
    days = pd.DataFrame({"day": pd.Categorical(WHEN.dt.normalize())})
    model = hb.XGBRegressor(n_estimators=5).fit(days[:200], Y[:200])
    expected = model.predict(days)
    for frame in (days.astype(str), days.astype(str).astype("category"), days.astype("datetime64[s]")):
        assert_array_equal(reloaded(model).predict(frame), expected)
    codes = pd.DataFrame({"day": days.day.cat.codes[:200]})
    assert_array_equal(model.get_booster().inplace_predict(codes, feature_types=["c"]), expected[:200])
    for frame in (codes, codes.astype("category")):
        with pytest.raises(XGBoostError, match="'day' holds numbers"):
            model.predict(frame)
    further = [
        hb.train({}, hb.DMatrix(f, Y), 2, xgb_model=model.get_booster()) for f in (days, days.astype(str))
    ]
    assert further[0].save_raw() == further[1].save_raw()


@pytest.mark.parametrize("null", [None, np.nan, pd.NaT, np.timedelta64("NaT", "s")])
def test_a_column_of_nulls_has_no_kind(booster, null):
    expected = booster.inplace_predict(FRAME.assign(x=np.nan, when=WHEN.where(Y < 0)))
    assert_array_equal(booster.inplace_predict(FRAME.assign(x=null, when=null)), expected)

    blank = hb.train({}, hb.DMatrix(FRAME.assign(when=null), Y), 2)
    assert blank.model.schema.time_kinds == {2: "duration"}
    assert_array_equal(blank.inplace_predict(NUMBERS), blank.inplace_predict(FRAME))
    for make in (lambda: hb.DMatrix(FRAME, Y), lambda: hb.ExtMemQuantileDMatrix(Slices(FRAME, [9], label=Y))):
        assert_knows_its_dates(hb.train({}, make(), 5, xgb_model=blank).inplace_predict)


def test_a_ref_must_agree():
    matrix = hb.QuantileDMatrix(NUMBERS, Y, ref=hb.QuantileDMatrix(FRAME))
    with pytest.raises(XGBoostError, match=r"'when' .* `ref`"):
        hb.train({}, matrix, 1)


@pytest.mark.parametrize("rows", [1, 400])  # small batches are joined, and large ones summarised
def test_batches_must_agree(rows):
    frame, y = pd.concat([FRAME] * 2 * rows), np.tile(Y, 2 * rows)

    def matrix(first):
        batches = Slices(frame, [ROWS * rows], label=y)
        batches.batches[0]["data"] = pd.concat([first] * rows)
        return hb.ExtMemQuantileDMatrix(batches, memory_limit="200MB")

    for null in (None, np.nan):
        assert hb.train({}, matrix(FRAME.assign(when=null)), 1).model.schema.time_kinds == KINDS
    for first in (NUMBERS, FRAME.assign(when=FRAME.took)):
        with pytest.raises(XGBoostError, match=r"'when' holds .* in one batch"):
            matrix(first)


def test_text_that_does_not_parse_is_named(booster):
    frame = TEXT.copy()
    frame.loc[[250, 280], "when"] = "30/03/2024", "a while ago"
    for convert in CONTAINERS.values():
        with pytest.raises(XGBoostError, match=r"'when' .* row 250 holds '30/03/2024'"):
            booster.inplace_predict(convert(frame))
    unused = frame.astype({"when": "category"})[:250]
    assert_array_equal(booster.inplace_predict(unused), booster.inplace_predict(FRAME[:250]))


def test_an_object_column_cannot_mix_dates_and_durations():
    with pytest.raises(XGBoostError, match="'a' mixes dates with other values"):
        hb.DMatrix(pd.DataFrame({"a": [dt.date(2024, 1, 1), dt.timedelta(1)]}))


def test_printed_times_give_the_same_bits():
    ticks = np.random.default_rng(0).integers(-(2**61), 2**61, 300) // 10 ** (np.arange(300) % 12)
    ticks -= ticks % 10 ** (np.arange(300) % 11)
    dates, durations = ticks.astype("M8[ns]"), ticks.astype("m8[ns]")
    zoned = pd.DatetimeIndex(dates[ticks > 0]).tz_localize("UTC").tz_convert("Asia/Kolkata")
    for texts in (dates.astype(str), pd.Series(dates).astype(str), pl.Series(dates).cast(pl.String)):
        assert_array_equal([parse_time(text, "date") for text in texts], seconds(dates))
    assert_array_equal([parse_time(str(each), "date") for each in zoned], seconds(dates[ticks > 0]))
    deltas = pd.to_timedelta(durations)
    for texts in (map(str, deltas), map(pd.Timedelta.isoformat, deltas), pl.Series(durations).dt.to_string()):
        assert_array_equal([parse_time(text, "duration") for text in texts], seconds(durations))


@pytest.mark.parametrize(
    "kind, expected, texts",
    [
        ("date", 86400 * 31, ["1970-02", "1970-02-01", "19700201", "1970-W05-7", " 1970-02-01T00Z"]),
        ("date", 0.5, ["1970-01-01T01:00:00,5+01:00", "19700101T000000.5", "1970-01-01 01:00:00.5 +0100"]),
        (
            "date",
            None,
            ["1711101000000", "1711756800", "2024", "now", "2024-02-30", "2024-01-01T10.5", "P1D"],
        ),
        ("date", None, ["2024-01-01T10:30.5", "01/02/2024", "12:00", "2024-13"]),
        ("duration", 86400 * 7, ["P1W", "P7D", "PT168H", "7 days", "168:00", "7 days, 0:00:00"]),
        ("duration", -3600, ["-PT1H", "-01:00:00", "-1 day, 23:00:00", "-1 days +23:00:00", "P-1DT23H"]),
        ("duration", None, ["P1M", "P", "PT", "-", "5", "1:60", "2024-01-01", "P" + "9" * 400 + "D"]),
    ],
)
def test_spellings(kind, expected, texts):
    assert [parse_time(text, kind) for text in texts] == [expected] * len(texts)
