"""Writes this folder's archive for the installed Hornbeam: small models of made-up data, and what they say.

Run `python make.py` once for each release. Never rewrite the archive of a release that is out.
"""

import json
import pickle
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp

import hornbeam as hb

ROWS = np.arange(48)
Y = ROWS % 3 + (ROWS >= 30) * 2 + ROWS % 4 / 2 + (ROWS % 5 == 0)


def inputs():
    """By formula, as NumPy's random streams may change. Later releases may add inputs, but change none."""
    numbers = np.c_[ROWS % 3, ROWS >= 30, ROWS % 4, ROWS % 5].astype(float)
    frame = {
        "time[s]": 1_700_000_000 + ROWS,
        "text": pd.Categorical(np.array(["é", "b", "a"])[ROWS % 3], ["é", "unused", "b", "a"]),
        "level": pd.Categorical(ROWS % 4 / 2),
        "marked": np.where(ROWS % 5, ROWS % 5, -999.0),
        "empty": np.nan,
    }
    return {"numbers": numbers, "sparse": sp.csr_matrix(numbers), "frame": pd.DataFrame(frame)}


def models():
    numbers, sparse, frame = inputs().values()
    small, names = {"n_estimators": 3, "max_depth": 3}, np.array(["lo", "mid", "hi"])[np.digitize(Y, [2, 4])]
    stopped = hb.XGBClassifier(**small, class_weight={"hi": 2}, early_stopping_rounds=1, subsample=0.9)
    coded = hb.DMatrix(numbers, np.c_[Y, -Y], feature_types=["c", "q", "q", "c"])
    return {
        "regressor": ("frame", hb.XGBRegressor(**small, missing=-999).fit(frame, Y + 1.7e9)),
        "classifier": ("frame", stopped.fit(frame, names, eval_set=[(frame, names[::-1])], verbose=False)),
        "ranker": ("numbers", hb.XGBRanker(**small).fit(numbers, Y.round(), qid=ROWS // 12)),
        "forest": ("numbers", hb.XGBRFRegressor(**small).fit(numbers, Y)),
        "forest-classifier": ("numbers", hb.XGBRFClassifier(**small).fit(numbers, Y > 3)),
        "linear": ("numbers", hb.XGBClassifier(n_estimators=3, booster="gblinear").fit(numbers, names)),
        "dropout": ("numbers", hb.train(small | {"one_drop": 1}, hb.DMatrix(sparse, Y))),
        "vector": ("numbers", hb.train(small | {"multi_strategy": "multi_output_tree"}, coded)),
    }


def outputs(model, x):
    booster = model if isinstance(model, hb.Booster) else model.get_booster()
    return {
        "margins": booster.inplace_predict(x, predict_type="margin").tolist(),
        "labels": model.predict(x).tolist() if isinstance(model, hb.XGBClassifier) else [],
        "attributes": booster.attributes(),
        "params": json.loads(json.dumps(booster.model.params)),
    }


def main():
    expected, path = {}, Path(__file__).with_name(f"hornbeam-{hb.__version__}.zip")
    with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as archive, tempfile.TemporaryDirectory() as folder:
        for name, (source, model) in models().items():
            archive.writestr(f"{name}.pickle", pickle.dumps(model, protocol=5))
            for file in (f"{name}.json", f"{name}.ubj"):
                model.save_model(Path(folder, file))
                archive.write(Path(folder, file), file)
            expected[name] = {"class": type(model).__name__, "input": source} | outputs(
                model, inputs()[source]
            )
        archive.writestr("expected", json.dumps(expected))


if __name__ == "__main__":
    main()
