"""Parquet files read as pandas and an estimator read them."""

import datetime as dt
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam
from hornbeam.cli.columns import Columns

K = np.arange(120) % 5
PRESENT = np.arange(120) % 5 != 4
Y = K**2 + 0.5
COLUMNS = {
    **{
        f"duration in {unit}": pd.to_timedelta(K * 9 - 9, "h").as_unit(unit)
        for unit in ("s", "ms", "us", "ns")
    },
    "long duration": pd.to_timedelta(K * 10**16 + 123_456_789, "ns"),
    **{
        f"period {freq}": pd.period_range("2020-01-01", periods=5, freq=freq)[K]
        for freq in ("M", "Q-MAR", "W", "h")
    },
    "nanoseconds": pd.to_datetime(1_700_000_000_123_456_789 + K * 1_000_001_001, utc=True).tz_convert(
        "Asia/Tokyo"
    ),
    "time": [dt.time(k, 30, 1, 100_001) for k in K],
    "binary": np.array([b"a", b"\xff\x00", "é".encode(), b"\\x", b"z"], object)[K],
    "interval": pd.IntervalIndex.from_breaks([0, 0.5, 2, 3, 4, 5], closed="left")[K],
    "decimal": [Decimal("0.1234567890123456789") * int(k) for k in K],
    "text that spells a null": np.array(["NA", "EU", "AS", "AF", "x"])[K],
}


@pytest.mark.parametrize("name", COLUMNS)
def test_the_same_predictions_either_way(shell, train, name):
    pd.DataFrame({"x": pd.Series(COLUMNS[name]).where(PRESENT), "y": Y}).to_parquet("a.parquet")
    frame = pd.read_parquet("a.parquet")[["x"]]
    model = hornbeam.XGBRegressor(n_estimators=12, learning_rate=0.9).fit(frame, Y)
    model.save_model("python.json")
    expected = model.predict(frame)
    assert len(set(expected)) == 5
    np.testing.assert_allclose(shell.frame("predict python.json a.parquet").prediction, expected, rtol=1e-6)
    shell(f"{train} a.parquet")
    model.load_model("model.json")
    np.testing.assert_allclose(model.predict(frame), expected, rtol=1e-6)


def test_a_null_is_not_empty_text(shell):
    frame = pd.DataFrame({"x": np.array(["", None, "NA", "null", "a"], object)[K]})
    frame.to_parquet("a.parquet")
    model = hornbeam.XGBRegressor(n_estimators=9).fit(frame, Y)
    model.save_model("m.json")
    np.testing.assert_allclose(
        shell.frame("predict m.json a.parquet").prediction, model.predict(frame), rtol=1e-6
    )


def test_durations_from_polars_and_names_that_differ_in_case(shell, train):
    wait = [dt.timedelta(minutes=int(k)) for k in K]
    pl.DataFrame({"nest": [{"a": [1], "b": 2}] * 120, "t": 0.0, "T": wait, "y": Y}).write_parquet("a.parquet")
    assert shell.json(f"{train} a.parquet --drop nest")["columns"] == {"t": "number", "T": "time"}
    pd.DataFrame({"T": ["0:02:00"], "t": 0}).to_csv("new.csv", index=False)
    assert shell.frame("predict model.json new.csv").y[0] == pytest.approx(4.5, abs=0.01)


def test_a_model_of_format_version_1_still_gets_the_ticks_and_names_that_it_learnt(shell):
    pd.DataFrame({"t": 0.0, "T": pd.to_timedelta(K, "min").as_unit("us")}).to_parquet("a.parquet")
    model = hornbeam.XGBRegressor(n_estimators=12, learning_rate=0.9).fit(pd.DataFrame({"T_1": K * 6e7}), Y)
    Columns(("T_1",), ("number",), "y").save_in(model.get_booster().model)
    model.save_model("m.json")
    np.testing.assert_allclose(shell.frame("predict m.json a.parquet").y, Y, atol=0.01)


def test_intervals_in_a_text_file(shell):
    frame = pd.DataFrame({"x": pd.cut(K * 10.0, [-1.0, 5, 15, 25, 35, 45.5])})
    frame.to_csv("a.csv", index=False)
    hornbeam.XGBRegressor(n_estimators=12, learning_rate=0.9).fit(frame, Y).save_model("m.json")
    np.testing.assert_allclose(shell.frame("predict m.json a.csv").prediction, Y, atol=0.01)


@pytest.mark.parametrize(
    "breaks", [pd.timedelta_range(0, periods=6), pd.date_range("2020", periods=6, tz="Asia/Tokyo")]
)
def test_intervals_of_durations_or_zoned_times_are_read_only_as_text(shell, breaks):
    frame = pd.DataFrame({"x": pd.IntervalIndex.from_breaks(breaks)[K]})
    hornbeam.XGBRegressor(n_estimators=12, learning_rate=0.9).fit(frame, Y).save_model("m.json")
    with suppress(TypeError):  # pandas 2.2 cannot write intervals of zoned times
        frame.to_parquet("a.parquet")
        assert "astype(str)" in shell.error("predict m.json a.parquet")
    frame.astype(str).to_parquet("a.parquet")
    np.testing.assert_allclose(shell.frame("predict m.json a.parquet").prediction, Y, atol=0.01)
