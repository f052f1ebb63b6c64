"""Model files cross between XGBoost and Hornbeam, in both directions."""

import json
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import naive_predict, oracle
from support.xgboost_models import CASES, CODE_TYPES, CODES, FRAME, TARGETS, Y, matrix, trained

import hornbeam
from hornbeam.errors import XGBoostError
from hornbeam.formats import load, save, to_bytes, ubjson
from hornbeam.formats.atomic import atomic_writer
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import ColumnCategories, Schema
from hornbeam.model.tree import FLOAT32_MAX, NODE, Tree, float32_boundary

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
formats = pytest.mark.parametrize("raw_format", ["json", "ubj"])
OLD_RELEASES = sorted(Path(__file__).with_name("old_releases").glob("*.zip"))


def imported(name):
    return load(trained(name).save_raw())


def in_xgboost(model, raw_format="ubj"):
    return oracle().Booster({"nthread": 1}, model_file=bytearray(to_bytes(model, raw_format)))


def assert_margins(model, features, expected):
    actual = naive_predict.margins(model, features)
    np.testing.assert_allclose(
        actual, np.reshape(expected, actual.shape), atol=1e-5 * max(1, abs(actual).max())
    )


def stump(leaf=1.0, threshold=0.0, categories=None):
    nodes = np.zeros(3, NODE)
    nodes["left"], nodes["right"], nodes["cover"] = [1, -1, -1], [2, -1, -1], [2, 1, 1]
    nodes["threshold"][0] = threshold
    nodes["categorical"][0] = nodes["set_words"][0] = categories is not None
    values = np.array([[0], [-leaf], [leaf]], np.float32)
    return Tree(
        nodes, values, values, np.array([sum(1 << category for category in categories or ())], np.uint32)
    )


def model_of(trees, **schema):
    forest = Forest(trees, [0] * len(trees), list(range(len(trees) + 1)))
    return Model(
        Schema(**{"n_features": 1, **schema}), forest, np.zeros(1), {"objective": "reg:squarederror"}
    )


@formats
@pytest.mark.parametrize("name", CASES)
def test_files_cross_both_ways(name, raw_format):
    booster = trained(name)
    expected = booster.predict(matrix(name), output_margin=True)
    model = load(booster.save_raw(raw_format))
    assert_margins(model, CASES[name][1], expected)
    assert model.learner.n_rounds == 3

    back = in_xgboost(model, raw_format)
    np.testing.assert_allclose(back.predict(matrix(name), output_margin=True), expected, atol=1e-5)
    theirs, ours = (json.loads(each.save_raw("json"))["learner"]["objective"] for each in (booster, back))
    assert ours == theirs
    again = load(to_bytes(model, raw_format))
    assert again.params == model.params
    assert to_bytes(again) == to_bytes(model)


@pytest.mark.parametrize("name", ["plain", "frame", "codes", "forest", "partitions", "linear", "quantiles"])
def test_ubjson_is_xgboosts_byte_for_byte(name):
    """Apart from what is there for old releases, XGBoost finds nothing to write differently."""
    raw = to_bytes(imported(name))
    booster = trained(name).copy()
    booster.set_attr(**ubjson.decode(raw)["learner"]["attributes"])
    assert in_xgboost(imported(name)).save_raw() == booster.save_raw()
    trees = booster.save_raw().partition(b"trees[")[2].partition(b"tree_param")[0]
    assert trees in raw


@pytest.mark.parametrize("archive", OLD_RELEASES, ids=lambda path: path.stem)
def test_files_from_old_releases(archive):
    with zipfile.ZipFile(archive) as files:
        expected = json.loads(files.read("expected"))
        features = np.array(expected.pop("X"))
        for name, margins in expected.items():
            for raw_format in ("json", "ubj"):
                model = load(files.read(f"{name}.{raw_format}"))
                assert model.learner.n_rounds == 2
                assert_margins(model, features, margins)
                assert_margins(load(to_bytes(model, raw_format)), features, margins)
        if "retired.bin" in files.namelist():
            with pytest.raises(XGBoostError, match="retired binary format"):
                load(files.read("retired.bin"))


