"""The rivals, each on one thread. Each fits a split, and returns a function that predicts and any remarks."""

import shutil
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold

from benchmarks.accuracy.sets import Split

# A remark is a number, or a function that gives one after the clock has stopped.
Fitted = tuple[Callable[[Any], np.ndarray], dict[str, Any]]
N_FOLDS, RATE, MOST_ROUNDS, PATIENCE = 5, 0.05, 3000, 100
MOST_SECONDS = 600
_PROBE_ROUNDS, _FEWEST_ROUNDS, _HIGHEST_RATE = 20, 1000, 0.2


def catboost(data: Split) -> Fitted:
    """The mean of five fold models, each stopped early on its fold.

    A schedule that would take over `MOST_SECONDS` is shortened to fit. If that leaves under 1,000 rounds, the rate
    rises in proportion. `most_rounds` and `rate` are then recorded, if some fold ran to the end.
    """
    import catboost

    kind = catboost.CatBoostClassifier if data.n_classes else catboost.CatBoostRegressor
    X = _with_date_parts(data.X)
    columns = {"cat_features": _categories(X, but=data.text), "text_features": data.text or None}
    whole = catboost.Pool(_filled(X), data.y, **columns)
    folds = list(
        (StratifiedKFold if data.n_classes else KFold)(N_FOLDS, shuffle=True, random_state=0).split(X, data.y)
    )

    def pool(rows: np.ndarray) -> Any:
        return (
            catboost.Pool(_filled(X.iloc[rows]), data.y[rows], **columns) if data.text else whole.slice(rows)
        )

    def fit(training: np.ndarray, test: np.ndarray, rounds: int, rate: float) -> Any:
        model = kind(
            iterations=rounds, learning_rate=rate, thread_count=1, verbose=0, allow_writing_files=False
        )
        if data.n_classes > 2:
            model.set_params(classes_count=data.n_classes)
        return model.fit(pool(training), eval_set=pool(test), early_stopping_rounds=PATIENCE)

    # CatBoost leaves out its crosses of categories below 200 rounds, so the probe asks for more and is cut short.
    class Probe:
        def __init__(self) -> None:
            self.times: list[float] = []

        def after_iteration(self, info: Any) -> bool:
            self.times.append(time.process_time())
            return len(self.times) <= _PROBE_ROUNDS

    began, probe = time.process_time(), Probe()
    model = kind(
        iterations=MOST_ROUNDS, learning_rate=RATE, thread_count=1, verbose=0, allow_writing_files=False
    )
    model.fit(pool(folds[0][0]), callbacks=[probe])
    per_round = (probe.times[-1] - probe.times[0]) / _PROBE_ROUNDS
    rounds = min(int(MOST_SECONDS / N_FOLDS / per_round), MOST_ROUNDS)
    rate = min(RATE * max(_FEWEST_ROUNDS / rounds, 1), _HIGHEST_RATE)
    remarks = {"probe_seconds": time.process_time() - began}

    models = [fit(training, test, rounds, rate) for training, test in folds]
    if rounds < MOST_ROUNDS and (
        rate > RATE or any(model.tree_count_ + PATIENCE > rounds for model in models)
    ):
        remarks |= {"most_rounds": rounds, "rate": rate}

    def predict(rows: Any) -> np.ndarray:
        rows = catboost.Pool(_filled(_with_date_parts(rows)), **columns)
        method = "predict_proba" if data.n_classes else "predict"
        return np.mean([getattr(model, method)(rows, thread_count=1) for model in models], axis=0)

    return predict, remarks


def chimeraboost(data: Split) -> Fitted:
    """Its defaults, with dates in parts. It reads no text or sparse matrix."""
    import chimeraboost

    def prepared(X: Any) -> Any:
        return _filled(_with_date_parts(X).drop(columns=data.text))

    X = prepared(data.X)
    kind = chimeraboost.ChimeraBoostClassifier if data.n_classes else chimeraboost.ChimeraBoostRegressor
    model = kind(thread_count=1, random_state=0)
    model.fit(X, data.y, cat_features=[X.columns.get_loc(name) for name in _categories(X, but=[])] or None)
    return lambda rows: (model.predict_proba if data.n_classes else model.predict)(prepared(rows)), {}


def tabprep(data: Split) -> Fitted:
    """The first LightGBM with generated features in AutoGluon's CPU portfolio, as one model with a hold-out."""
    from autogluon.tabular import TabularPredictor
    from autogluon.tabular.configs.zeroshot import zeroshot_portfolio_cpu_2025_12_18 as portfolio

    settings = portfolio.hyperparameter_portfolio_zeroshot_cpu_2025_12_18["GBM_PREP"][0]
    kind = ("regression", "", "binary")[data.n_classes] if data.n_classes < 3 else "multiclass"
    folder = tempfile.mkdtemp()
    model = TabularPredictor("label_", kind, "log_loss" if data.n_classes else "rmse", folder, verbosity=0)
    model.fit(
        data.X.assign(label_=data.y),
        hyperparameters={"GBM_PREP": [settings]},
        fit_weighted_ensemble=False,
        num_cpus=1,
        time_limit=MOST_SECONDS / N_FOLDS,
    )
    model.persist()
    shutil.rmtree(folder)
    return lambda rows: (model.predict_proba if data.n_classes else model.predict)(rows).to_numpy(), {}


RIVALS = {"catboost": catboost, "chimeraboost": chimeraboost, "tabprep": tabprep}
PACKAGES = {"catboost": "catboost", "chimeraboost": "chimeraboost", "tabprep": "autogluon.tabular"}
READS_SPARSE = {"catboost"}


def _with_date_parts(X: Any) -> Any:
    if sparse.issparse(X):
        return X
    for name in X.select_dtypes("datetime"):
        times = X[name].dt
        parts = {
            part: getattr(times, part)
            for part in ("year", "month", "day", "day_of_week", "day_of_year", "hour")
        }
        seconds = (X[name] - pd.Timestamp(0)).dt.total_seconds()
        X = X.assign(**{name: seconds}, **{f"{name}_{part}": values for part, values in parts.items()})
    return X


def _categories(X: Any, but: list[str]) -> list[str]:
    if sparse.issparse(X):
        return []
    return [name for name in X.select_dtypes(exclude=["number", "bool"]) if name not in but]


def _filled(X: Any) -> Any:
    """CatBoost refuses a missing category or text, so it becomes an empty one."""
    if not (names := _categories(X, but=[])):
        return X
    return X.assign(**{name: X[name].astype(object).fillna("").astype(str).astype(object) for name in names})
