"""Files as people save them give the same model as clean ones, or a message that names the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import DATA, unavailable

from hornbeam.cli.dataset import load_dataset
from hornbeam.cli.options import Roles
from hornbeam.errors import XGBoostError
from hornbeam.tabular.options import Reading


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def with_empty_rows(frame):
    lines = text(frame).splitlines()
    return "\n".join([*lines[:9], "", "," * (frame.shape[1] - 1), "  ", *lines[9:], "", ""])


def dated(spelling):
    return lambda frame: text(frame, date_format=spelling)


WAYS = {
    "semicolons with decimal commas": lambda frame: text(frame, sep=";", decimal=","),
    "tabs": lambda frame: text(frame, sep="\t"),
    "byte-order mark": lambda frame: "\ufeff" + text(frame),
    "CRLF": lambda frame: text(frame, lineterminator="\r\n"),
    "title": lambda frame: f"SalePrice report, 2010\nExported{',' * (frame.shape[1] - 1)}\n\n" + text(frame),
    "empty rows": with_empty_rows,
    "NA": lambda frame: text(frame, na_rep="NA"),
    "spaces in the header": lambda frame: text(frame.rename(columns=lambda name: f" {name} ")),
    "letter case in the header": lambda frame: text(frame.rename(columns=str.upper)),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%Y"),
    "dotted dates": dated("%d.%m.%Y"),
    "month names": dated("%d %b %Y"),
    "all at once": lambda frame: (
        "\ufeffHouses\r\n\r\n"
        + text(
            frame.rename(columns=str.lower),
            sep=";",
            decimal=",",
            na_rep="NA",
            lineterminator="\r\n",
            date_format="%d.%m.%Y",
        )
    ),
}


@pytest.fixture(scope="module")
def ames():
    if not DATA.is_dir():
        unavailable("../shared/data is absent")
    frames = [pd.read_parquet(DATA / f"{name}.parquet") for name in ("ames", "ames_unlabeled")]
    for frame in frames:  # Ames has no dates or fractions of its own
        frame["Sold"] = pd.to_datetime(
            {"year": frame.YrSold, "month": frame.MoSold, "day": frame.Id % 28 + 1}
        )
        frame["Acres"] = (frame.LotArea / 43560).round(4)
    return frames


_EXPECTED = {}


@pytest.mark.parametrize("way", WAYS)
def test_ames_gives_identical_predictions(shell, ames, way):
    def predictions(labelled, unlabelled):
        shell(f"train {labelled} --target SalePrice --id Id --rounds 20")
        assert {"sold", "acres"} <= {
            row["name"].lower() for row in shell.json("explain model.json --top 0")["features"]
        }
        return shell.rows(f"predict model.json {unlabelled}")[1:]

    if not _EXPECTED:
        ames[0].to_parquet("a.parquet"), ames[1].to_parquet("b.parquet")
        _EXPECTED["rows"] = predictions("a.parquet", "b.parquet")
    for frame, name in zip(ames, ("a.csv", "b.csv"), strict=True):
        Path(name).write_bytes(WAYS[way](frame).encode())
    assert len(_EXPECTED["rows"]) == 1459
    assert predictions("a.csv", "b.csv") == _EXPECTED["rows"]


def column(cells, sep="\t", **reading):
    """The first column's kind and values."""
    Path("t.csv").write_text(
        "".join(f"{cell}{sep}{y}\n" for cell, y in zip(["x", *cells], "y" + "1" * len(cells), strict=True)),
        "utf-8",
    )
    data = load_dataset(["t.csv"], Roles(target="y"), Reading(**reading), False)
    return data.columns.kinds[0], data.features.column(0)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "7"], [1234.5, 1234, 7]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1\xa0234,5", "0,125"], [1234.5, 0.125]),
        (["(12.5)", "3-", "\N{MINUS SIGN}4", "$1,200.50", "45%"], [-12.5, -3, -4, 1200.5, 0.45]),
        (["1e3", " 2 ", "n/a", "inf"], [1000, 2, np.nan, np.inf]),
        (["TRUE", "false", ""], [1, 0, np.nan]),
        (["1970-01-02", "1970/1/3 00:00:01.5", "1970-01-01T02:00+01:00"], [86400, 172801.5, 3600]),
        (["Jan 2, 1970", "2-Jan-70", "2nd January 1970 1:00 PM"], [86400, 86400, 86400 + 13 * 3600]),
        (["13/01/1970", "02/01/1970"], [12 * 86400, 86400]),
        (["0:30", "12:00:01 am"], [1800, 1]),
        (["25:30:00", "100:00:00.5", "-1:30:00"], [91800, 360000.5, -5400]),
        (["00.00.00", "13.30.00", "10.11.12"], [0, 48600, 36672]),
        (["1.5K", "2.9M", "3B", "950", "($1.1k)", "2 bn"], [1500, 2.9e6, 3e9, 950, -1100, 2e9]),
        (["1,5K", "2M"], [1500, 2e6]),
        (["250K", "2M"], [250e3, 2e6]),
    ],
)
def test_spellings(shell, cells, values):
    np.testing.assert_array_equal(column(cells)[1], values)