def test_pruned_trees_keep_their_leaf_ids():
    model, expected = imported("pruned"), trained("pruned").predict(matrix("pruned"), pred_leaf=True)
    assert any((tree.nodes["cover"] == 0).any() for tree in model.learner.trees)
    np.testing.assert_array_equal(naive_predict.leaves(model, CODES), expected)
    np.testing.assert_array_equal(in_xgboost(model).predict(matrix("pruned"), pred_leaf=True), expected)
    assert in_xgboost(model).get_dump() == trained("pruned").get_dump()


def test_xgboost_matches_our_categories_by_value():
    shuffled = FRAME.assign(town=FRAME["town"].cat.reorder_categories(["日本", "a", "ß", "", "Zz", "é", "b"]))
    actual = in_xgboost(imported("frame"), "json").inplace_predict(shuffled)
    np.testing.assert_array_equal(actual, trained("frame").inplace_predict(FRAME))


@formats
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8"])
def test_integer_categories_of_any_width(dtype, raw_format):
    values = np.array([1, 2, min(np.iinfo(dtype).max, 2**62)], dtype)
    data = oracle().DMatrix(pd.DataFrame({"c": pd.Categorical(values)}), [1, 2, 3])
    model = load(oracle().train({}, data, 1).save_raw(raw_format))
    assert model.schema.categories[0].values.tolist() == values.tolist()


@formats
def test_every_float32_survives_in_both_libraries(raw_format):
    numbers = np.random.default_rng(0).integers(0, 2**32, 1500, np.uint32).view(np.float32)
    numbers = np.append(
        numbers[np.isfinite(numbers)], np.float32([0, 1e-45, 1e10, 1e15, 1e20, FLOAT32_MAX, -FLOAT32_MAX])
    )
    model = model_of([stump(number, float32_boundary(number)) for number in numbers])
    for raw in (to_bytes(model, raw_format), in_xgboost(model, raw_format).save_raw(raw_format)):
        trees = load(raw).learner.trees
        np.testing.assert_array_equal([tree.values[2, 0] for tree in trees], numbers)
        np.testing.assert_array_equal(
            [tree.nodes["threshold"][0] for tree in trees], float32_boundary(numbers)
        )


@formats
def test_private_facts_survive_also_a_passage_through_xgboost(raw_format):
    names = ("a[0]", "a_0_", "b<1", 'C:\\users "é" %5C\x08', "\ud800")
    categories = {
        1: ColumnCategories(np.array([False, True])),
        2: ColumnCategories(np.array([0.5, np.inf])),
        3: ColumnCategories(np.array([7, 16_000_000]), coded=True),
        4: ColumnCategories(np.array([], object)),
    }
    rules = np.array([0, 1, 2, 1, 0], np.uint8)
    model = model_of([stump(threshold=1_700_000_030.0)], n_features=5, names=names, categories=categories)
    model.schema = replace(model.schema, missing=-999.0, zero_rules=rules)
    model.base_score, model.float64_output = np.array([1.7e9 + 0.125]), True
    model.params |= {"eta": 0.123456789012, "scale_pos_weight": 0.1, "monotone_constraints": {"a[0]": 1}}
    model.extras, model.attributes = {"classes": ["n", "ü"]}, {"note": "C:\\users\\b\n\b\f"}
    for raw in (to_bytes(model, raw_format), in_xgboost(model, raw_format).save_raw(raw_format)):
        loaded = load(raw)
        assert (loaded.params, loaded.extras, loaded.attributes) == (
            model.params,
            model.extras,
            model.attributes,
        )
        assert (loaded.schema.names, loaded.schema.missing, loaded.float64_output) == (names, -999, True)
        assert loaded.base_score.tolist() == [1.7e9 + 0.125]
        assert loaded.schema.zero_rules.tolist() == rules.tolist()
        assert loaded.learner.trees[0].nodes["threshold"][0] == 1_700_000_030
        for column, expected in categories.items():
            actual = loaded.schema.categories[column]
            np.testing.assert_array_equal(actual.values, expected.values, strict=True)
            assert (actual.coded, actual.open_ended) == (expected.coded, False)
    oracle().DMatrix(np.zeros((1, 5)), feature_names=in_xgboost(model, raw_format).feature_names)


