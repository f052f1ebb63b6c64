"""With no setting that needs a single booster, `train` and `cv` use the Auto estimators."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import hornbeam
from hornbeam.auto import AutoModel
from hornbeam.auto.members import Method


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(
        AutoModel, "_method", Method(tuple(replace(r, most_rounds=10) for r in Method().trees))
    )


def test_it_is_the_estimators_model(shell, sales):
    report = shell.json("train sales.csv -t price --id key --seed 3 -p eval_metric=mae --threads 1")
    X = sales.drop(columns=["key", "price"])
    twin = hornbeam.AutoRegressor(random_state=3, eval_metric="mae", n_jobs=1).fit(X, sales.price)
    assert (report["members"], report["scores"]) == (twin.members_, twin.validation_scores_)
    assert report["features"][0]["name"] == "size"
    predicted = shell.frame("predict model.json sales.csv")
    assert list(predicted) == ["key", "price"]
    np.testing.assert_allclose(predicted.price, twin.predict(X))
    np.testing.assert_array_equal(
        hornbeam.AutoRegressor().load_model("model.json").predict(X), twin.predict(X)
    )


@pytest.mark.parametrize(
    ("target", "n_outputs", "choice"), [("price", 1, ""), ("new", 1, ""), ("town", 3, "--class Köln")]
)
def test_explain_and_cv(shell, sales, target, n_outputs, choice):
    shell(f"train sales.csv -t {target} --id key")
    assert shell.json("explain model.json")["measure"] == "total_gain"
    assert "total_gain" in shell.error("explain model.json --importance weight")
    shell("explain model.json sales.csv -o shap.csv")
    values = np.loadtxt(
        "shap.csv", skiprows=1, delimiter=",", quotechar='"', usecols=range(-6, 0), encoding="utf-8"
    )
    margins = shell.frame("predict model.json sales.csv --margin").iloc[:, 1:]
    np.testing.assert_allclose(values.sum(axis=1).reshape(-1, n_outputs), margins, atol=1e-4)
    shell(f"explain model.json sales.csv --rows 20 --plot s.svg {choice}")
    assert "<svg" in Path("s.svg").read_text()
    assert target in shell.frame("predict model.json sales.csv")
    assert (
        len(
            shell.json(
                f"cv sales.csv -t {target} --id key --folds 2 --group rooms"
                if target == "price"
                else f"cv sales.csv -t {target} --id key --folds 2"
            )["folds"]
        )
        == 2
    )


@pytest.mark.parametrize(
    "option", ["--rounds 3", "--early-stopping 1", "--validation 0", "-p max_depth=1 -p eta=1"]
)
def test_other_options_give_a_booster(shell, sales, option):
    rounds = shell.json(f"train sales.csv -t price --id key {option}")["rounds"]
    assert hornbeam.Booster(model_file="model.json").num_boosted_rounds() == rounds