@pytest.mark.parametrize(
    ("cells", "sep", "option", "answer", "first"),
    [
        (["1,234", "2,500"], "\t", "--decimal", {"decimal": "comma"}, 1.234),
        (["1.234", "2.500"], ";", "--decimal", {"decimal": "comma"}, 1234),
        (["02/01/1970", "03/01/1970"], ",", "--dates", {"dates": "dmy"}, 86400),
        (["2", "3", "unknown"], ",", "--na 'unknown'", {"na": ["unknown"]}, 2),
        (["2", "3", "4", *["?"] * 20], ",", "--categorical 'x'", {"na": ["?"]}, 2),
        (["2", *["1"] * 5000, "oops"], ",", "row 5002", {"na": ["oops"]}, 2),
        (["1970-01-02", "1970-01-03", "soon"], ",", "not a date", {"na": ["soon"]}, 86400),
    ],
)
def test_doubt_names_the_column_and_the_option(shell, cells, sep, option, answer, first):
    with pytest.raises(XGBoostError, match=f"Column 'x'.*{option}"):
        column(cells, sep)
    assert column(cells, sep, **answer)[1][0] == first


def test_a_wide_file_reads_as_a_narrow_one(shell):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(250, 300))).add_prefix("x")
    frame = frame.mask(frame > 1).assign(x7=[*range(249), "$1,200.5"], y=1)
    Path("wide.csv").write_text(with_empty_rows(frame).replace(",,", ",NA,", 5))
    features = load_dataset(["wide.csv"], Roles(target="y"), Reading(), False).features
    expected = frame.assign(x7=[*range(249), 1200.5]).drop(columns="y")
    np.testing.assert_array_equal(np.column_stack(features.values), expected)


def test_late_values_keep_their_precision(shell):
    assert column([*["1"] * 5000, "1.5", "16777217", "0.1"])[1][-3:].tolist() == [1.5, 16777217, 0.1]
    assert np.isnan(column([*["1"] * 5000, "NULL"])[1][-1])
    assert column([*["1"] * 5000, "1e300"])[1][-1] == 1e300


@pytest.mark.parametrize(
    "cells",
    [
        ["1B", "2B", "3B", "SS", "C"],
        ["12A", "12B", "14C", "14K", "15F"],
        ["25M", "30F", "41M"],
        ["May", "June", "July"],
        ["10-20", "20-30", "30-40"],
        ["Toyota 2015", "Ford 2011", "Kia 2020"],
        ["INV-2023-01", "INV-2023-02", "INV-2023-03"],
        ["09:00-10:00", "10:00-11:00", "11:00-12:00"],
        ["08:00:00-09:00:00", "09:00:00-10:00:00", "10:00:00-11:00:00"],
        ["12-AB-2008", "13-AB-2009", "14-XYZ-2010"],
        ["MAR1", "DEC1", "SEP7"],
        ["1:10", "1:20", "1:100"],
        ["2T", "3T", "4T", "3M", "6M", "12M"],
        ["1B", "2B", "1K", "2K"],
        ["1.2.3", "1.2.4", "2.0.1"],
        ["10.0.0.1", "10.0.0.2", "10.0.1.7"],
        ["2G", "3G", "4G"],
    ],
)
def test_codes_stay_categories(shell, cells):
    assert column(cells)[0] == "category"