def test_the_machine_leaves_no_trace():
    model = imported("plain")
    busy = replace(model, params=model.params | {"nthread": 7, "verbosity": 0, "device": "cpu"})
    assert to_bytes(busy) == to_bytes(model)


def test_zero_rules_stay_small():
    rules = np.random.default_rng(0).integers(0, 3, 100_001).astype(np.uint8)
    raw = to_bytes(model_of([], n_features=len(rules), zero_rules=rules))
    assert len(raw) < 36_000
    np.testing.assert_array_equal(load(raw).schema.zero_rules, rules)


def test_exact_thresholds_follow_their_trees_when_xgboost_slices():
    thresholds = [1_700_000_010.0, 1_700_000_020.0, 1_700_000_030.0]
    booster = in_xgboost(model_of([stump(leaf + 1, threshold) for leaf, threshold in enumerate(thresholds)]))
    sliced = booster[1:]
    sliced.set_attr(**booster.attributes())
    assert [tree.nodes["threshold"][0] for tree in load(sliced.save_raw()).learner.trees] == thresholds[1:]


def test_the_file_overrules_stale_facts():
    model = model_of(
        [stump(categories=[0])],
        names=("a[0]",),
        types=("c",),
        categories={0: ColumnCategories(np.array([3]), True)},
    )
    model.params |= {"objective": "reg:pseudohubererror", "huber_slope": 3.0, "eta": 0.1}
    model.base_score, model.float64_output = np.array([0.1]), True
    codes = np.array([[3.0], [5.0], [8.0]] * 9)
    booster = in_xgboost(model)
    booster.feature_names = ["renamed"]
    data = oracle().DMatrix(codes, [1, 9, 1] * 9, feature_types=["c"], feature_names=["renamed"])
    booster = oracle().train({"huber_slope": 2, "base_score": 4}, data, 2, xgb_model=booster)
    loaded = load(booster.save_raw())
    assert loaded.schema.names == ("renamed",)
    assert (loaded.params["huber_slope"], loaded.params["eta"]) == (2, 0.1)
    assert_margins(loaded, codes, booster.predict(data))


@pytest.mark.parametrize("right", [[], [0], [0, 1]])
def test_sets_of_codes_cross_even_if_empty(right):
    model = model_of(
        [stump(categories=right)],
        types=("c",),
        categories={0: ColumnCategories(np.array([0, 9]), True, True)},
    )
    codes = np.array([[0], [9], [4], [np.nan]])
    assert_margins(model, codes, in_xgboost(model).predict(oracle().DMatrix(codes, feature_types=["c"])))
    assert_margins(load(to_bytes(model)), codes, naive_predict.margins(model, codes))


@pytest.mark.parametrize("name", ["linear targets", "linear labels", "linear expectiles"])
def test_linear_intercepts_that_differ_by_output(name):
    model = imported(name)
    model.base_score = np.linspace(0.2, 0.7, model.n_outputs)
    assert_margins(model, CODES, in_xgboost(model).predict(matrix(name), output_margin=True))
    loaded = load(to_bytes(model))
    np.testing.assert_array_equal(loaded.base_score, model.base_score)
    np.testing.assert_array_equal(loaded.learner.bias, model.learner.bias)


@formats
def test_scalar_and_vector_trees_in_one_forest(raw_format):
    xgboost, data = oracle(), oracle().DMatrix(CODES, TARGETS)
    model = imported("targets")
    vector = load(xgboost.train({"multi_strategy": "multi_output_tree"}, data, 1).save_raw()).learner
    forest = model.learner
    model.learner = Forest(forest.trees + vector.trees, [*forest.outputs, 0], [*forest.round_starts, 13])
    assert_margins(load(to_bytes(model, raw_format)), CODES, naive_predict.margins(model, CODES))


