"""The kinds of work that several suites time."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn import metrics

from benchmarks.datasets import Data, Part, load
from benchmarks.libraries import LIBRARIES, Library, Settings
from benchmarks.race import THREADS, Bench, Trial

WARM_UP_ROWS, WARM_UP_ROUNDS = 1000, 2
SCORED_ROWS = 50_000


def fitting_trial(
    bench: Bench, name: str, rounds: int, fit: Callable[[Data, int], Any], loss: Callable[[Any, Data], float]
) -> Trial:
    """Times `fit(data, rounds)`, after a small fit of the same kind."""
    data = load(bench, name)
    return Trial(
        run=lambda: fit(data, bench.rounds(rounds)),
        warm_up=lambda: fit(data.miniature(WARM_UP_ROWS), WARM_UP_ROUNDS),
        judge=lambda model: {"loss": loss(model, data.head(SCORED_ROWS))},
    )


def held_out_loss(model: Library, data: Data) -> float:
    X, y = data.test.X, data.test.y
    if data.task == "classification":
        chances = model.predict(X, "predict_proba")
        return metrics.log_loss(y, chances, labels=range(chances.shape[1]))
    scores = model.predict(X, "predict")
    if data.task == "regression":
        return metrics.root_mean_squared_error(y, scores)
    queries = np.split(np.arange(len(y)), np.flatnonzero(np.diff(data.test.info["qid"])) + 1)
    judged = [rows for rows in queries if len(rows) > 1 and y[rows].any()]
    return 1 - np.mean([metrics.ndcg_score([2 ** y[rows] - 1], [scores[rows]], k=10) for rows in judged])


@dataclass(frozen=True)
class Fit:
    """An estimator's `fit`, in any library."""

    data: str
    settings: Settings = field(default_factory=Settings)

    @property
    def threads(self) -> int:
        return self.settings.threads

    def trial(self, bench: Bench, library: str) -> Trial:
        def fit(data: Data, trees: int) -> Library:
            return LIBRARIES[library]().fit(data, replace(self.settings, trees=trees))

        return fitting_trial(bench, self.data, self.settings.trees, fit, held_out_loss)


@dataclass(frozen=True)
class Train:
    """XGBoost's native interface: a matrix, then `train`. The loss is the model's own metric."""

    data: str
    rounds: int
    params: dict[str, Any] = field(default_factory=dict)
    matrix: str = "DMatrix"
    watched: bool = False  # whether each round scores the held-out rows

    def trial(self, bench: Bench, library: str) -> Trial:
        def fit(data: Data, rounds: int) -> tuple[Library, Any]:
            side = LIBRARIES[library]()
            matrix = native_matrix(side, data.train, self.matrix)
            evals = [(native_matrix(side, data.test), "test")] if self.watched else []
            params = native_params(data) | self.params
            return side, side.imported().train(params, matrix, rounds, evals=evals, verbose_eval=False)

        def loss(fitted: tuple[Library, Any], data: Data) -> float:
            side, booster = fitted
            name, _, score = booster.eval(native_matrix(side, data.test)).rpartition(":")
            higher_is_better = name.rpartition("eval-")[2].startswith(("auc", "map", "ndcg"))
            return 1 - float(score) if higher_is_better else float(score)

        return fitting_trial(bench, self.data, self.rounds, fit, loss)


def native_matrix(side: Library, part: Part, kind: str = "DMatrix") -> Any:
    build = getattr(side.imported(), kind)
    return build(side.convert(part.X), part.y, nthread=THREADS, enable_categorical=True, **part.info)


def native_params(data: Data) -> dict[str, Any]:
    objectives = {
        "regression": "reg:squarederror",
        "classification": "binary:logistic",
        "ranking": "rank:ndcg",
    }
    return {"objective": objectives[data.task], "eta": 0.1, "nthread": THREADS}


def run_command(*command: Any, **options: Any) -> None:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(done.stderr)
