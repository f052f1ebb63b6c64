"""Dumps, importance, tables and configurations agree with XGBoost's."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import oracle
from support.xgboost_models import CASES, FRAME, Y, trained

from hornbeam.errors import XGBoostError
from hornbeam.formats import load
from hornbeam.formats.xgboost.settings import load_config, save_config
from hornbeam.model.dumps import dump
from hornbeam.model.importance import IMPORTANCE_TYPES, importance
from hornbeam.model.tree_table import split_value_histogram, trees_to_dataframe
from hornbeam.params import Params, explicit

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::UserWarning", "ignore::FutureWarning"
)
tree_models = pytest.mark.parametrize(
    "name", ["plain", "frame", "codes", "pruned", "forest", "vector", "vector classes"]
)


def both(name):
    """With the flag as an integer, since we describe indicators differently."""
    booster = trained(name).copy()
    if booster.feature_types:
        booster.feature_types = ["int" if kind == "i" else kind for kind in booster.feature_types]
    return booster, load(booster.save_raw())


@tree_models
@pytest.mark.parametrize("with_stats", [False, True])
@pytest.mark.parametrize("dump_format", ["text", "json", "dot"])
def test_dumps(name, dump_format, with_stats):
    booster, model = both(name)
    assert dump(model, "", with_stats, dump_format) == booster.get_dump("", with_stats, dump_format)


@pytest.mark.parametrize("name", ["linear", "linear targets"])
def test_linear_models(name):
    booster, model = both(name)
    for dump_format in ("text", "json"):
        assert dump(model, dump_format=dump_format) == booster.get_dump(dump_format=dump_format)
    assert importance(model) == booster.get_score()
    for call in (lambda: importance(model, "gain"), lambda: trees_to_dataframe(model)):
        with pytest.raises(XGBoostError, match="gblinear"):
            call()


def test_feature_map(tmp_path):
    features = np.where(np.random.default_rng(0).random((50, 2)) < 0.5, 1, np.nan)
    booster = oracle().train({}, oracle().DMatrix(features, np.nan_to_num(features) @ [1, 3]), 2)
    model, path = load(booster.save_raw()), tmp_path / "map.txt"
    path.write_text("0\tred\ti\n1\tround\ti\n")
    assert dump(model, path, dump_format="json") == booster.get_dump(path, dump_format="json")
    path.write_bytes("\ufeff0\tdark red\ti\r\n\r\n".encode())
    assert list(importance(model, fmap=path)) == ["dark red", "f1"]
    path.write_text("0\tred\n")
    with pytest.raises(XGBoostError, match="Line 1"):
        dump(model, path)


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_a_flags_dump_shows_where_true_really_goes(method):
    data = oracle().DMatrix(FRAME[["flag"]], FRAME["flag"] * 1.0)
    model = load(oracle().train({"tree_method": method}, data, 1).save_raw())
    root = json.loads(dump(model, dump_format="json")[0])
    true_goes = root["no"] if "split_condition" in root else root["yes"]
    assert {child["nodeid"]: child["leaf"] for child in root["children"]}[true_goes] > 0


def test_any_name_and_threshold_dump_soundly():
    _, model = both("plain")
    name = 'a"\\\n]<é'
    model.schema = replace(model.schema, names=tuple(f"{name}{at}" for at in range(6)))
    tree = model.learner.trees[0]
    tree.nodes["threshold"][0], tree.nodes["gain"][0] = 1_700_000_030.5, np.inf
    root = json.loads(dump(model, with_stats=True, dump_format="json")[0], parse_constant=pytest.fail)
    assert (root["split"][:-1], root["split_condition"]) == (name, 1_700_000_030.5)
    assert len(dump(model)[0].splitlines()) == len(tree.nodes)


@tree_models
@pytest.mark.parametrize("importance_type", IMPORTANCE_TYPES)
def test_importance(name, importance_type):
    booster, model = both(name)
    actual, expected = importance(model, importance_type), booster.get_score(importance_type=importance_type)
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected, rel=1e-5)


@tree_models
def test_tree_table(name):
    booster, model = both(name)
    pd.testing.assert_frame_equal(
        trees_to_dataframe(model).drop(columns="CategoryName"), booster.trees_to_dataframe()
    )


def test_tree_table_names_categories():
    rows = trees_to_dataframe(both("frame")[1]).dropna(subset="Category")
    assert len(rows)
    for row in rows.itertuples():
        assert row.CategoryName == FRAME[row.Feature].cat.categories[row.Category].tolist()


@pytest.mark.parametrize("bins", [None, 2])
def test_split_value_histogram(bins):
    booster, model = both("frame")
    expected = booster.get_split_value_histogram("count", bins=bins)
    pd.testing.assert_frame_equal(split_value_histogram(model, "count", bins=bins), expected)
    assert split_value_histogram(model, "absent").shape == (0, 2)
    with pytest.raises(XGBoostError, match="categorical"):
        split_value_histogram(model, "town")


@pytest.mark.parametrize("name", CASES)
def test_configurations_cross_both_ways(name):
    booster, model = both(name)
    params = Params(explicit({"max_depth": 3, "nthread": 1, **CASES[name][0]}))
    read = vars(Params(load_config(booster.save_config())))
    ignored = ("given", "eval_metric", *["max_depth"] * (params.booster == "gblinear"))
    assert {key for key, value in vars(params).items() if read[key] != value} <= set(ignored)

    fresh = oracle().Booster(model_file=booster.save_raw())
    release = {"version": json.loads(fresh.save_config())["version"]}  # it drops that of any other
    fresh.load_config(json.dumps(json.loads(save_config(model, params)) | release))
    ours, theirs = (json.loads(each.save_config())["learner"] for each in (fresh, booster))
    for key in ("objective", "learner_train_param"):
        assert ours[key] == theirs[key]
    for key in ("tree_train_param", "dart_train_param", "gbtree_model_param"):
        assert ours["gradient_booster"].get(key) == theirs["gradient_booster"].get(key)


def test_a_configuration_keeps_what_was_set_and_honours_edits():
    given = explicit(
        {
            "eta": 0.123456789012,
            "min_child_samples": 5,
            "base_score": Y.mean(),
            "eval_metric": ["mae", "rmse"],
            "monotone_constraints": {"x": 1},
            "interaction_constraints": [["x", "count"]],
        }
    )
    text = save_config(None, Params(given))
    assert load_config(text).items() >= given.items()
    assert load_config(text.replace('"max_depth":"6"', '"max_depth":"2"'))["max_depth"] == 2
    with pytest.raises(XGBoostError, match="configuration"):
        load_config("{}")


@pytest.mark.parametrize("name", ['size "L"', "a\\b", "t\tab\nnew", "é"])
def test_a_text_dump_escapes_names_as_xgboosts_does(name):
    booster = oracle().train({}, oracle().DMatrix([[0.0], [1.0]] * 5, [0, 1] * 5, feature_names=[name]), 1)
    assert dump(load(booster.save_raw())) == booster.get_dump()


@pytest.mark.parametrize("method", ["hist", "exact"])
def test_a_flags_row_in_the_table_is_xgboosts_and_says_which_value_is_yes(method):
    booster = oracle().train(
        {"tree_method": method}, oracle().DMatrix(FRAME[["flag"]], FRAME["flag"] * 1.0), 1
    )
    table = trees_to_dataframe(load(booster.save_raw()))
    pd.testing.assert_frame_equal(table.drop(columns="CategoryName"), booster.trees_to_dataframe())
    assert table.CategoryName[0] == [table.set_index("ID").Gain[table.Yes[0]] > 0]
