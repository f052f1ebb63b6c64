"""Plots show the model's numbers, stay legible, and keep users' text literal."""

import shutil
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import unavailable
from support.xgboost_models import CODES, FRAME, matrix, trained

import hornbeam as hb
from hornbeam.formats import load
from hornbeam.plotting import plot_importance, plot_learning_curve, plot_shap_summary, plot_tree, to_graphviz
from hornbeam.training.cross_validation import CVResult

NOT_MATHS = r"$\nonsense^$"


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture
def dot():
    if not shutil.which("dot"):
        unavailable("Graphviz's dot is not installed")


def booster(name):
    return SimpleNamespace(model=load(trained(name).save_raw()))


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_importance_bars_are_the_scores():
    scores = trained("frame").get_score(importance_type="gain")
    ax = plot_importance(booster("frame"), importance_type="gain", max_num_features=3, color="red")
    assert row_names(ax) == sorted(scores, key=scores.get)[-3:]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(sorted(scores.values())[-3:], rel=1e-5)
    assert (ax.get_title(), ax.get_xlabel(), ax.get_ylabel()) == (
        "Feature importance",
        "Importance score: mean gain of a split",
        "Features",
    )
    assert len(plot_importance(booster("linear targets"), title=None).patches) == 6
    with pytest.raises(ValueError, match="no splits"):
        plot_importance({})


def test_many_long_names_stay_legible_and_literal():
    ax = plot_importance({f"{NOT_MATHS}{'very long ' * 9}{at}": at + 1.0 for at in range(120)})
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(set(row_names(ax))) == 120
    assert all(lower.x0 >= 0 and lower.y1 <= upper.y0 for lower, upper in pairwise(boxes))
    assert ax.get_position().width > 0.5


def test_trees_name_their_categories():
    source = to_graphviz(
        booster("frame"), tree_idx=-1, rankdir="LR", with_stats=True, yes_color="green"
    ).source
    assert all(part in source for part in ('rankdir="LR"', 'color="green"', "gain=", "cover="))
    towns = pd.DataFrame({"town": ["Oslo", "Rome", "日本"] * 9})
    assert "日本" in to_graphviz(hb.train({}, hb.DMatrix(towns, towns.town == "日本"), 1)).source
    with pytest.raises(IndexError, match="3 trees"):
        to_graphviz(booster("frame"), tree_idx=3)


def test_names_cannot_change_the_graph(dot):
    name = 'a"]9->9[\\N&lt;<b>\\'
    fitted = booster("plain")
    fitted.model.schema = replace(fitted.model.schema, names=tuple(f"{at}{name}" for at in range(6)))
    picture = ElementTree.fromstring(to_graphviz(fitted).pipe(format="svg"))
    nodes = ["".join(node.itertext()) for node in picture.iter() if node.get("class") == "node"]
    assert len(nodes) == len(fitted.model.learner.trees[0].nodes)
    assert sum(name in node for node in nodes) == len(nodes) // 2


def test_a_tree_is_drawn_at_its_own_size(dot):
    ax = plot_tree(booster("vector"))
    assert ax.figure.get_figwidth() == pytest.approx(ax.images[0].get_array().shape[1] / 96)


def test_learning_curves():
    history = {"_train": {"a": [1, 2], NOT_MATHS: [3, 2]}, NOT_MATHS: {"a": [2, 3], NOT_MATHS: [4, 3]}}
    ax = plot_learning_curve(history)
    ax.figure.draw_without_rendering()
    assert [line.get_ydata().tolist() for line in ax.lines] == [[3, 2], [4, 3]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(history)

    folds = pd.DataFrame({"test-aft-nloglik-mean": [3.0, 2.0], "test-aft-nloglik-std": [0.5, 0.25]})
    ax = plot_learning_curve(folds)
    assert ax.get_ylabel() == "aft-nloglik"
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {2.5, 3.5, 1.75, 2.25}
    with pytest.raises(ValueError, match="only for aft-nloglik"):
        plot_learning_curve(folds, metric="auc")


def test_the_best_round_is_marked_after_continued_training():
    fitted = booster("plain")
    fitted.model.attributes["best_iteration"] = "2"
    estimator = SimpleNamespace(get_booster=lambda: fitted, evals_result=lambda: {"valid": {"rmse": [2, 1]}})
    curve, best = plot_learning_curve(estimator).lines
    assert (list(curve.get_xdata()), best.get_xdata()[0]) == ([1, 2], 2)


def test_shap_summary_draws_each_value():
    values = trained("frame").predict(matrix("frame"), pred_contribs=True)
    ax = plot_shap_summary(values, FRAME.rename(columns={"x": NOT_MATHS}))
    ax.figure.draw_without_rendering()
    order = np.argsort(-np.abs(values[:, :-1]).mean(axis=0), kind="stable")[::-1]
    assert row_names(ax) == [[NOT_MATHS, *FRAME.columns[1:]][column] for column in order]
    dots = ax.collections[0]
    across, shades = dots.get_offsets()[:, 0].reshape(6, -1), dots.get_array().reshape(6, -1)
    np.testing.assert_array_equal(np.sort(across), np.sort(values[:, order].T))
    assert shades.mask[row_names(ax).index("town")].all()
    count = row_names(ax).index("count")
    assert np.corrcoef(across[count], shades[count])[0, 1] > 0.7


def test_shap_summary_of_several_outputs_and_sparse_rows():
    values = trained("targets").predict(matrix("targets"), pred_contribs=True)
    with pytest.raises(ValueError, match=r"choose `output` from \[0, 1, 2, 3\]"):
        plot_shap_summary(values, CODES)
    with pytest.raises(ValueError, match="do not fit"):
        plot_shap_summary(values, CODES[:9], output=0)
    ax = plot_shap_summary(values, sp.csr_matrix(CODES), output=3, max_num_features=1, max_rows=50)
    assert (row_names(ax), len(ax.collections[0].get_offsets())) == (["f3"], 50)


@pytest.mark.parametrize("values_format", ["{v}", "{v:,.2f}"])
@pytest.mark.parametrize("name", ["a", "a long name " * 5])
@pytest.mark.parametrize("low", [1.0, -987_654_321.0])
def test_large_importances_are_printed_inside_the_axes(values_format, name, low):
    ax = plot_importance({name: 987_654_321.0, "b": low}, values_format=values_format)
    ax.figure.draw_without_rendering()
    for text in ax.texts:
        assert ax.bbox.x0 < text.get_window_extent().x0 < text.get_window_extent().x1 < ax.bbox.x1


def test_a_learning_curve_takes_cv_results_that_hold_models():
    result = CVResult({"test-rmse-mean": [3.0, 2.0]}, [], None)
    assert plot_learning_curve(result).lines[0].get_ydata().tolist() == [3.0, 2.0]
