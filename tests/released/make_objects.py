"""Writes an archive of the other objects that users pickle: callbacks, results, members and what estimators hold.

Run `python make_objects.py objects-N.zip` once for each released format version, from the commit that released it.
Never rewrite an archive.
"""

import json
import pickle
import sys
import zipfile

from released.make import Y, contents, inputs
from sklearn.linear_model import LinearRegression

import hornbeam as hb
from hornbeam import callback, classic

NUMBERS, FRAME = inputs()["numbers"], inputs()["dated"]


def objects():
    from hornbeam.dask import DaskXGBClassifier, DaskXGBRegressor

    callbacks = [
        callback.EarlyStopping(2, save_best=True),
        callback.EvaluationMonitor(period=100),
        callback.LearningRateScheduler([0.5, 0.25, 0.125]),
        callback.LossThreshold(1e-9),
        callback.TimeBudget(1000),
    ]
    watched = hb.XGBRegressor(n_estimators=3, callbacks=callbacks).fit(
        NUMBERS, Y, eval_set=[(NUMBERS, Y)], verbose=False
    )
    categories = hb.DMatrix(FRAME, Y).get_categories()
    binned = hb.QuantileDMatrix(FRAME, Y, max_bin=8)
    return {
        "callbacks": watched,
        "checkpoint": callback.TrainingCheckPoint("models", interval=7),
        "categories": categories,
        "recoding": hb.XGBRegressor(n_estimators=2, feature_types=categories).fit(FRAME, Y),
        "cv": hb.cv({}, hb.DMatrix(NUMBERS, Y), 2, return_models=True),
        "quantile-matrix": hb.QuantileDMatrix(FRAME, Y, max_bin=8, ref=binned),
        "tree": classic.TreeRegressor(max_depth=3).fit(FRAME, Y),
        "class-tree": classic.TreeClassifier(max_depth=3).fit(FRAME, Y > 3),
        "init": hb.GradientBoostingRegressor(n_estimators=3, init=LinearRegression()).fit(NUMBERS, Y),
        "deep-adaboost": hb.AdaBoostClassifier(classic.TreeClassifier(max_depth=2), n_estimators=3).fit(
            NUMBERS, Y > 3
        ),
        "dask-regressor": DaskXGBRegressor(max_depth=2),
        "dask-classifier": DaskXGBClassifier(max_depth=2),
    }


def description(found):
    """What an object says of itself."""
    if isinstance(found, hb.DMatrix):
        return contents(found) | {"max_bin": found.max_bin, "ref": found.ref.num_row()}
    if hasattr(found, "to_arrow"):
        return [None if values is None else values.tolist() for values in found.values]
    if hasattr(found, "models"):
        return [
            found.history.values.tolist(),
            [model.inplace_predict(NUMBERS).tolist() for model in found.models],
        ]
    if not hasattr(found, "n_features_in_"):
        return [type(found).__name__, getattr(found, "max_depth", None), getattr(found, "interval", None)]
    rows = FRAME if hasattr(found, "feature_names_in_") else NUMBERS
    return [
        found.predict(rows).tolist(),
        [type(each).__name__ for each in getattr(found, "callbacks", None) or ()],
    ]


def main(path):
    made = objects()
    with zipfile.ZipFile(path, "x", zipfile.ZIP_LZMA) as archive:
        for name, each in made.items():
            archive.writestr(f"{name}.pickle", pickle.dumps(each, protocol=5))
        archive.writestr(
            "expected", json.dumps({"objects": {name: description(each) for name, each in made.items()}})
        )


if __name__ == "__main__":
    main(sys.argv[1])
