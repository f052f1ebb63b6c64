"""Writes this folder's archive for whichever XGBoost is installed: small models of made-up data.

For each release, in an environment of its own (with numpy<2, pandas<2.1, setuptools<80): `python make.py`.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

RELEASE = tuple(int(part) for part in xgb.__version__.split(".")[:2])

random = np.random.default_rng(0)
X = random.normal(size=(40, 3)).round(2)
X[:, 2] = random.integers(0, 6, 40)
y = X[:, 0] + X[:, 2] % 2 * 2 + random.normal(size=40) / 2
X[::7, :2] = np.nan
classes = np.digitize(y, [0.5, 1.5])
frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(c=pd.Categorical(X[:, 2].astype(np.int64)))

CASES = {
    "logistic": ({"objective": "binary:logistic", "base_score": 0.3, "scale_pos_weight": 2}, X, y > 1),
    "logitraw": ({"objective": "binary:logitraw", "base_score": 0.3}, X, y > 1),
    "poisson": ({"objective": "count:poisson"}, X, classes),
    "forest": ({"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}, X, classes),
    "dart": ({"booster": "dart", "one_drop": 1}, X, y),
    "linear": ({"booster": "gblinear", "objective": "multi:softprob", "num_class": 3}, X, classes),
    "pruned": ({"tree_method": "exact", "gamma": 3, "max_depth": 4}, X, y),
    "categorical": ({"tree_method": "hist"}, frame, y),
    "ranking": ({"objective": "rank:ndcg"}, X, classes),
    "targets": ({"tree_method": "hist"}, X, np.c_[y, 5 - y]),
}
if RELEASE >= (2, 0):
    CASES["vector"] = ({"multi_strategy": "multi_output_tree"}, X, np.c_[y, 5 - y])
    CASES["quantiles"] = ({"objective": "reg:quantileerror", "quantile_alpha": np.array([0.2, 0.7])}, X, y)

expected = {"X": X.tolist()}
path = Path(__file__).with_name(f"xgboost-{xgb.__version__}.zip")
with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, tempfile.TemporaryDirectory() as folder:
    for name, (params, features, labels) in CASES.items():
        matrix = xgb.DMatrix(features, labels, enable_categorical=True)
        booster = xgb.train({"max_depth": 2, "nthread": 1, **params}, matrix, 2)
        expected[name] = booster.predict(matrix, output_margin=True).astype(float).round(6).tolist()
        for file in (f"{name}.json", f"{name}.ubj"):
            booster.save_model(f"{folder}/{file}")
            archive.write(f"{folder}/{file}", file)
    if RELEASE < (2, 0):
        booster.save_model(f"{folder}/retired.bin")
        archive.write(f"{folder}/retired.bin", "retired.bin")
    archive.writestr("expected", json.dumps(expected))
