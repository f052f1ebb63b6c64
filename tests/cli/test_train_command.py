import os
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from support import oracle

import hornbeam


def features(sales):
    return sales.drop(columns=["key", "price"])


def test_it_is_the_estimators_model(shell, sales):
    sales.assign(w=sales.rooms / 2).to_csv("w.csv", index=False)
    report = shell.json(
        "train w.csv -t price --id key --weight w --rounds 9 -p max_depth=3 -p subsample=0.8 --seed 4"
    )
    twin = hornbeam.XGBRegressor(
        n_estimators=9,
        max_depth=3,
        subsample=0.8,
        random_state=4,
        validation_fraction=0.2,
        early_stopping_rounds=50,
    ).fit(features(sales), sales.price, sample_weight=sales.rooms / 2)
    loaded = hornbeam.XGBRegressor()
    loaded.load_model("model.json")
    np.testing.assert_array_equal(loaded.predict(features(sales)), twin.predict(features(sales)))
    assert report["scores"]["rmse"] == pytest.approx(twin.best_score)
    assert report["columns"] == {
        "size": "number",
        "rooms": "number",
        "town": "category",
        "sold": "date",
        "new": "boolean",
    }
    assert report["features"][0]["name"] == "size"


def test_xgboost_predicts_the_same_after_early_stopping(shell, sales):
    xgboost = oracle()
    report = shell.json("train sales.csv -t price --drop key,sold --early-stopping 3 -p eta=0.9 -o m.ubj")
    assert report["rounds"] + 3 == report["rounds_run"]
    frame = features(sales).drop(columns="sold").astype({"town": "category"})
    theirs = xgboost.Booster(model_file="m.ubj").predict(xgboost.DMatrix(frame))
    np.testing.assert_allclose(shell.frame("predict m.ubj sales.csv").price, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "task", "objective"),
    [
        ("-t price", "regression", "reg:squarederror"),
        ("-t town", "classification", "multi:softprob"),
        ("-t new", "classification", "binary:logistic"),
        ("-t rooms", "classification", "multi:softprob"),
        ("-t rooms --task regression", "regression", "reg:squarederror"),
        ("-t rooms -p objective=count:poisson", "regression", "count:poisson"),
        ("-t rooms --group town", "ranking", "rank:ndcg"),
        ("-t new --group rooms", "classification", "binary:logistic"),
        ("-t price -p booster=gblinear --drop town,sold", "regression", "reg:squarederror"),
    ],
)
def test_tasks(shell, sales, options, task, objective):
    report = shell.json(f"train sales.csv --id key --rounds 3 {options}")
    assert (report["task"], report["params"]["objective"]) == (task, objective)
    assert report["scores"]
    assert len(shell.frame("predict model.json sales.csv")) == 300
    assert len(shell.json(f"cv sales.csv --id key --rounds 2 --folds 3 {options}")["folds"]) == 3


def test_groups_are_held_out_whole(shell, sales):
    report = shell.json("train sales.csv -t price --id key --group town --rounds 2")
    assert report["validation_rows"] in sales.town.value_counts().tolist()
    folds = shell.json("cv sales.csv -t price --id key --group town --rounds 2 --folds 3")["folds"]
    assert sorted(fold["rows"] for fold in folds) == sorted(sales.town.value_counts())


def test_cv_scores_are_those_of_the_library(shell, sales):
    report = shell.json("cv sales.csv -t price --id key --rounds 5 --validation 0 -p eta=0.3 --folds 4")
    history = hornbeam.cv({}, features(sales), 5, label=sales.price, nfold=4)
    assert report["mean"]["rmse"] == pytest.approx(history["test-rmse-mean"].iloc[-1])
    assert report["std"]["rmse"] == pytest.approx(history["test-rmse-std"].iloc[-1])


def test_libsvm(shell):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6)) * (rng.random((200, 6)) < 0.5)
    y = np.where(X[:, 0] > 0, 1, -1)
    dump_svmlight_file(X, y, "a.txt")
    dump_svmlight_file(X, y > 0, "q.svm", query_id=np.arange(200) % 10)
    assert shell.json("train q.svm --rounds 2")["task"] == "ranking"
    assert shell.json("train a.txt --rounds 20")["classes"] == [-1, 1]
    assert shell.frame("predict model.json a.txt").prediction.tolist() == y.tolist()
    assert "--target" in shell.error("train a.txt -t y")


def test_piped_output_is_plain(shell, sales):
    outcome = shell.run("train sales.csv -t price --id key --rounds 3")
    assert outcome.out.isascii()
    assert "\x1b" not in outcome.out
    assert "regression, as 'price' has" in outcome.out
    assert outcome.err == ""


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train sales.csv", "--target"),
        ("train sales.csv -t prise", "Did you mean 'price'"),
        ("train nothing.csv -t price", "no file nothing.csv"),
        ("train . -t price", "folder"),
        ("train sales.csv -t price -p max_dept=3", "max_depth"),
        ("train sales.csv -t price -p max_depth", "NAME=VALUE"),
        ("train sales.csv -t price --rounds 3 -p n_estimators=4", "same thing"),
        ("train sales.csv -t price --drop price", "two roles"),
        ("train sales.csv -t price --weight size", "finite weight"),
        ("train sales.csv -t town --task regression", "not a number"),
        ("train sales.csv -t price --task ranking", "--group"),
        ("train sales.csv -t price --validation 1", "--validation"),
        ("train sales.csv -t price -o sales.csv", "which this command reads"),
        ("train sales.csv -t price -o no/model.json", "no folder"),
        ("train sales.csv --tagret price", "--target"),
        ("train gap.csv -t rooms --weight price", "data row 8 of gap.csv"),
        ("train twice.csv -t price", "both named"),
        ("predict sales.csv sales.csv", "Cannot load a model"),
    ],
)
def test_errors_are_one_line_and_leave_files_alone(shell, sales, line, cause):
    sales.assign(
        price=sales.price.abs().mask(sales.index == 7), rooms=sales.rooms.mask(sales.index < 3)
    ).to_csv("gap.csv", index=False)
    sales.rename(columns={"rooms": "size"}).to_csv("twice.csv", index=False)
    Path("model.json").write_text("earlier")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert cause in shell.error(line)
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before
