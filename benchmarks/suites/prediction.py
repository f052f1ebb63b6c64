"""The estimators' predictions, by batch size, depth and container."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import log_loss

from benchmarks.charts import against_xgboost
from benchmarks.datasets import Data, Part, load
from benchmarks.libraries import LIBRARIES, PREDICTORS, Library, OneDAL, Settings
from benchmarks.race import OURS, Bench, Row, Suite, Trial, Verdict
from benchmarks.results import Results, memory_verdict, worst_verdict
from benchmarks.work import SCORED_ROWS

TRAINING_ROWS = 20_000
SMALL_CALLS = 100


def trained(
    bench: Bench, library: str, name: str, data: Data, settings: Settings, container: str = "raw"
) -> Library:
    """A model of a few of the test rows, so that the many training rows are new to it."""
    if library == "onedal":
        return OneDAL(trained(bench, "xgboost", name, data, settings, container))

    def fit() -> Library:
        few = _contained(data.test.take(slice(TRAINING_ROWS)), container)
        return LIBRARIES[library]().fit(
            Data(data.task, few, few), replace(settings, trees=bench.rounds(settings.trees))
        )

    return bench.once(f"{library}-{name}-{container}-{settings.depth}-{settings.trees}", fit)


def _contained(part: Part, container: str) -> Part:
    X: Any = part.X
    if container == "csr":
        X = sparse.csr_matrix(np.nan_to_num(X))
    elif container != "raw":
        columns = {f"x{index}": np.ascontiguousarray(column) for index, column in enumerate(X.T)}
        if container == "polars":
            import polars  # only after the fork, which Polars' threads would not survive

            X = polars.DataFrame(columns)
        else:
            X = pd.DataFrame(columns)
    return replace(part, X=X)


@dataclass(frozen=True)
class Predict:
    data: str
    rows: int
    container: str = "raw"
    depth: int = 6
    trees: int = 100

    def trial(self, bench: Bench, library: str) -> Trial:
        data = load(bench, self.data)
        model = trained(bench, library, self.data, data, Settings(self.trees, self.depth), self.container)
        batch = _contained(data.train.take(slice(self.rows)), self.container)
        few = _contained(data.train.take(slice(min(self.rows, 1000))), self.container)
        if self.rows <= 100:
            return Trial(
                run=lambda: [model.predict(batch.X, "predict") for _ in range(SMALL_CALLS)],
                warm_up=lambda: model.predict(few.X, "predict"),
                calls=SMALL_CALLS,
                patience=0.2,
            )
        return Trial(
            run=lambda: model.predict(batch.X, "predict_proba"),
            warm_up=lambda: model.predict(few.X, "predict_proba"),
            judge=lambda chances: {"loss": log_loss(batch.y[:SCORED_ROWS], chances[:SCORED_ROWS])},
        )


@dataclass(frozen=True)
class PredictDict:
    """One row that comes as a dict. A rival has to build a frame from it."""

    data: str

    def trial(self, bench: Bench, library: str) -> Trial:
        data = load(bench, self.data)
        model, (row,) = (
            trained(bench, library, self.data, data, Settings()),
            data.train.X[:1].to_dict("records"),
        )

        def predict() -> Any:
            return (
                model.model.predict(row) if library == OURS else model.predict(pd.DataFrame([row]), "predict")
            )

        return Trial(
            lambda: [predict() for _ in range(SMALL_CALLS)], predict, calls=SMALL_CALLS, patience=0.2
        )


def _row(name: str, title: str, work: Predict, target: float) -> Row:
    return Row(f"predict/{name}", title, work, target, PREDICTORS)


_BATCHES = [
    _row("200k", "200k rows, NumPy", Predict("tall", 200_000), 4),
    _row("1m", "1M rows, NumPy", Predict("tall", 1_000_000), 4),
    _row("1m-shallow", "1M rows, depth 3", Predict("tall", 1_000_000, depth=3), 4),
    _row("1m-deep", "1M rows, 30 trees of depth 12", Predict("tall", 1_000_000, depth=12, trees=30), 2),
    _row("pandas", "200k rows, pandas", Predict("medium", 200_000, "pandas"), 4),
    _row("polars", "200k rows, Polars", Predict("medium", 200_000, "polars"), 4),
    _row("csr", "200k rows, CSR with 20% stored", Predict("gappy", 200_000, "csr"), 4),
    _row("strings", "200k rows of Flights, with strings", Predict("flights", 200_000), 4),
]
_SMALL = [
    _row("1-numpy", "One row, NumPy", Predict("tall", 1), 10),
    _row("1-pandas", "One row, pandas", Predict("medium", 1, "pandas"), 10),
    _row("1-polars", "One row, Polars", Predict("medium", 1, "polars"), 10),
    _row("1-strings", "One row of Flights, with strings", Predict("flights", 1), 10),
    Row("predict/1-dict", "One row of Flights, as a dict", PredictDict("flights"), 30),
    _row("100-numpy", "100 rows, NumPy", Predict("tall", 100), 3),
    _row("100-pandas", "100 rows, pandas", Predict("medium", 100, "pandas"), 3),
]


def _verdicts(results: Results) -> list[Verdict]:
    return [
        *worst_verdict(
            "Batch prediction against oneDAL, worst row", results.speed_ups(_BATCHES, ["onedal"]), 1
        ),
        *worst_verdict(
            "Batch prediction against CatBoost, worst row", results.speed_ups(_BATCHES, ["catboost"]), 1
        ),
        *memory_verdict("Peak memory of a prediction", results, _BATCHES),
    ]


SUITE = Suite(
    "Prediction",
    "Each library scores its own model, of 20,000 other rows: 100 trees of depth 6 unless the row says "
    "otherwise. oneDAL scores XGBoost's. Batches go through `predict_proba`. One and 100 rows go through "
    "`predict`, and the time is the mean of 100 calls.",
    _BATCHES + _SMALL,
    _verdicts,
    {"predict": partial(against_xgboost, "Prediction", _BATCHES + _SMALL)},
)
