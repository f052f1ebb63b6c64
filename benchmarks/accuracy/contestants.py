"""Hornbeam's contestants, each on one thread."""

from functools import partial

import numpy as np
import pandas as pd

import hornbeam
from benchmarks.accuracy.rivals import Fitted
from benchmarks.accuracy.sets import Split

COVERAGE = 0.9


def auto(effort: str, data: Split) -> Fitted:
    kind = hornbeam.AutoClassifier if data.n_classes else hornbeam.AutoRegressor
    model = kind(effort=effort, n_jobs=1).fit(data.X, data.y)
    if data.n_classes:
        return model.predict_proba, {}

    def coverage() -> float:
        lower, upper = model.predict_interval(data.X_test, COVERAGE).T
        return np.mean((lower <= data.y_test) & (data.y_test <= upper))

    return model.predict, {"coverage": coverage}


def warm_up() -> None:
    """Compiles and loads the kernels, so that no fit's time includes that."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"number": random.random(400), "name": random.integers(0, 30, 400).astype(str)})
    for n_classes in (0, 2, 6):
        y = (X.number * n_classes).astype(int) if n_classes else X.number
        auto("balanced", Split(X, y, X, y, n_classes, []))[0](X[:1])


OURS = {effort: partial(auto, effort) for effort in ("fast", "balanced", "best")}