def test_numbers_with_a_unit_are_not_categories(shell):
    with pytest.raises(XGBoostError, match="with a unit"):
        column(["1.5 kg", "2 kg", "7 kg"])
    with pytest.raises(XGBoostError, match="with a unit"):
        column([f"{number}.5 {unit}" for number in range(9) for unit in ("kg", "g")])
    with pytest.raises(XGBoostError, match="with a unit"):
        column(["7", *(f"{number}M" for number in range(30))])
    assert column(["1Story", "2Story", "1.5Fin"])[0] == "category"


@pytest.mark.parametrize("place", [1, 2, 250, 301])
@pytest.mark.parametrize(
    "line", ["0001,2", "0001,1,2,Rome,2024-01-01,True,3,9", '0001,1,2,"Rome,2024-01-01,True,3']
)
def test_a_damaged_row_is_never_dropped(shell, sales, place, line):
    lines = text(sales.assign(town="Rome")).splitlines()
    Path("bad.csv").write_text("\n".join([*lines[:place], line, *lines[place:]]) + "\n")
    assert f"ine {place + 1} of bad.csv" in shell.error("train bad.csv -t price")


def test_totals_are_refused(shell, sales):
    shell("train sales.csv -t price --id key --rounds 2")
    Path("word.csv").write_text(text(sales) + "Total,,,,,,5\n", "utf-8")
    Path("sum.csv").write_text(text(sales) + f"Summe,,,,,,{sales.price.sum():.2f}\n", "utf-8")
    for line in ("train word.csv -t price", "train sum.csv -t price", "predict model.json word.csv"):
        assert "totals" in shell.error(line + " --id key")


def test_encodings_archives_globs_and_awkward_names(shell, sales):
    def model(*arguments):
        shell("train -t price --id key --rounds 3", *arguments)
        return Path("model.json").read_bytes()

    expected = model("sales.csv")
    Path("old.csv").write_bytes(text(sales).encode("cp1252"))
    assert "--encoding" in shell.error("train old.csv -t price")
    assert model("old.csv", "--encoding", "cp1252") == expected
    Path("s.csv.gz").write_bytes(gzip.compress(text(sales).encode()))
    assert model("s.csv.gz") == expected
    sales[:100].to_csv("part1.csv", index=False)
    sales[100:].iloc[:, ::-1].to_parquet("part2.parquet")
    assert model("part*") == expected
    sales.to_csv("it's [1]; --.csv", index=False), sales[:9].to_csv("it's 1; --.csv", index=False)
    assert model("it's [1]; --.csv") == expected
    sales.to_csv("indexed.csv")
    assert model("indexed.csv") == expected


def test_names_stay_out_of_sql(shell, sales):
    odd = sales.rename(columns={"size": 'a"); DROP', "key": "k'\"", "price": "p\"'"})
    odd.to_parquet("it's.parquet")
    shell("train it's.parquet --rounds 2 -t p\"' --id k'\"")
    shell("predict model.json it's.parquet -o o'ut.parquet")
    assert list(pd.read_parquet("o'ut.parquet")) == ["k'\"", "p\"'"]


def test_a_file_without_a_header(shell, sales):
    sales.to_csv("bare.csv", index=False, header=False)
    assert "--no-header" in shell.error("train bare.csv -t column6")
    assert shell.json("train bare.csv -t column6 --no-header --rounds 2")["rows"] == 300


@pytest.mark.parametrize("spelling", ["new york", "New York.", "\uff2eew York"])
def test_two_spellings_of_a_category_are_noted(shell, sales, spelling):
    command = "train sales.csv -t price --id key --rounds 1 --out model.json"
    assert "two categories" not in shell.run(command).err
    sales.loc[5, "town"] = spelling
    sales.to_csv("sales.csv", index=False)
    outcome = shell.run(command)
    assert outcome.status == 0
    assert all(part in outcome.err for part in ("'town'", repr(spelling), "'New York'", "two categories"))
