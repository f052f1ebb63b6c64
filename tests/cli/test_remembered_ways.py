"""A model remembers the order of dates and the decimal mark, which settle doubt in the files that it scores."""

from pathlib import Path

import numpy as np
import pandas as pd

from hornbeam.cli import scoring

K = np.arange(120) % 4
DAYS = pd.to_datetime(["2021-02-03", "2021-03-02", "2022-01-25", "2023-05-04"])[K]


def predicted(shell, text, options=""):
    Path("new.csv").write_text(text)
    return shell.frame(f"predict model.json new.csv {options}").y.round().tolist()


def fit(shell, train, options="", **columns):
    pd.DataFrame({**columns, "y": K * 10}).to_csv("a.csv", index=False)
    shell(f"{train} a.csv --task regression {options}")
    assert shell.frame("predict model.json a.csv").y.round().tolist() == (K * 10).tolist()


def test_the_year_first(shell, train):
    fit(shell, train, "--dates ymd", c=DAYS.strftime("%y-%m-%d"))
    assert predicted(shell, "c\n21-03-02\n") == [10]
    assert predicted(shell, "c\n02/03/2021\n25/01/2022\n") == [10, 20]
    assert predicted(shell, "c\n03/02/21\n01/25/22\n") == [10, 20]
    Path("new.csv").write_text("c\n" + "".join(f"{day:02}-01-22\n" for day in range(1, 32)))
    assert "--dates" in shell.error("predict model.json new.csv")


def test_an_order_that_training_worked_out(shell, train, monkeypatch):
    fit(shell, train, c=DAYS.strftime("%d/%m/%Y"))
    assert predicted(shell, "c\n02/03/2021\n") == [10]
    assert predicted(shell, "c\n02/03/2021\n", "--dates mdy") == [0]
    assert predicted(shell, "c\n02/03/2021\n01/25/2022\n") == [0, 20]
    monkeypatch.setattr(scoring, "_BATCH_CELLS", 1)
    Path("new.csv").write_text("c\n" + "02/03/2021\n" * 32 + "01/25/2022\n")
    assert "--dates" in shell.error("predict model.json new.csv")


def test_a_decimal_comma(shell, train):
    fit(shell, train, "--decimal comma", c=np.array(["1", "900", "1.200", "2.500"])[K], d=1)
    assert predicted(shell, "c,d\n1.200,1\n") == [20]
    assert predicted(shell, "c,d\n1.200,1\n", "--decimal point") == [0]
    assert predicted(shell, "c,d\n1.200,1\n900.0,1\n") == [0, 10]
    assert predicted(shell, "c,d\n1.200,1.5\n") == [0]
    pd.DataFrame({"c": [1.234], "d": 1}).to_parquet("new.parquet")
    assert shell.frame("predict model.json new.parquet").y.round().tolist() == [0]


def test_a_decimal_point(shell, train):
    fit(shell, train, c=np.array(["1.5", "900", "1,200", "2,500"])[K], d=0.5)
    assert predicted(shell, "c;d\n1,200;1\n") == [20]
    assert predicted(shell, "c;d\n1,200;0,5\n") == [0]
