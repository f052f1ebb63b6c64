"""Runs in a process whose `xgboost` is some release: `python in_release.py FOLDER`.

It predicts with each of our files in FOLDER/ours, and writes models of its own to FOLDER/theirs.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

np.NaN = np.nan  # XGBoost 1.7 and 2.0 predate NumPy 2
pd.DataFrame.__module__ = "pandas.core.frame"  # where XGBoost 3.1 and older look for it

import xgboost as xgb  # noqa: E402


def predicted(booster, rows, types):
    if isinstance(rows, pd.DataFrame) and isinstance(rows.c.cat.categories[0], str):
        # XGBoost 3.1 predates pandas' own type of text.
        rows = rows.assign(
            c=pd.Categorical.from_codes(rows.c.cat.codes, pd.Index(rows.c.cat.categories, object))
        )
    return booster.predict(xgb.DMatrix(rows, feature_types=types, enable_categorical=True)).tolist()


def main(folder):
    warnings.simplefilter("ignore")
    xgb.set_config(verbosity=0)
    cases, results = pickle.loads((folder / "cases").read_bytes()), {}
    for name, (params, rows, label, types) in cases.items():
        for ending in ("json", "ubj"):
            try:
                booster = xgb.Booster(model_file=str(folder / "ours" / f"{name}.{ending}"))
                results[f"ours/{name}.{ending}"] = predicted(booster, rows, types)
            except xgb.core.XGBoostError, UnicodeDecodeError:  # its message may hold half a letter
                results[f"ours/{name}.{ending}"] = None
        if not isinstance(rows, np.ndarray):
            continue
        try:
            data = xgb.DMatrix(rows, label, feature_types=types, enable_categorical=True)
            booster = xgb.train({"tree_method": "hist", "max_depth": 3} | params, data, 3)
            expected = predicted(booster, rows, types)
        except xgb.core.XGBoostError:  # this release cannot train such a model
            continue
        for ending in ("json", "ubj"):
            booster.save_model(str(folder / "theirs" / f"{name}.{ending}"))
            results[f"theirs/{name}.{ending}"] = expected
    (folder / "results").write_text(json.dumps({"version": xgb.__version__, "files": results}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
