"""Dates in text files become the right seconds, or the command names the column and the option."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam
from hornbeam.cli.dataset import load_dataset
from hornbeam.cli.options import Roles
from hornbeam.errors import XGBoostError
from hornbeam.tabular.options import Reading

MOMENTS = pd.date_range("2001-01-13 01:02:03", periods=90, freq="2003h", tz="UTC")
DAYS = MOMENTS.floor("D")
MONTHS = DAYS - pd.to_timedelta(DAYS.day - 1, "D")


def read(texts, **reading):
    pd.DataFrame({"when": texts, "y": 1}).to_csv("a.csv", index=False)
    data = load_dataset(["a.csv"], Roles(target="y"), Reading(**reading), False)
    assert data.columns.kinds == ("date",)
    return pd.to_datetime(data.features.column(0), unit="s", utc=True).tolist()


@pytest.mark.parametrize(
    ("moments", "spelling"),
    [
        *(
            (DAYS, each)
            for each in ("%d%b%Y", "%d%b%y", "%A, %B %d, %Y", "%Y-%b-%d", "%G-W%V-%u", "%Y. %m. %d.")
        ),
        *((MONTHS, each) for each in ("%Y-%m", "%Y/%m", "%m/%Y", "%b-%y", "%B %Y", "%b%Y", "%Y %b")),
        *(
            (MOMENTS, each)
            for each in (
                "%a %b %e %H:%M:%S %Y",
                "%d%b%Y:%H:%M:%S",
                "%Y%m%dT%H%M%SZ",
                "%Y%m%d %H:%M:%S",
                "%d.%m.%Y %H.%M.%S",
                "%B %d, %Y at %I:%M:%S %p",
                "%H:%M:%S %d/%m/%Y",
                "%Y-%m-%d %H:%M:%S +0000 UTC",
            )
        ),
    ],
)
def test_spellings(shell, moments, spelling):
    assert read(moments.strftime(spelling)) == moments.tolist()


@pytest.mark.parametrize(
    "zone", ["America/Los_Angeles", "America/Chicago", "Europe/Paris", "Australia/Adelaide"]
)
@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S %Z",
        "%a %b %d %H:%M:%S %Z %Y",
        "%m/%d/%Y %I:%M:%S %p {}",
        "%d/%b/%Y:%H:%M:%S %z",
        "%a %b %d %Y %H:%M:%S GMT%z (Local Standard Time)",
    ],
)
def test_zones(shell, zone, spelling):
    assert read(MOMENTS.tz_convert(zone).strftime(spelling.format(zone))) == MOMENTS.tolist()


def test_quarters(shell):
    assert read(["2023Q1", "2023-Q2", "Q4 2023"]) == [pd.Timestamp(2023, m, 1, tz="UTC") for m in (1, 4, 10)]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M IST",
        "%d janv. %Y",
        "%Y年%m月%d日",
        "%d-%b",
        "%b %d %H:%M:%S",
        "%YM%m",
        "%b%d",
        "%b-%d",
        "%M:%S.5",
        "1-2-%y",
        "1.2.%y",
        "%Y%m%d %H%M%S",
        "%Y%m%d_%H%M%S",
        "%m/%d/%y %I%p",
        "%b %d, %Y %H:%M IST",
        "Mai %Y",
        "févr. %Y",
        "%Y年%m月",
        "Q2-%y",
        "%H:%M EST",
        "%Hh %Mm",
    ],
)
def test_what_cannot_be_read_is_not_a_category(shell, spelling):
    with pytest.raises(XGBoostError, match=r"'when'.*--categorical"):
        read((MOMENTS + pd.to_timedelta(np.arange(90), "s")).strftime(spelling))


@pytest.mark.parametrize(("first", "last"), [(1950, 1999), (1932, 2005), (1975, 2030), (2001, 2024)])
def test_a_column_shows_its_century(shell, first, last):
    days = pd.date_range(f"{first}-01-13", f"{last}-12-13", periods=200, tz="UTC").floor("D")
    assert read(days.strftime("%d/%m/%y")) == days.tolist()


@pytest.mark.parametrize(("first", "last"), [(1945, 1960), (2020, 2055), (1915, 2010)])
def test_a_century_in_doubt(shell, first, last):
    days = pd.date_range(f"{first}-01-13", f"{last}-12-13", periods=200, tz="UTC").floor("D")
    with pytest.raises(XGBoostError, match=r"Column 'when'.*--first-year"):
        read(days.strftime("%d-%b-%y"))
    assert read(days.strftime("%d-%b-%y"), first_year=first) == days.tolist()


def test_a_short_year_in_front(shell):
    days = pd.date_range("2023-01-01", periods=99, tz="UTC")
    with pytest.raises(XGBoostError, match="--dates ymd"):
        read(days.strftime("%y-%m-%d"))
    assert read(days.strftime("%y-%m-%d"), dates="ymd") == days.tolist()


@pytest.mark.parametrize("step", ["MS", "ME", "QS"])
def test_monthly_dates_with_a_short_year(shell, step):
    days = pd.date_range("2015", "2024", freq=step, tz="UTC")
    with pytest.raises(XGBoostError, match="--dates ymd"):
        read(days.strftime("%y-%m-%d"))
    assert read(days.strftime("%y-%m-%d"), dates="ymd") == days.tolist()


@pytest.mark.parametrize("year", ["2001", "2015", "2028"])
def test_the_days_of_one_short_year(shell, year):
    days = pd.date_range(year, periods=200, tz="UTC")
    assert read(days.strftime("%d-%m-%y")) == days.tolist()


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%d/%m/%y"])
def test_a_model_remembers_the_century(shell, train, spelling):
    born = pd.date_range("1950-01-13", "1999-12-13", periods=900)
    pd.DataFrame({"born": born.strftime(spelling), "y": 2020.5 - born.year}).to_csv("a.csv", index=False)
    Path("new.csv").write_text("born\n15/06/55\n15/06/85\n")
    shell(f"{train} a.csv")
    assert shell.frame("predict model.json new.csv").y.tolist() == pytest.approx([65.5, 35.5], abs=1)


def test_a_short_year_far_from_training_is_in_doubt_except_in_format_version_1(shell):
    pd.DataFrame({"when": DAYS.strftime("%F"), "y": DAYS.year + 0.5}).to_csv("a.csv", index=False)
    Path("new.csv").write_text("when\n15/06/55\n")
    shell("train a.csv -t y --rounds 30 -p eta=0.9")
    assert "--first-year" in shell.error("predict model.json new.csv")
    assert shell.frame("predict model.json new.csv --first-year 1900").y[0] < 2003
    document = json.loads(Path("model.json").read_text())
    private = json.loads(document["learner"]["attributes"]["hornbeam"])
    del private["extras"]["columns"]["years"]
    document["learner"]["attributes"]["hornbeam"] = json.dumps(private)
    Path("model.json").write_text(json.dumps(document))
    assert shell.frame("predict model.json new.csv").y[0] > 2019


def timed():
    frame = pd.DataFrame({"when": MOMENTS, "wait": pd.to_timedelta(np.arange(90) % 7 * 9 - 9, "h"), "n": 1})
    return frame, np.arange(90) % 7 + np.arange(90) / 9


@pytest.mark.parametrize("options", ["", "--rounds 9", "--rounds 9 --memory-limit 9MB"])
def test_a_model_takes_real_dates_in_python_and_refuses_numbers(shell, options):
    frame, y = timed()
    frame.assign(y=y).to_csv("a.csv", index=False)
    shell(f"train a.csv -t y {options}")
    model = hornbeam.XGBRegressor() if options else hornbeam.AutoRegressor()
    model.load_model("model.json")
    np.testing.assert_allclose(shell.frame("predict model.json a.csv").y, model.predict(frame), rtol=1e-6)
    for name in ("when", "wait"):
        with pytest.raises(XGBoostError, match=name):
            model.predict(frame.assign(**{name: 5}))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_model_from_python_says_which_columns_are_dates(shell, suffix):
    frame, y = timed()
    model = hornbeam.XGBRegressor(n_estimators=9).fit(frame, y)
    model.save_model("m.json")
    getattr(frame, f"to_{suffix}")("a", index=False)
    np.testing.assert_allclose(shell.frame("predict m.json a").prediction, model.predict(frame), rtol=1e-6)
    assert shell.json("explain m.json a")["rows"] == 90
    for name, value in ("when", 5), ("wait", 5), ("n", frame.when), ("n", frame.wait):
        getattr(frame.assign(**{name: value}), f"to_{suffix}")("a", index=False)
        assert f"Column {name!r}" in shell.error("predict m.json a")
