"""The examples run, on small sizes, and show what they claim to."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def run(name, **sizes):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](**sizes)


def test_ames_errors_are_level_with_the_rivals():
    errors = run("ames", n_trees=10, n_splits=1)["validation error"]
    for (method, _), error in errors.items():
        assert errors[method, "Hornbeam"] == pytest.approx(error, rel=0.25)


def test_each_base_learner_wins_on_its_own_ground():
    errors = run("tree_or_linear", n_rows=500)
    assert errors["straight", "gblinear"] < errors["straight", "gbtree"]
    assert errors["bent", "gbtree"] < errors["bent", "gblinear"]


def test_tuning():
    errors = run("tuning", n_rows=300, n_draws=3)
    assert errors.keys() == {"cv", "grid", "random"}
    assert max(errors.values()) < 3  # the target's deviation is 5


def test_the_custom_objective_lowers_the_custom_metric():
    costs = run("custom_objective", n_rows=2000)
    assert costs["lopsided"] < 0.8 * costs["squared error"]


def test_the_picture_is_written(tmp_path):
    run("adaboost_reweighting", path=tmp_path / "picture.png")
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
