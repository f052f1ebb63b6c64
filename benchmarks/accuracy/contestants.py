"""Each library with its defaults, on one thread, and the loss and CPU time of one fit."""

import time
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks.accuracy.sets import Split
from hornbeam.auto.members import Method

OURS = "hornbeam"
RIVALS = ("catboost", "xgboost", "lightgbm")
COVERAGE = 0.9


def trial(library: str, data: Split, method: Method | None = None) -> dict[str, float]:
    """`method` replaces Hornbeam's own, for the ablation."""
    model, X, X_test = _prepared(library, data)
    if method:
        model._method = method
    start = time.process_time()
    model.fit(X, data.y)
    result = {"seconds": time.process_time() - start}
    if data.n_classes:
        chances = model.predict_proba(X_test).astype(float)
        return {**result, "loss": log_loss(data.y_test, chances / chances.sum(axis=1, keepdims=True))}
    result["loss"] = root_mean_squared_error(data.y_test, model.predict(X_test))
    return {**result, **_intervals(model, data)} if library == OURS else result


def _prepared(library: str, data: Split) -> tuple[Any, Any, Any]:
    kind = "Classifier" if data.n_classes else "Regressor"
    module, X, X_test = __import__(library), data.X, data.X_test
    if library == "catboost":
        names = [] if sparse.issparse(X) else list(X.select_dtypes("category"))
        if names:  # CatBoost refuses a missing category
            X, X_test = (
                part.assign(**{name: part[name].cat.codes for name in names}) for part in (X, X_test)
            )
        settings = {"thread_count": 1, "verbose": 0, "allow_writing_files": False, "cat_features": names}
        return getattr(module, f"CatBoost{kind}")(**settings), X, X_test
    if library == "lightgbm":
        return getattr(module, f"LGBM{kind}")(n_jobs=1, verbose=-1), X, X_test
    return getattr(module, ("Auto" if library == OURS else "XGB") + kind)(n_jobs=1), X, X_test


def _intervals(model: Any, data: Split) -> dict[str, float]:
    """Our intervals against constant-width ones around the same predictions.

    The constant width is an oracle's: the quantile of the test rows' own errors, which is the width with the
    best interval score on those rows.
    """
    y, centre = data.y_test, model.predict(data.X_test)
    lower, upper = model.predict_interval(data.X_test, coverage=COVERAGE).T
    reach = np.quantile(np.abs(y - centre), COVERAGE)
    return {
        "coverage": float(np.mean((lower <= y) & (y <= upper))),
        "interval_score": interval_score(y, lower, upper),
        "constant_score": interval_score(y, centre - reach, centre + reach),
    }


def interval_score(y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    """The width, plus a penalty for each miss in proportion to its distance."""
    missed_by = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return float(np.mean(upper - lower + 2 / (1 - COVERAGE) * missed_by))
