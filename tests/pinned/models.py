"""A trained model for every tree method, booster, loss and estimator, and a hash of each.

After a change that is meant to alter models, run `python tests/pinned/models.py` to pin the new hashes, and check
that only the expected lines of `hashes.json` moved.
"""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

import hornbeam as hb
from hornbeam.classic import TreeClassifier

PINS = Path(__file__).with_name("hashes.json")
N_ROWS = 1500


def uniform(column):
    """Numbers in [0, 1) from integer arithmetic alone, which no platform or release of NumPy can change."""
    state = (np.arange(N_ROWS, dtype=np.uint64) + np.uint64(column * N_ROWS + 1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift in (30, 27):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(0xBF58476D1CE4E5B9)
    return (state >> np.uint64(40)) / 2.0**24


X = np.column_stack([uniform(column) * 4 - 2 for column in range(5)])
X[:, 3] = np.floor(uniform(3) * 12)
Y = X[:, 0] + X[:, 1] * X[:, 2] / 2 + X[:, 3] % 3 + uniform(5) + uniform(6)
POSITIVE, CLASSES, TARGETS = (
    (Y - Y.min() + 0.5) / 2,
    np.digitize(Y, [1, 2.5, 4]),
    np.c_[Y, X[:, 1] - Y, X[:, 2], Y * Y],
)
GAPPY = np.where(uniform(7)[:, None] < [0.2, 0, 0, 0.1, 0.5], np.nan, X)
SPARSE = sp.csr_matrix(np.pad(np.where(np.abs(X) > 1.2, X, 0), [(0, 0), (0, 20)]))
FRAME = pd.DataFrame(GAPPY[:, :3], columns=list("abc")).assign(
    town=np.array(list("abcdefghijkl"))[X[:, 3].astype(int)],
    when=pd.Timestamp("2024-01-01") + pd.to_timedelta((uniform(8) * 900).astype(int), unit="s"),
)
WEIGHT, QID = 0.25 + uniform(9), np.arange(N_ROWS) // 30
VECTOR = {"multi_strategy": "multi_output_tree"}


def booster(params, rows=GAPPY, label=Y, **fields):
    matrix = hb.DMatrix(rows, label, **fields)
    return described(hb.train({"max_depth": 4} | params, matrix, 6), rows)


def described(model, rows):
    """A booster's trees and margins, but nothing that depends on the layout of its file."""
    return model.get_dump(with_stats=True), model.inplace_predict(rows, predict_type="margin").tolist()


def loss(objective, label, **params):
    fields = {"qid": QID} if objective.startswith("rank") else {"weight": WEIGHT}
    if objective == "survival:aft":
        fields |= {"label_lower_bound": label, "label_upper_bound": np.where(CLASSES == 1, np.inf, label)}
    return partial(booster, {"objective": objective} | params, label=label, **fields)


def estimator(model, label, rows=FRAME, **arguments):
    return described(model.fit(rows, label, **arguments).get_booster(), rows)


def classic(model, label, rows=FRAME):
    model.fit(rows, label, sample_weight=WEIGHT)
    return getattr(model, "decision_function", model.predict)(rows).tolist()


def auto(model, label):
    """SciPy fits its blend, so the last digits may depend on the platform."""
    model.fit(FRAME[:400], label[:400])
    margins = getattr(model, "decision_function", model.predict)(FRAME[400:430])
    return [member["rounds"] for member in model.members_], (margins.round(3) + 0.0).tolist()


def folds():
    result = hb.cv({"max_depth": 3}, hb.DMatrix(GAPPY, Y), 4, return_models=True)
    return [described(model, GAPPY) for model in result.models]


def revised(params):
    first = hb.train({"max_depth": 4}, hb.DMatrix(GAPPY, Y), 4)
    again = hb.train(
        {"process_type": "update"} | params, hb.DMatrix(GAPPY, Y / 2, weight=WEIGHT), 4, xgb_model=first
    )
    return described(again, GAPPY)


SETTINGS = {
    "defaults": {},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0},
    "penalties": {"lambda": 5, "alpha": 2, "gamma": 3, "max_delta_step": 0.8, "min_child_samples": 20},
    "sampling": {
        "subsample": 0.7,
        "colsample_bytree": 0.8,
        "colsample_bylevel": 0.8,
        "colsample_bynode": 0.8,
    },
    "gradient sampling": {"subsample": 0.4, "sampling_method": "gradient_based"},
    "constraints": {"monotone_constraints": [1, -1], "interaction_constraints": [[0, 3], [1, 2]]},
    "dropout": {"booster": "dart", "rate_drop": 0.4},
    "parallel trees": {"num_parallel_tree": 3, "subsample": 0.8},
}
MODELS = {
    **{name: partial(booster, params) for name, params in SETTINGS.items()},
    **{
        f"{method} on {form}": partial(
            booster, {"tree_method": method, "objective": "reg:gamma", "max_bin": 32}, rows, POSITIVE
        )
        for method in ("hist", "approx", "exact")
        for form, rows in {"an array": GAPPY, "a sparse matrix": SPARSE, "a frame": FRAME}.items()
    },
    "sets of categories": partial(booster, {"max_cat_to_onehot": 4}, FRAME),
    "whole weights": partial(booster, {}, weight=np.floor(WEIGHT * 3)),
    "an offset": partial(booster, {"objective": "count:poisson"}, label=POSITIVE, base_margin=WEIGHT),
    "a constrained sparse column": partial(booster, {"monotone_constraints": [1]}, SPARSE),
    "several targets": partial(booster, {}, label=TARGETS),
    "vector leaves": partial(booster, VECTOR, FRAME, TARGETS),
    "projection": partial(booster, VECTOR | {"multi_projection_ratio": 0.5}, label=TARGETS),
    "linear": partial(booster, {"booster": "gblinear", "alpha": 0.01}),
    "linear on a sparse matrix": partial(
        booster, {"booster": "gblinear", "feature_selector": "shuffle"}, SPARSE
    ),
    "greedy linear": partial(
        booster, {"booster": "gblinear", "updater": "coord_descent", "feature_selector": "greedy"}
    ),
    "refresh": partial(revised, {"updater": "refresh"}),
    "prune": partial(revised, {"updater": "prune", "gamma": 20}),
    "cv": folds,
    **{
        name: loss(name, Y)
        for name in ("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:normal")
    },
    **{name: loss(name, POSITIVE) for name in ("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft")},
    **{name: loss(name, POSITIVE) for name in ("reg:squaredlogerror", "reg:squaredlog1perror")},
    **{
        name: loss(name, Y > 3)
        for name in ("binary:logistic", "binary:logitraw", "binary:hinge", "reg:logistic")
    },
    **{name: loss(name, CLASSES, num_class=4) for name in ("multi:softprob", "multi:softmax")},
    **{name: loss(name, Y > 3) for name in ("rank:pairwise", "rank:map")},
    "rank:ndcg": loss("rank:ndcg", CLASSES),
    "drawn and unbiased pairs": loss(
        "rank:ndcg", CLASSES, lambdarank_pair_method="mean", lambdarank_unbiased=True
    ),
    "reg:quantileerror": loss("reg:quantileerror", Y, quantile_alpha=[0.1, 0.5]),
    "reg:expectileerror": loss("reg:expectileerror", Y, expectile_alpha=[0.2, 0.7]),
    "survival:cox": loss("survival:cox", np.ceil(POSITIVE * 3) * np.where(CLASSES == 1, -1, 1)),
    "XGBRegressor": partial(estimator, hb.XGBRegressor(validation_fraction=0.2, early_stopping_rounds=2), Y),
    "XGBClassifier": partial(
        estimator, hb.XGBClassifier(n_estimators=5, class_weight="balanced"), CLASSES * 10
    ),
    "XGBClassifier with pos_label": partial(estimator, hb.XGBClassifier(n_estimators=5, pos_label=0), Y > 1),
    "XGBRanker": partial(estimator, hb.XGBRanker(n_estimators=5), CLASSES, qid=QID),
    "XGBRFRegressor": partial(estimator, hb.XGBRFRegressor(n_estimators=5), Y),
    "XGBRFClassifier": partial(estimator, hb.XGBRFClassifier(n_estimators=5), Y > 3),
    **{
        f"GradientBoostingRegressor, {name}": partial(
            classic,
            hb.GradientBoostingRegressor(
                loss=name, n_estimators=6, subsample=0.8, max_features=4, random_state=0
            ),
            Y,
        )
        for name in ("squared_error", "absolute_error", "huber", "quantile")
    },
    "GradientBoostingClassifier": partial(
        classic, hb.GradientBoostingClassifier(n_estimators=6), CLASSES, SPARSE
    ),
    **{
        f"GradientBoostingClassifier, {name}": partial(
            classic, hb.GradientBoostingClassifier(loss=name, n_estimators=6), Y > 3
        )
        for name in ("log_loss", "exponential")
    },
    **{
        f"AdaBoostClassifier, {name}": partial(
            classic,
            hb.AdaBoostClassifier(TreeClassifier(max_depth=2), n_estimators=6, algorithm=name),
            CLASSES,
        )
        for name in ("SAMME", "SAMME.R")
    },
    "AdaBoostRegressor": partial(classic, hb.AdaBoostRegressor(n_estimators=6, random_state=0), Y),
    "AutoRegressor": partial(auto, hb.AutoRegressor(), Y),
    "AutoClassifier": partial(auto, hb.AutoClassifier(), CLASSES),
}


def hash_of(name):
    return hashlib.sha256(json.dumps(MODELS[name]()).encode()).hexdigest()[:16]


if __name__ == "__main__":
    PINS.write_text(json.dumps({name: hash_of(name) for name in MODELS}, indent=1) + "\n")
