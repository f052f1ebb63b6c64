"""LightGBM's and CatBoost's names get their true equivalents."""

import inspect
import re
from pathlib import Path

import pytest

import hornbeam as hb
from hornbeam.errors import XGBoostError
from hornbeam.metrics import METRICS
from hornbeam.objectives import OBJECTIVES
from hornbeam.params import ALIASES, PARAMETERS, porting, reference


@pytest.mark.parametrize(
    "params, advice",
    [
        ({"objective": "binary"}, "LightGBM's name. Use `binary:logistic`"),
        ({"objective": "Quantile:alpha=0.9"}, "CatBoost's name. Use `reg:quantileerror`"),
        ({"feature_fraction": 0.5}, "Use `colsample_bytree`"),
        ({"min_data_in_leaf": 5}, "Use `min_child_samples`"),
        ({"num_leaves": 31}, '`max_leaves` to it, with `grow_policy="lossguide"` and `max_depth=0`'),
        ({"depth": 3, "l2_leaf_reg": 3}, "Use `reg_lambda`"),
        ({"max_depth": -1}, "Use 0 for no limit"),
        ({"eval_metric": "binary_logloss"}, "Use `logloss`"),
    ],
)
def test_the_error_gives_the_equivalent(params, advice):
    X, y = [[0], [1]], [0, 1]
    with pytest.raises(XGBoostError, match=re.escape(advice)):
        hb.XGBClassifier(**params).fit(X, y, eval_set=[(X, y)])
    with pytest.raises(XGBoostError, match=re.escape(advice)):
        hb.train(params, matrix := hb.DMatrix(X, y), evals=[(matrix, "own")])


def test_the_table_lists_only_foreign_names_and_points_only_to_ours():
    ours = {*PARAMETERS, *ALIASES}
    for table, own in (
        (porting.PARAMETERS, ours),
        (porting.OBJECTIVES, OBJECTIVES),
        (porting.METRICS, METRICS),
    ):
        names = [name for each in table for name in each.names]
        assert len(set(names)) == len(names)
        assert not set(names) & set(own)
    callables = hb.train, hb.XGBClassifier.fit, hb.callback.EarlyStopping
    known = {*ours, *OBJECTIVES, *METRICS, *hb.__all__, *hb.XGBClassifier().get_params(), "fit", "category"}
    known |= {name for each in callables for name in inspect.signature(each).parameters}
    for each in porting.PARAMETERS + porting.OBJECTIVES + porting.METRICS:
        assert set(re.findall(r"(?<![^ ])`([\w:-]+)", each.advice)) <= known, each


def test_the_page_is_up_to_date():
    page = Path(__file__).parents[2] / "docs" / "porting.md"
    assert page.read_text(encoding="utf-8") == reference.porting_page()