@formats
@pytest.mark.parametrize("booster", ["gbtree", "gblinear"])
def test_no_rounds(booster, raw_format):
    data = oracle().DMatrix(CODES, Y)
    model = load(oracle().train({"booster": booster, "base_score": 3}, data, 0).save_raw(raw_format))
    assert model.params["base_score"] == [3]
    assert_margins(model, CODES, np.full(len(Y), 3))
    assert (in_xgboost(model, raw_format).predict(data) == 3).all()


def test_a_fitted_intercept_alone_keeps_its_link():
    model = replace(model_of([]), base_score=np.array([0.2]), params={"objective": "binary:logistic"})
    assert in_xgboost(model).inplace_predict(np.zeros((1, 1))) == pytest.approx([0.2])
    assert load(to_bytes(model)).params == model.params


def test_format_follows_the_name_on_saving_and_the_content_on_loading(tmp_path):
    model = model_of([stump()])
    save(model, tmp_path / "model.JSON")
    save(model, tmp_path / "model.bin")
    text = json.dumps(json.loads((tmp_path / "model.JSON").read_bytes()), indent=2)
    (tmp_path / "edited.ubj").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "model.bin").rename(tmp_path / "misnamed.json")
    assert {to_bytes(load(path)) for path in tmp_path.iterdir()} == {to_bytes(model)}


def test_a_failed_write_changes_nothing(tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_writer(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    with pytest.raises(XGBoostError, match="leaf is infinite"):
        save(model_of([stump(np.inf)]), path)
    with pytest.raises(XGBoostError, match="absent"):
        save(model_of([]), tmp_path / "absent" / "model.json")
    assert os.listdir(tmp_path) == ["model.json"]
    assert path.read_bytes() == b"old"


def test_saving_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    save(model_of([stump()]), link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert len(load(target).learner.trees) == 1


@formats
@pytest.mark.parametrize("name", ["frame", "codes", "dropout", "targets", "vector", "logistic", "ndcg"])
def test_our_own_models_predict_the_same_in_xgboost(name, raw_format):
    params, features, labels = CASES[name]
    data = hornbeam.DMatrix(features, labels, feature_types=CODE_TYPES if name == "codes" else None)
    booster = hornbeam.train({"max_depth": 3, **params}, data, 3)
    expected = booster.predict(data, output_margin=True)
    actual = in_xgboost(booster.model, raw_format).predict(matrix(name), output_margin=True)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    loaded = hornbeam.Booster(model_file=to_bytes(booster.model, raw_format))
    np.testing.assert_array_equal(loaded.predict(data, output_margin=True), expected)


@pytest.mark.parametrize("label", [0, 1])
def test_a_logistic_model_of_one_class_has_xgboosts_margins(label):
    booster = hornbeam.train(
        {"objective": "binary:logistic"}, hornbeam.DMatrix(CODES, np.full(200, label)), 2
    )
    theirs = oracle().train({"objective": "binary:logistic"}, oracle().DMatrix(CODES, np.full(200, label)), 2)
    margins = booster.inplace_predict(CODES, predict_type="margin")
    for other in (theirs, in_xgboost(booster.model), hornbeam.Booster(model_file=theirs.save_raw())):
        np.testing.assert_allclose(other.inplace_predict(CODES, predict_type="margin"), margins, rtol=1e-6)


def test_a_split_of_very_many_categories_lists_only_a_few():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(15_000) % 5000)
    frame, y = pd.DataFrame({"c": pd.Categorical(codes)}), rng.normal(size=5000)[codes]
    booster = hornbeam.train({"max_cat_to_onehot": 4}, hornbeam.DMatrix(frame, y), 3)
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert max(max(tree["categories_sizes"]) for tree in trees) < 64
    np.testing.assert_allclose(
        in_xgboost(booster.model).inplace_predict(frame), booster.inplace_predict(frame), atol=1e-6
    )
