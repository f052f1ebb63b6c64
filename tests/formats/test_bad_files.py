"""Whatever is not a sound model is refused, with its cause."""

import gzip
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import naive_predict
from support.xgboost_models import CODES, trained

from hornbeam.errors import XGBoostError
from hornbeam.formats import load
from hornbeam.formats.xgboost import categories

TREE = ("gradient_booster", "model", "trees", 1)


def document(name):
    return json.loads(trained(name).save_raw("json"))


def edited(name, path, value):
    whole = document(name)
    parent = whole["learner"]
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return json.dumps(whole).encode()


@pytest.mark.parametrize(
    ("name", "path", "value", "message"),
    [
        ("plain", (*TREE, "left_children", 2), 0, "tree 1, node 2: its children are 0 and"),
        ("plain", (*TREE, "left_children", 3), 1, "tree 1, node 1: two paths lead to it, or a cycle"),
        ("plain", (*TREE, "right_children", 0), 2**32 + 2, "tree 1, node 0: its children"),
        ("plain", (*TREE, "right_children", 1), -1, "tree 1, node 1: its children"),
        ("plain", (*TREE, "left_children", 0), 1.5, "list of integers"),
        (
            "plain",
            (*TREE, "split_indices", 2),
            7,
            "tree 1, node 2: it splits on feature 7, but the model has 6",
        ),
        ("plain", (*TREE, "split_conditions", 0), np.nan, "tree 1, node 0: its threshold is NaN"),
        ("plain", (*TREE, "split_conditions", -1), np.inf, "tree 1, node .*leaf value is inf"),
        ("plain", (*TREE, "sum_hessian"), [1.0], "tree 1: `sum_hessian` has 1 entries"),
        ("plain", (*TREE, "tree_param", "num_nodes"), "9999999999", "limit"),
        ("plain", (*TREE[:2], "tree_info", 2), 1, "tree 2: `tree_info` is 1"),
        ("plain", (*TREE[:2], "iteration_indptr", 1), 9, "iteration_indptr"),
        ("plain", ("learner_model_param", "num_feature"), "9999999999", "features.*limit"),
        ("plain", ("learner_model_param", "num_target"), "9999999999", "outputs.*limit"),
        ("plain", ("learner_model_param", "base_score"), "[1,2]", "base_score"),
        ("plain", ("attributes", "hornbeam"), '{"version": 3}', "newer release"),
        ("plain", ("attributes", "hornbeam"), "{", "damaged"),
        ("codes", (*TREE, "categories", 0), 2**24, "tree 1, node .*category code"),
        ("codes", (*TREE, "categories_sizes", 0), 10**6, "tree 1, node .*outside `categories`"),
        ("frame", (*TREE[:2], "cats", "enc", 2, "values"), [1, 1, 2], "feature 2 lists a category twice"),
        ("vector", (*TREE, "right_children", -1), 99, "tree 1, node .*no row 99"),
        ("forest", ("objective", "softmax_multiclass_param", "num_class"), "4", "4 classes"),
        ("quantiles", ("objective", "quantile_loss_param", "quantile_alpha"), "0.5", "an alpha for each"),
        ("linear", (*TREE[:2], "weights"), [1.0], "`weights` has 1 entries, not 7"),
    ],
)
def test_faults_are_named(name, path, value, message):
    with pytest.raises(XGBoostError, match=message):
        load(edited(name, path, value))


def test_a_detached_loop():
    whole = document("plain")
    left = whole["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"]
    left[0], left[3] = left[3], left[0]
    with pytest.raises(XGBoostError, match=r"tree 0, node 1: .*cycle"):
        load(json.dumps(whole).encode())


def test_nodes_may_come_in_any_order():
    whole = document("plain")
    for tree in whole["learner"]["gradient_booster"]["model"]["trees"]:
        size = len(tree["parents"])
        for key, items in tree.items():
            if isinstance(items, list):
                tree[key] = items[:1] + items[:0:-1]
        for key in ("left_children", "right_children"):
            tree[key] = [size - child if child > 0 else child for child in tree[key]]
    actual = naive_predict.margins(load(json.dumps(whole).encode()), CODES)
    np.testing.assert_allclose(actual[:, 0], trained("plain").inplace_predict(CODES), rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda booster: bytearray(), "empty"),
        (lambda booster: booster.save_raw("json")[:-99], "cut short"),
        (lambda booster: booster.save_raw("ubj")[:2000], "cut short"),
        (pickle.dumps, "pickle"),
        (lambda booster: gzip.compress(booster.save_raw()), "compressed"),
        (lambda booster: booster.get_dump()[0].encode(), "dump"),
        (lambda booster: booster.save_config().encode(), "load_config"),
        (lambda booster: booster.save_raw("json").decode().encode("utf-16"), "UTF-16"),
        (lambda booster: b"a,b\n1,2\n", "neither JSON nor UBJSON"),
        (lambda booster: b'{"cells": []}', "other kind"),
        (lambda booster: b'{"a":' + b"[" * 10**6, "nested"),
        (lambda booster: b"{i\x01a" + b"[" * 10**6, "nested"),
        (lambda booster: b"{i\x01a[$d#L\x7f" + b"\xff" * 7, "cut short"),
        (lambda booster: b"{i\x01a[$Z#L\x7f" + b"\xff" * 7, "numeric type"),
    ],
)
def test_other_files_are_recognised(make, message):
    with pytest.raises(XGBoostError, match=message):
        load(make(trained("plain")))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(XGBoostError, match=r"absent\.json"):
        load(tmp_path / "absent.json")


def test_the_limit_on_set_bits(monkeypatch):
    monkeypatch.setattr(categories, "MAX_SET_BITS", 32)
    with pytest.raises(XGBoostError, match="bits in its categorical splits"):
        load(trained("codes").save_raw())


def test_mutated_files_load_soundly_or_are_refused():
    command = [sys.executable, Path(__file__).with_name("fuzz_files.py"), "0", "2000"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    assert 100 < int(run.stdout) < 1900
