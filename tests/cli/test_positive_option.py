"""`--positive`, and what follows it."""

import numpy as np
import pandas as pd
import pytest

X = np.arange(400) % 20
IS_RARE = X > 15


def save(rare, common):
    pd.DataFrame({"x": X, "y": np.where(IS_RARE, rare, common)}).to_csv("a.csv", index=False)


def assert_rare_is_positive(shell, rare):
    assert ((shell.frame("predict model.json a.csv --margin").margin > 0) == IS_RARE).all()
    assert ((shell.frame("predict model.json a.csv")[f"probability_{rare}"] > 0.5) == IS_RARE).all()
    assert shell.json(f"explain model.json a.csv --class {rare} -o shap.csv")["positive"] == rare
    assert ((pd.read_csv("shap.csv").x > 0) == IS_RARE).all()


@pytest.mark.parametrize(
    ("rare", "common", "option"),
    [("bad", "good", "--positive bad"), (0, 1, "--positive 0"), ("yes", "no", ""), ("TRUE", "false", "")],
)
def test_margins_and_shap_values_follow_it(shell, train, rare, common, option):
    save(rare, common)
    report = shell.json(f"{train} a.csv {option} -p scale_pos_weight=2")
    assert (report["positive"], report["classes"]) == (rare, sorted([rare, common]))
    assert_rare_is_positive(shell, rare)


def test_a_blend(shell):
    save("bad", "good")
    assert "Positive   'bad'" in shell("train a.csv -t y --positive bad")
    assert_rare_is_positive(shell, "bad")


def test_scores_follow_it(shell):
    save("bad", "good")
    options = "a.csv -t y --positive bad --rounds 5 -p eval_metric=auc,error"
    assert shell.json(f"train {options}")["scores"] == {"auc": 1, "error": 0}
    assert shell.json(f"train {options} --memory-limit 9MB")["scores"] == {"auc": 1, "error": 0}
    report = shell.json(f"cv {options} --folds 2")
    assert (report["positive"], report["mean"]) == ("bad", {"auc": 1, "error": 0})


@pytest.mark.parametrize(
    "options",
    ["-p scale_pos_weight=4", "-p eval_metric=aucpr", "--positive ugly", "--positive bad --task regression"],
)
def test_refusals(shell, train, options):
    save("bad", "good")
    assert "--positive" in shell.error(f"{train} a.csv {options}")
    assert "--positive" in shell.error(f"cv a.csv -t y {options}")
