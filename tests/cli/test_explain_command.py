from pathlib import Path

import numpy as np
import pytest

import hornbeam
from hornbeam.cli import scoring


def scores(report):
    return {row["name"]: row["score"] for row in report["features"]}


def test_importance(shell, sales):
    shell("train sales.csv -t price --id key --rounds 5")
    expected = hornbeam.Booster(model_file="model.json").get_score(importance_type="weight")
    assert scores(shell.json("explain model.json --importance weight --plot i.svg")) == expected
    assert "<svg" in Path("i.svg").read_text()


def test_shap_values_add_up_to_the_predictions(shell, sales, monkeypatch):
    monkeypatch.setattr(scoring, "_BATCH_CELLS", 700)
    shell("train sales.csv -t price --id key --rounds 5")
    report = shell.json("explain model.json sales.csv -o shap.tsv --plot s.png")
    values = np.loadtxt("shap.tsv", skiprows=1)[:, 1:]
    np.testing.assert_allclose(
        values.sum(axis=1), shell.frame("predict model.json sales.csv").price, atol=1e-4
    )
    means = dict(zip(["size", "rooms", "town", "sold", "new"], np.abs(values).mean(axis=0), strict=False))
    assert scores(report) == pytest.approx(means, rel=1e-5)
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    assert "in 40 of 300 rows" in shell("explain model.json sales.csv --rows 40")


def test_classes(shell, sales):
    shell("train sales.csv -t town --id key --rounds 3")
    assert "--class" in shell.error("explain model.json sales.csv --plot s.png")
    each = [scores(shell.json("explain model.json sales.csv --class", town)) for town in sales.town.unique()]
    whole = scores(shell.json("explain model.json sales.csv -o shap.csv"))
    assert whole == pytest.approx({name: sum(part[name] for part in each) for name in whole})
    assert len(Path("shap.csv").read_bytes().splitlines()) == 1 + 3 * 300
