"""With no setting that needs a single booster, `train` and `cv` use the Auto estimators."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.quick_auto import shorten

import hornbeam


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    shorten(monkeypatch)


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


def test_pricing_options_reach_the_estimator(shell, sales):
    sales = sales.assign(claims=(sales.rooms * np.exp(sales["size"]) // 2).astype(int)).drop(columns="price")
    sales.to_csv("claims.csv", index=False)
    options = (
        "--objective reg:tweedie -p tweedie_variance_power=1.2 --exposure ROOMS --monotone Size=1 --time sold"
    )
    report = shell.json(f"train claims.csv -t claims --id key --effort fast {options}")
    twin = hornbeam.AutoRegressor(
        effort="fast",
        objective="reg:tweedie",
        tweedie_variance_power=1.2,
        exposure="rooms",
        monotone_constraints={"size": 1},
        time_column="sold",
    ).fit(X := sales.drop(columns=["key", "claims"]), sales.claims)
    assert report["validation"] == twin.validation_
    assert "later times" in twin.validation_
    np.testing.assert_allclose(shell.frame("predict model.json claims.csv").claims, twin.predict(X))
    margins = shell.frame("predict model.json claims.csv --margin").margin
    np.testing.assert_allclose(np.exp(margins), twin.predict(X))
    folds = shell.json(f"cv claims.csv -t claims --id key --folds 2 {options}")["folds"]
    assert sum(fold["rows"] for fold in folds) == pytest.approx(150, abs=3)


def test_an_offset_and_quantiles(shell, sales):
    shell(
        "train sales.csv -t price --id key --offset rooms --objective reg:quantileerror -p quantile_alpha=[0.1,0.9]"
    )
    sales.assign(rooms=sales.rooms + 10).to_csv("more.csv", index=False)
    before, after = (shell.frame(f"predict model.json {name}.csv").iloc[:, 1:] for name in ("sales", "more"))
    assert list(before) == ["price_0", "price_1"]
    np.testing.assert_allclose(after - before, 10)


def test_out_of_fold_predictions_line_up_with_the_rows(shell, sales):
    sales.loc[[0, 5, 6, 299], "price"] = np.nan
    sales.to_csv("gaps.csv", index=False)
    shell("train gaps.csv -t price --id key --oof oof.csv")
    known, found = sales.dropna(), pd.read_csv("oof.csv", dtype={"key": str})
    twin = hornbeam.AutoRegressor().fit(known.drop(columns=["key", "price"]), known.price)
    assert found.key.tolist() == sales.key.tolist()
    np.testing.assert_allclose(
        found.price, pd.Series(twin.oof_predictions_, known.index).reindex(sales.index)
    )
    shell("train sales.csv -t town --id key --oof oof.csv")
    np.testing.assert_allclose(pd.read_csv("oof.csv").iloc[:, 1:].sum(axis=1), 1)


@pytest.mark.parametrize("option", ["", "--rounds 5", "--positive false"])
def test_a_threshold_moves_the_labels(shell, sales, option):
    positive = shell.json(f"train sales.csv -t new --id key {option}")["positive"]
    chances = shell.frame("predict model.json sales.csv")[f"probability_{positive}"]
    found = shell.frame(f"predict model.json sales.csv --threshold {chances.quantile(0.8) + 1e-6}")
    is_positive = found.new.astype(str).str.lower() == str(positive).lower()
    assert is_positive.tolist() == (chances > chances.quantile(0.8) + 1e-6).tolist()


def test_an_objective_and_a_constraint_also_suit_one_booster(shell, sales):
    report = shell.json("train sales.csv -t rooms --rounds 3 --objective count:poisson --monotone SIZE=-1")
    assert report["params"]["objective"] == "count:poisson"
    assert report["params"]["monotone_constraints"] == {"size": -1}
    assert "rounds" in shell.json("train sales.csv -t rooms -p objective=count:poisson")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-t price --rounds 3 --time sold", "--time needs a blend"),
        ("-t price --memory-limit 1MB --oof oof.csv", "--oof needs a blend"),
        ("-t price --oof model.json", "the same file"),
        ("-t price --oof sales.csv", "sales.csv"),
        ("-t price --exposure rooms", "count:poisson"),
        ("-t price --offset roms", "Did you mean 'rooms'"),
        ("-t price --time town", "numbers or dates"),
        ("-t price --monotone size", "COLUMN=1"),
        ("-t price --objective reg:gamma -p objective=reg:gamma", "same thing"),
        ("-t new --objective binary:hinge", "--rounds"),
    ],
)
def test_options_that_cannot_be_met(shell, sales, line, cause):
    assert cause in shell.error(f"train sales.csv --id key {line}")
    assert not Path("model.json").exists()


def test_a_threshold_needs_two_classes(shell, sales):
    shell("train sales.csv -t town --rounds 2")
    assert "two classes" in shell.error("predict model.json sales.csv --threshold 0.3")
    assert "from 0 to 1" in shell.error("predict model.json sales.csv --threshold 30")
