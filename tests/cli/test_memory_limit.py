"""`train --memory-limit` reads the files in passes, and gives the model that reading them whole does."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.batches import mixed_frame

FRAME, Y = mixed_frame(3000)
TABLE = FRAME.assign(day=pd.to_datetime(FRAME.time, unit="s"), w=1 + FRAME.few % 2)
TARGETS = {
    "regression": (Y, "--weight w"),
    "classes": (np.array(["low", "mid", "top"])[np.digitize(Y, [1, 2.5])], "--categorical many"),
    "weighed classes": ((Y > 2.5) * 7, "-p class_weight=balanced -p subsample=0.5"),
    "ranking": (np.digitize(Y, [1, 2, 3]), "--group time"),
}


def save(target, suffix="parquet"):
    for number, rows in enumerate([slice(1025), slice(1025, None)]):
        getattr(TABLE.assign(y=target)[rows], f"to_{suffix}")(f"part{number}.{suffix}", index=False)
    return f"train part*.{suffix} -t y --rounds 4"


@pytest.mark.parametrize(("name", "suffix"), [*((name, "parquet") for name in TARGETS), ("classes", "csv")])
def test_the_same_model_file(shell, name, suffix):
    target, options = TARGETS[name]
    command = f"{save(target, suffix)} {options} --validation 0"
    whole = shell.json(f"{command} -o whole.json")
    streamed = shell.json(f"{command} -o streamed.json --memory-limit 2MB")
    assert Path("streamed.json").read_bytes() == Path("whole.json").read_bytes()
    assert all(streamed[key] == whole[key] for key in ("rows", "columns", "task", "classes", "features"))


@pytest.mark.parametrize("name", ["classes", "ranking"])
def test_rows_or_groups_are_held_out(shell, name):
    target, options = TARGETS[name]
    report = shell.json(f"{save(target)} {options} --memory-limit 2MB")
    assert 300 <= report["validation_rows"] <= 900 and report["scores"]
    assert name != "ranking" or report["validation_rows"] % 50 == 0
    assert len(shell.frame("predict model.json part0.parquet")) == 1025


def test_refusals(shell):
    command = save(TARGETS["ranking"][0])
    assert "rows must be together" in shell.error(f"{command} --group few --memory-limit 2MB")
    assert "Raise the limit" in shell.error(f"{command} --memory-limit 50kB")
    assert "a size such as" in shell.error(f"{command} --memory-limit plenty")


def test_each_cleaned_file_keeps_its_own_rows(shell, train):
    for name, low in ("a", 0), ("b", 100):
        Path(f"{name}.csv").write_text("Monthly export\nx,y\n" + f"{low},{low}.5\n" * 50)
    shell(f"{train} a.csv b.csv")
    assert shell.frame("predict model.json a.csv b.csv").y[::50].tolist() == pytest.approx([0.5, 100.5])


def test_held_out_rows_do_not_follow_a_column_made_from_the_same_seed(shell):
    x = np.random.default_rng(0).random(2000)
    pd.DataFrame({"x": x, "y": 100 * x}).to_csv("a.csv", index=False)
    shell("train a.csv -t y --memory-limit 9MB --rounds 20 -p eta=0.5")
    assert np.abs(shell.frame("predict model.json a.csv").y - 100 * x).max() < 3
