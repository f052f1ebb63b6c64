import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import oracle

import hornbeam
from hornbeam.cli import scoring


@pytest.fixture
def trained(shell, sales):
    shell("train sales.csv -t price --id key --rounds 10")
    return shell.rows("predict model.json sales.csv")


def test_columns_match_by_name_and_rows_keep_their_order(shell, sales, trained):
    assert [row[0] for row in trained] == ["key", *sales.key]
    sales.iloc[::-1, ::-1].assign(extra="x").drop(columns="price").to_csv("new.csv", index=False)
    assert shell.rows("predict model.json new.csv")[:0:-1] == trained[1:]
    sales.drop(columns="town").to_csv("new.csv", index=False)
    assert "no column 'town'" in shell.error("predict model.json new.csv")
    sales[:0].to_csv("new.csv", index=False)
    assert shell.rows("predict model.json new.csv") == trained[:1]


@pytest.mark.parametrize("late", ["", ",,,,,,\n", "  \r\n"])
def test_streaming_loses_and_repeats_nothing(shell, sales, trained, monkeypatch, late):
    monkeypatch.setattr(scoring, "_BATCH_CELLS", 7000)
    head, body = Path("sales.csv").read_text("utf-8").split("\n", 1)
    Path("long.csv").write_text(f"{head}\n{body * 70}{late}{body}", "utf-8")
    assert shell.rows("predict model.json long.csv")[1:] == trained[1:] * 71


def test_a_late_failure_leaves_no_file(shell, sales, trained, monkeypatch):
    monkeypatch.setattr(scoring, "_BATCH_CELLS", 500)
    sales.assign(rooms=[*sales.rooms[:-1], "many"]).to_csv("new.csv", index=False)
    before = set(os.listdir())
    assert "'many' in data row 300" in shell.error("predict model.json new.csv -o out.csv")
    assert set(os.listdir()) == before


def test_columns_keep_their_training_types(shell):
    frame = pd.DataFrame({"code": ["007", "7", "A", "B", "C"] * 20, "zone": [10, 20] * 50, "blank": None})
    frame.assign(y=(frame.code == "007") * 10.5 + frame.zone).to_csv("a.csv", index=False)
    shell("train a.csv -t y --categorical zone --validation 0 --rounds 30 -p eta=0.9")
    Path("b.csv").write_text("code,zone,blank\n007,10.0,word\n7,20,3\n")
    np.testing.assert_allclose(shell.frame("predict model.json b.csv").y, [20.5, 20], atol=0.01)
    Path("c.csv").write_text("code,zone,blank\nZ,other,\n,,\nNA,NA,NA\n")
    unseen, missing = shell.frame("predict model.json c.csv").y
    assert unseen == missing


def test_labels_come_back_as_text_with_probabilities(shell):
    labels = ["=1+1", "@home", "plain, too"]
    frame = pd.DataFrame({"x": np.arange(90) % 3, "y": labels * 30})
    frame.to_csv("a.csv", index=False)
    shell("train a.csv -t y --rounds 5")
    table = shell.frame("predict model.json a.csv")
    assert list(table) == ["y", *(f"probability_{label}" for label in labels)]
    assert table.y[:3].tolist() == ["'=1+1", "'@home", "plain, too"]
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), 1, atol=1e-6)
    shell("predict model.json a.csv -o p.parquet"), shell("predict model.json a.csv -o p.json")
    assert pd.read_parquet("p.parquet").y.tolist() == frame.y.tolist()
    lines = [json.loads(line) for line in shell("predict model.json a.csv --json").splitlines()]
    assert lines == json.loads(Path("p.json").read_text())
    assert [line["y"] for line in lines] == frame.y.tolist()
    shell("predict model.json a.csv -o p.tsv.gz")
    assert pd.read_csv("p.tsv.gz", sep="\t").y.equals(table.y)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv"])
def test_no_cell_can_start_a_formula(shell, name):
    hornbeam.XGBRegressor(n_estimators=1).fit(pd.DataFrame({"x": [0.0, 1]}), [0, 1]).save_model("m.json")
    broken = [f"ok{mark}=1+1" for mark in ("\r", "\n", "\r\n", "\t", ";", ",", "\u2028", "\x85", "\f")]
    hidden = ["\u200b=1+1", "\uff1d1+1", "\x01@A1"]
    pd.DataFrame({"id": broken + hidden, "x": 0.5}).to_parquet("a.parquet")
    shell(f"predict m.json a.parquet --id id -o {name}")
    written = Path(name).read_bytes().decode()
    assert all(f'\n"{text}"' in written for text in broken)
    assert all(f"\n'{text}" in written for text in hidden)
    shell("predict m.json a.parquet --id id -o p.parquet")
    assert pd.read_parquet("p.parquet").id.tolist() == broken + hidden


def test_a_model_from_python(shell, sales):
    frame = sales.drop(columns=["key", "price"]).assign(
        town=sales.town.replace({"Köln": "NA", "New York": " padded"}), rooms=sales.rooms.astype("category")
    )
    model = hornbeam.XGBClassifier(n_estimators=8).fit(frame, np.where(sales.price > 3, "dear", "cheap"))
    model.save_model("m.json")
    frame.to_csv("new.csv", index=False), frame.to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        table = shell.frame(f"predict m.json {name}")
        assert table.prediction.tolist() == model.predict(frame).tolist()
        np.testing.assert_array_equal(table.iloc[:, 1:].astype(np.float32), model.predict_proba(frame))


def test_models_from_xgboost(shell, sales):
    xgboost = oracle()
    frame = sales[["size", "town", "new"]].astype({"town": "category"})
    named = xgboost.XGBRegressor(n_estimators=5).fit(frame, sales.price)
    named.save_model("named.json")
    np.testing.assert_allclose(
        shell.frame("predict named.json sales.csv").prediction, named.predict(frame), atol=1e-5
    )

    X = sales[["size", "price"]]
    bare = xgboost.train(
        {"objective": "multi:softmax", "num_class": 9}, xgboost.DMatrix(X.to_numpy(), sales.rooms), 3
    )
    bare.save_model("bare.ubj")
    assert "2 unnamed features" in shell.error("predict bare.ubj sales.csv")
    sales[["key", "size", "price"]].to_csv("x.csv", index=False)
    expected = bare.predict(xgboost.DMatrix(X.to_numpy()))
    np.testing.assert_array_equal(shell.frame("predict bare.ubj x.csv --id key").prediction, expected)


def test_several_outputs_and_margins(shell, sales):
    quantiles = "-p objective=reg:quantileerror -p quantile_alpha=[0.1,0.9]"
    shell(f"train sales.csv -t price --id key --rounds 20 {quantiles}")
    table = shell.frame("predict model.json sales.csv")
    assert table.price_0.mean() < table.price_1.mean()
    shell("train sales.csv -t new --id key --rounds 5")
    margins = shell.frame("predict model.json sales.csv --margin").margin
    chances = shell.frame("predict model.json sales.csv").probability_True
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), chances, atol=1e-6)
