"""What a pass through the training files decides, in memory and under `--memory-limit` alike."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hornbeam

ROWS = np.arange(6000)  # several batches
K = ROWS // 1500


def save(name="a.csv", **columns):
    frame = pd.DataFrame(columns)
    getattr(frame, f"to_{Path(name).suffix[1:]}")(name, index=False)
    return frame


def predicted(shell, name="a.csv"):
    return shell.frame(f"predict model.json {name}").y[::1500].tolist()


def test_na_is_a_category_where_something_else_marks_the_missing(shell, train):
    save(region=np.array(["NA", "EU", "AS", ""])[K], y=K + 0.5)
    shell(f"{train} a.csv")
    assert predicted(shell) == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.01)
    shell(f"{train} a.csv --na NA")
    assert predicted(shell) == pytest.approx([2, 1.5, 2.5, 2], abs=0.01)


def test_na_as_a_class(shell, train):
    save(x=K, y=np.array(["NA", "EU", "AS", ""])[K])
    assert shell.json(f"{train} a.csv")["classes"] == ["AS", "EU", "NA"]
    save(x=K, y=np.array(["NA", "EU", "AS", "AS"])[K])
    assert "--not-na NA" in shell.error(f"{train} a.csv")
    assert shell.json(f"{train} a.csv --not-na NA")["classes"] == ["AS", "EU", "NA"]
    assert shell.json(f"{train} a.csv --na NA")["rows"] == 4500
    save(x=K, y=np.array(["NA", "yes", "no", ""])[K])
    assert shell.json(f"{train} a.csv")["classes"] == ["no", "yes"]


def test_na_as_a_group(shell, train):
    save(x=K, region=np.array(["NA", "EU", "AS", "AF"])[K], y=K + 0.5)
    assert "--not-na 'NA'" in shell.error(f"{train} a.csv --group region")
    assert shell.json(f"{train} a.csv --group region --not-na NA")["rows"] == 6000


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_long_codes_stay_apart(shell, train, name):
    frame = save(name, account=pd.Series(900719925474099200 + K, dtype="Int64").mask(K == 3), y=K + 0.5)
    assert shell.json(f"{train} {name}")["columns"] == {"account": "category"}
    assert predicted(shell, name) == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.01)
    known = frame[["account"]][K < 3].astype("int64")
    model = hornbeam.XGBRegressor()
    model.load_model("model.json")
    assert model.predict(known)[::1500] == pytest.approx([0.5, 1.5, 2.5], abs=0.01)
    hornbeam.XGBRegressor().fit(known.astype("category"), K[K < 3]).save_model("m.json")
    assert shell.frame(f"predict m.json {name}").prediction[:4500].round().tolist() == K[K < 3].tolist()


def test_other_long_numbers(shell, train):
    save(
        card=[f"9007199254740992000000{k}" for k in K],
        moment=1_700_000_000_000_000_001 + K * 10**9,
        y=2**60 + K,
    )
    report = shell.json(f"{train} a.csv")
    assert report["columns"] == {"card": "category", "moment": "number"}
    assert report["classes"] == [str(2**60 + k) for k in range(4)]


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("Unnamed: 0", ROWS % 700, False),
        ("Unnamed: 0.1", ROWS, False),
        ("index", ROWS[::-1] * 2, False),
        ("rownames", ROWS + 1, False),
        ("X", ROWS + 1, False),
        ("PassengerId", ROWS + 1, False),
        ("index", ROWS % 7, True),
        ("store_id", K, True),
        ("day", ROWS + 1, True),
    ],
)
def test_a_row_counter_is_not_a_feature(shell, train, name, values, is_feature):
    save(**{name: values}, x=ROWS % 3, y=K + 0.5)
    outcome = shell.run(f"{train} a.csv --json")
    assert (f'"{name}": "number"' in outcome.out, repr(name) not in outcome.err) == (is_feature, is_feature)
    assert len(predicted(shell)) == 4


@pytest.mark.parametrize(
    ("name", "labels", "options"),
    [
        ("a.csv", [None, 0.5, None, 1.5], ""),
        ("a.csv", ["NA", "no", "", "yes"], ""),
        ("a.csv", ["?", "0", "?", "1"], "--na ?"),
        ("a.csv", ["-999.0", "0.5", "-999", "$1.5"], "--na -999"),
        ("a.parquet", [None, True, None, False], ""),
    ],
)
def test_rows_with_no_target_are_skipped(shell, train, name, labels, options):
    frame = save(
        name, x=ROWS % 9, town=np.array(list("abcd"))[K], w=K % 2 - 0.5, y=np.array(labels, object)[K]
    )
    assert "Skipped 3,000 rows" in shell.run(f"{train} {name} --weight w {options}").err
    skipping = Path("model.json").read_bytes()
    assert "Skipped 3,000 rows" in shell.run(f"cv {name} -t y --rounds 1 --folds 2 {options}").err
    save(name, **frame[K % 2 == 1])
    shell(f"{train} {name} --weight w {options}")
    assert Path("model.json").read_bytes() == skipping


def test_errors_count_the_skipped_rows(shell, train):
    save(x=[*ROWS[:-1], "many"], y=np.where(ROWS % 3, 0.5, np.nan))
    assert "data row 6000" in shell.error(f"{train} a.csv")
    save(x=ROWS, y=np.nan)
    assert "no row with a value of 'y'" in shell.error(f"{train} a.csv")


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (ROWS % 2, "--group state"),
        (np.random.default_rng(0).poisson(0.3, 6000).clip(max=4), ""),
        (np.random.default_rng(0).poisson(3, 6000).clip(max=8), ""),
        (np.random.default_rng(0).geometric(0.6, 6000).clip(max=5), ""),
        (np.random.default_rng(0).poisson(1, 6000), "--group state"),
    ],
)
def test_a_task_in_doubt(shell, train, target, options):
    save(x=ROWS % 9, state=K, y=target)
    assert "--task" in shell.error(f"{train} a.csv {options}")
    assert "--task" in shell.error(f"cv a.csv -t y {options}")
    assert shell.json(f"{train} a.csv {options} --task regression")["task"] == "regression"


def test_a_task_in_no_doubt(shell, train):
    save(x=ROWS % 9, qid=K, y=np.random.default_rng(0).poisson(0.3, 6000))
    assert shell.json(f"{train} a.csv --group qid")["task"] == "ranking"
    save(x=ROWS % 9, y=np.array([0, 0, 0, 1, 1, 2, 2])[ROWS % 7])
    assert shell.json(f"{train} a.csv")["task"] == "classification"


@pytest.mark.parametrize(
    ("values", "shares", "options"),
    [
        ([0, 1, 3], [0.9, 0.08, 0.02], ""),
        ([0, 1, 3, 4], [0.9, 0.06, 0.03, 0.01], ""),
        (range(5), [0.8, 0.04, 0.08, 0.05, 0.03], ""),
        (range(6), [0.4, 0.05, 0.15, 0.2, 0.15, 0.05], ""),
        (range(18, 31), None, "--group state"),
    ],
)
def test_counts_with_gaps_or_many_zeros_and_odd_grades(shell, train, values, shares, options):
    save(x=ROWS % 9, state=K, y=np.random.default_rng(0).choice(values, 6000, p=shares))
    assert "--task regression" in shell.error(f"{train} a.csv {options}")


@pytest.mark.parametrize("spelling", ["{:018}", "+{}"])
def test_padded_long_codes_stay_apart(shell, train, spelling):
    save(account=[spelling.format(12345678901234560 + k) for k in K], y=K + 0.5)
    shell(f"{train} a.csv")
    assert predicted(shell) == pytest.approx([0.5, 1.5, 2.5, 3.5], abs=0.01)


def test_totals_under_the_last_of_several_batches(shell, train):
    save(x=[*ROWS, None], y=[*(K + 0.5), (K + 0.5).sum()])
    save("b.csv", x=ROWS, y=K + 0.5)
    assert "a.csv seems to hold totals" in shell.error(f"{train} a.csv b.csv")


@pytest.mark.parametrize("files", ["a.csv b.csv", "b.csv a.csv"])
def test_files_are_judged_together(shell, train, files):
    save(x=np.array(["1.5K", "2M"])[K % 2], y=np.array(["TRUE", "FALSE"])[K % 2])
    save("b.csv", x=np.array(["3M", "4M", "5M", "6M"])[K], y=K % 2 == 0)
    report = shell.json(f"{train} {files}")
    assert (report["columns"], len(report["classes"])) == ({"x": "number"}, 2)


@pytest.mark.parametrize(
    "name", ["__index_level_0__", "Unnamed..0", "unnamed_0", "X1", "Column1", "Nr", "obs"]
)
def test_other_names_of_a_row_counter(shell, name):
    save(**{name: ROWS}, x=ROWS % 3, y=K + 0.5)
    assert shell.json("train a.csv -t y --rounds 1")["columns"] == {"x": "number"}


def test_na_among_codes_is_noted(shell, train):
    save(region=np.array(["NA", "EU", "AS", "AS"])[K], town=np.array(["NA", "Rome"])[K % 2], y=K + 0.5)
    notes = shell.run(f"{train} a.csv").err
    assert "'region' has 'NA'" in notes and "town" not in notes
    assert "'NA'" not in shell.run(f"{train} a.csv --not-na NA").err
