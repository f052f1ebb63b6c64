"""`report`, and the reasons and notes of `predict`."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hornbeam as hb
from hornbeam.cli import main

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"size": RNG.normal(size=400).round(3), "town": RNG.choice(["Ely", "Rye", "=Usk"], 400)})
PRICE = (ROWS["size"] + (ROWS["town"] == "Rye") + RNG.normal(size=400) / 2).round(3)
TARGETS = {
    "numbers": PRICE,
    "words": np.array(["low", "mid", "top"])[np.digitize(PRICE, [0, 1])],
    "flags": PRICE > 0.5,
    "codes": (PRICE > 0.5) * 1,
}


@pytest.fixture
def trained(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def train(target, *options):
        ROWS.assign(y=target).to_csv("rows.csv", index=False)
        assert main(["train", "rows.csv", "-t", "y", *(options or ("--rounds", "20"))]) == 0
        capsys.readouterr()
        return hb.load("model.json")

    return train


@pytest.mark.parametrize("kind", TARGETS)
def test_a_report_has_the_files_scores(trained, tmp_path, capsys, kind):
    model, y = trained(TARGETS[kind]), pd.Series(TARGETS[kind])
    ROWS.assign(y=y.astype(object).mask(y.index < 10)).to_csv("new.csv", index=False)
    assert main(["report", "model.json", "new.csv", "--top", "0"]) == 0
    y = y.astype(str) if kind == "flags" else y
    score = metrics.mean_absolute_error if kind == "numbers" else metrics.accuracy_score
    assert f"<td>{score(y[10:], model.predict(ROWS[10:])):.4g}</td>" in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    assert "Left out 10 rows with no 'y'" in capsys.readouterr().err


def test_a_blend_is_reported_without_labels(trained, tmp_path, capsys):
    trained(PRICE, "--effort", "fast")
    ROWS.to_csv("new.csv", index=False)
    assert main(["report", "model.json", "new.csv", "--top", "1", "--rows", "100"]) == 0
    assert "Scores" not in (tmp_path / "report.html").read_text("utf-8")
    assert "100 of 400 rows" in capsys.readouterr().out
    assert main(["report", "model.json", "new.csv", "--target", "price"]) == 1


@pytest.mark.parametrize("kind", ["numbers", "words"])
def test_predictions_come_with_reasons_and_a_note_of_unseen_categories(trained, capsys, kind):
    model, rows = trained(TARGETS[kind]), ROWS[:50].replace("Ely", "Ayr")
    rows.to_csv("new.csv", index=False)
    assert main(["predict", "model.json", "new.csv", "--reasons", "3", "-o", "out.csv"]) == 0
    written, expected = pd.read_csv("out.csv"), model.explain(rows).top_reasons(1)
    assert list(written)[-4:] == ["reason_1", "effect_1", "reason_2", "effect_2"]
    assert written["reason_1"].tolist() == [f"{each.feature} = {each.value}" for (each,) in expected]
    assert written["effect_1"].tolist() == pytest.approx([each.effect for (each,) in expected])
    assert f"in {(rows['town'] == 'Ayr').sum()} of 50 rows, 'town' holds" in capsys.readouterr().err
