"""Small models trained by XGBoost, one for each thing that its files can hold."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

from support import oracle

random = np.random.default_rng(0)
ROWS = 200
FRAME = pd.DataFrame(
    {
        "x": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(size=ROWS)),
        "town": pd.Categorical(random.choice(["é", "b", "日本", "Zz", "a", "", "ß"], ROWS)),
        "size": pd.Categorical(random.choice([30, -1, 2], ROWS)),
        "count": random.integers(0, 9, ROWS),
        "flag": random.random(ROWS) > 0.5,
        "many": pd.Categorical(random.integers(0, 70, ROWS)),
    }
)
CODES = FRAME.apply(lambda each: each.cat.codes * 3.0 if each.dtype == "category" else each).to_numpy(float)
CODE_TYPES = ["q", "c", "c", "q", "q", "c"]
Y = (
    np.nan_to_num(CODES[:, 0], nan=3)
    + CODES[:, 1] % 2 * 3
    + CODES[:, 2] / 3
    + CODES[:, 3] / 2
    + CODES[:, 4] * 2
    + 4
)
CLASSES = np.digitize(Y, np.quantile(Y, [0.2, 0.6]))
TARGETS = np.c_[Y, 3 - Y, Y**2 / 9, CODES[:, 3]]
LINEAR = {"booster": "gblinear"}
VECTOR = {"multi_strategy": "multi_output_tree"}

CASES = {
    "plain": ({}, CODES, Y),
    "frame": ({}, FRAME, Y),
    "codes": ({}, CODES, Y),
    "lossguide": ({"grow_policy": "lossguide", "max_leaves": 7}, FRAME, Y),
    "pruned": ({"tree_method": "exact", "gamma": 20, "max_depth": 5}, CODES, Y),
    "dropout": ({"rate_drop": 0.5, "one_drop": 1}, FRAME, Y),
    "forest": ({"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}, FRAME, CLASSES),
    "targets": ({}, CODES, TARGETS),
    "vector": (VECTOR, FRAME, TARGETS),
    "vector classes": ({**VECTOR, "objective": "multi:softmax", "num_class": 3}, CODES, CLASSES),
    "projected": ({**VECTOR, "multi_projection_ratio": 0.5}, FRAME, TARGETS),
    "partitions": ({"max_cat_to_onehot": 4}, FRAME, Y),
    "normal": ({"objective": "reg:normal"}, CODES, Y),
    "linear": (LINEAR, CODES, Y),
    "linear targets": (LINEAR, CODES, TARGETS),
    "linear labels": ({**LINEAR, "objective": "binary:logistic"}, CODES, TARGETS > 6),
    "linear expectiles": (
        {**LINEAR, "objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.7]},
        CODES,
        Y,
    ),
    "logistic": ({"objective": "binary:logistic", "scale_pos_weight": 2.5}, CODES, CLASSES > 0),
    "logitraw": ({"objective": "binary:logitraw"}, CODES, CLASSES > 0),
    "hinge": ({"objective": "binary:hinge"}, CODES, CLASSES > 0),
    "poisson": ({"objective": "count:poisson"}, CODES, Y),
    "gamma": ({"objective": "reg:gamma"}, CODES, Y),
    "tweedie": ({"objective": "reg:tweedie", "tweedie_variance_power": 1.25}, CODES, Y),
    "huber": ({"objective": "reg:pseudohubererror", "huber_slope": 20}, CODES, Y),
    "absolute": ({"objective": "reg:absoluteerror"}, CODES, Y),
    "squared log": ({"objective": "reg:squaredlogerror"}, CODES, Y),
    "quantiles": ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5]}, CODES, Y),
    "expectiles": ({"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.7]}, CODES, Y),
    "cox": ({"objective": "survival:cox"}, CODES, Y),
    "aft": ({"objective": "survival:aft", "aft_loss_distribution": "logistic"}, CODES, Y),
    "ndcg": ({"objective": "rank:ndcg", "lambdarank_unbiased": 1}, CODES, CLASSES),
    "pairs": ({"objective": "rank:pairwise", "lambdarank_pair_method": "mean"}, CODES, CLASSES),
}


def matrix(name):
    _, features, labels = CASES[name]
    bounds = {"label_lower_bound": Y, "label_upper_bound": Y} if name == "aft" else {}
    return oracle().DMatrix(features, labels, feature_types=CODE_TYPES if name == "codes" else None, **bounds)


@cache
def trained(name):
    """Shared between tests, so copy it before changing it."""
    with warnings.catch_warnings(action="ignore"):
        return oracle().train({"max_depth": 3, "nthread": 1, **CASES[name][0]}, matrix(name), 3)
