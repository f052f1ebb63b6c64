"""Parameters are parsed, checked and documented from one table."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest

from hornbeam.config import config_context, get_config, set_config
from hornbeam.errors import XGBoostError
from hornbeam.model.constraints import interaction_groups, monotone_signs
from hornbeam.model.schema import ColumnCategories, Schema
from hornbeam.objectives import make_objective
from hornbeam.params import PARAMETERS, Params, explicit
from hornbeam.params.reference import page

SCHEMA = Schema(3, ("a", "b", "c"), categories={2: ColumnCategories(np.arange(2))})


def test_the_reference_page_is_current():
    assert (Path(__file__).parents[2] / "docs" / "parameters.md").read_text() == page()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {"learning_rate": "0.1", "lambda": np.int64(2), "n_jobs": -1},
            {"eta": 0.1, "reg_lambda": 2.0, "nthread": -1},
        ),
        ({"eta": np.float32(0.1), "learning_rate": 0.1, "gamma": None}, {"eta": 0.1}),
        (
            {"max_depth": "3", "max_bin": 16.0, "one_drop": "True"},
            {"max_depth": 3, "max_bin": 16, "one_drop": True},
        ),
        ({"random_state": 2**63 - 1}, {"seed": 2**63 - 1}),
        ([("eval_metric", "auc"), ("eval_metric", ("error", "auc"))], {"eval_metric": ["auc", "error"]}),
        (
            {"base_score": "[5E-1]", "quantile_alpha": np.array([0.1, 0.9])},
            {"base_score": [0.5], "quantile_alpha": [0.1, 0.9]},
        ),
        (
            {"objective": "reg:linear", "silent": 1, "use_label_encoder": False},
            {"objective": "reg:squarederror"},
        ),
        ({"monotone_constraints": "(1)"}, {"monotone_constraints": [1]}),
        ({"monotone_constraints": np.array([1, 0, -1])}, {"monotone_constraints": [1, 0, -1]}),
        ({"interaction_constraints": "[[0, 1], [2]]"}, {"interaction_constraints": [[0, 1], [2]]}),
        ({"interaction_constraints": [("a", np.int8(1))]}, {"interaction_constraints": [["a", 1]]}),
    ],
)
def test_values_become_plain(given, expected):
    parsed = explicit(given)
    assert json.dumps(parsed) == json.dumps(expected)
    assert explicit(parsed) == parsed


def test_each_default_is_a_valid_value():
    defaults = {name: entry.default for name, entry in PARAMETERS.items() if entry.default not in (None, "")}
    assert explicit(defaults) == defaults


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_dept": 1}, "Did you mean `max_depth`"),
        ({"eta": 0.01, "learning_rate": 0.9}, "`eta`=0.01 and `learning_rate`=0.9"),
        ({"learning_rate": np.nan}, "`learning_rate` must be"),
        ({"max_depth": 2.5}, "`max_depth` must be an integer"),
        ({"max_depth": True}, "`max_depth` must be an integer"),
        ({"subsample": 1.5}, "from 0 to 1"),
        ({"tree_method": "gpu_hist"}, "one of auto, hist"),
        ({"gpu_id": 0}, "`device`"),
        ({"quantile_alpha": [0.9, 0.1]}, "ascending"),
        ({"monotone_constraints": [2]}, "-1, 0 and 1"),
        ({"interaction_constraints": ["a", "b"]}, "list of lists"),
        ({"objective": "multi:softprob"}, "needs `num_class`"),
        ({"objective": "reg:quantileerror"}, "needs `quantile_alpha`"),
        ({"booster": "gblinear", "feature_selector": "greedy"}, "coord_descent"),
        ({"updater": "shotgun"}, "booster"),
        ({"process_type": "update"}, "refresh"),
        (5, "dict or a list"),
    ],
)
def test_bad_parameters_are_named(given, message):
    with pytest.raises(XGBoostError, match=message):
        make_objective(Params(explicit(given)))


def test_defaults_follow_their_context():
    linear = Params({"booster": "gblinear"})
    assert (linear.eta, linear.reg_lambda, linear.updater) == (0.5, 0, "shotgun")
    assert Params({"objective": "count:poisson"}).max_delta_step == 0
    assert Params({"num_class": 3}).objective == "multi:softmax"
    assert Params({"lambdarank_pair_method": "mean"}).lambdarank_num_pair_per_sample == 1
    assert (Params().tree_method, Params({"updater": "grow_colmaker"}).tree_method) == ("hist", "exact")
    with pytest.raises(AttributeError):
        linear.eta = 1


def test_constraints_resolve_against_the_columns():
    assert monotone_signs(Params({"monotone_constraints": [-1]}), SCHEMA).tolist() == [-1, 0, 0]
    assert monotone_signs(Params({"monotone_constraints": {"b": 1}}), SCHEMA).tolist() == [0, 1, 0]
    assert interaction_groups(Params({"interaction_constraints": [["c", 0], [1]]}), SCHEMA) == [[0, 2], [1]]
    for signs, message in (([0, 0, 1], "'c', a categorical"), ([0] * 4, "4 entries"), ({"z": 1}, "'z'")):
        with pytest.raises(XGBoostError, match=message):
            monotone_signs(Params({"monotone_constraints": signs}), SCHEMA)
    with pytest.raises(XGBoostError, match="feature 99"):
        interaction_groups(Params({"interaction_constraints": [[0, 99]]}), SCHEMA)


def test_settings_are_scoped_to_their_block_and_thread():
    before, elsewhere = get_config(), []
    with config_context(verbosity=0, nthread=3):
        assert (Params().verbosity, Params().nthread, Params({"nthread": 1}).nthread) == (0, 3, 1)
        thread = threading.Thread(target=lambda: set_config(nthread=5) or elsewhere.append(get_config()))
        thread.start()
        thread.join()
        assert (get_config()["nthread"], elsewhere[0]["nthread"]) == (3, 5)
    with pytest.raises(XGBoostError, match="verbosity"):
        set_config(nthread=2, verbosity=9)
    assert get_config() == before
