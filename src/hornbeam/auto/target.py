"""What is being predicted, and how predictions of it are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.callback.stopping import larger_is_better
from hornbeam.core import DMatrix
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.metrics import make_metric
from hornbeam.objectives import make_objective
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.sklearn.functions import Function, judges_classes, name_of, on_probabilities, on_rows

Floats = NDArray[np.float64]
RowIndices = NDArray[np.intp]
Metric = str | Function
Scorer = Callable[[Floats], float]  # of (rows, outputs) margins

_FOR_MANY_CLASSES = {"logloss": "mlogloss", "error": "merror"}


@dataclass(frozen=True)
class Target:
    """Boosters learn `(label - shift) / scale`, so that their settings suit labels in any unit."""

    label: Floats  # numbers, or class codes
    weight: Floats | None
    n_classes: int = 0  # 0 for numbers
    shift: float = 0.0
    scale: float = 1.0
    objective: str = "reg:squarederror"

    @classmethod
    def of(cls, label: Floats, weight: Floats | None, classes: NDArray[Any] | None) -> "Target":
        if classes is not None:
            objective = "multi:softprob" if len(classes) > 2 else "binary:logistic"
            return cls(label, weight, max(len(classes), 2), objective=objective)
        if label.min() == label.max():
            return cls(label, weight, shift=float(label[0]))
        shift = float(np.average(label, weights=weight))
        reach = np.abs(label - shift).max()
        spread = reach * np.sqrt(np.average(((label - shift) / reach) ** 2, weights=weight))
        return cls(label, weight, shift=shift, scale=float(spread))

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def params(self) -> dict[str, Any]:
        return {"objective": self.objective} | ({"num_class": self.n_classes} if self.n_classes > 2 else {})

    @property
    def learnt(self) -> Floats:
        return (self.label - self.shift) / self.scale

    def take(self, rows: RowIndices) -> "Target":
        return replace(
            self, label=self.label[rows], weight=None if self.weight is None else self.weight[rows]
        )

    def matrix(self, features: Features) -> DMatrix:
        return DMatrix.borrowing(features, self.learnt, weight=self.weight)

    def loss(self, pool: ThreadPool, metric: Metric | None = None) -> Scorer:
        """A scorer for which lower is better. With no metric, it is the loss that training lowers."""
        if metric is None:
            return replace(self, label=self.learnt, shift=0.0, scale=1.0).scorer_of(pool, None)[1]
        name, scorer = self.scorer_of(pool, metric)

        def loss(margins: Floats) -> float:
            if np.isnan(score := scorer(margins)):
                raise XGBoostError(f"`eval_metric` {name} is undefined on the held-out rows. Choose another.")
            return -score if larger_is_better(name) else score

        return loss

    def scores(self, pool: ThreadPool, metrics: Sequence[Metric], margins: Floats) -> dict[str, float]:
        """By name. With no metrics, the usual ones."""
        if not metrics:
            metrics = ["logloss", "error"] if self.n_classes else ["rmse", "mae"]
            metrics += ["auc"] if self.n_classes == 2 and self.label.min() < self.label.max() else []
        return {
            name: scorer(margins) for name, scorer in (self.scorer_of(pool, metric) for metric in metrics)
        }

    def scorer_of(self, pool: ThreadPool, metric: Metric | None) -> tuple[str, Scorer]:
        params, n_rows = Params(self.params), len(self.label)
        objective = make_objective(params)
        rows = DMatrix.borrowing(np.zeros((n_rows, 1), np.uint8), self.label, weight=self.weight)
        if callable(metric):
            wants_classes = judges_classes(metric)
            function = on_probabilities(metric) if self.n_classes and not wants_classes else on_rows(metric)

            def call(margins: Floats) -> float:
                values = objective.transform(margins * self.scale + self.shift)
                if self.n_outputs > 1:
                    return float(function(values.argmax(1) if wants_classes else values, rows))
                return float(
                    function((values[:, 0] > 0.5).astype(int) if wants_classes else values[:, 0], rows)
                )

            return name_of(metric), call
        name = metric or objective.default_metric
        name = _FOR_MANY_CLASSES.get(name, name) if self.n_classes > 2 else name
        scorer = make_metric(name, params, objective).bind(rows.info, n_rows, pool, LOCAL)
        return name, lambda margins: scorer(np.ascontiguousarray(margins.T * self.scale + self.shift))
