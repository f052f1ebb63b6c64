"""What is being predicted, in the units that the members learn it in, and how predictions of it are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam.callback.stopping import larger_is_better
from hornbeam.data.features import Features
from hornbeam.data.info import Floats, RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.metrics import make_metric
from hornbeam.numerics.exp_log import exp_of, log_of
from hornbeam.objectives import Objective, make_objective
from hornbeam.objectives.links import LOG
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params, explicit
from hornbeam.sklearn.functions import Function, judges_classes, name_of, on_probabilities, on_rows
from hornbeam.training.splits import RowIndices

EvalMetric = str | Function
Loss = Callable[[Floats], float]  # of (rows, outputs) margins in the learnt units; lower is better
_FOR_MANY_CLASSES = {"logloss": "mlogloss", "error": "merror"}
_MOST_WILD_LABELS, _WILD_GAP = 3, 5.0
_WILD_GAP_FROM_FEW = 1000.0  # where nearly all labels are equal, the few others say little of their range
_OFFSET_STEPS = 40


@dataclass(frozen=True)
class Units:
    """Members learn a standardised label, so that their settings suit any unit. This turns their margins back."""

    params: dict[str, Any]  # the objective's
    shift: float = 0.0
    scale: float = 1.0
    least: float = -np.inf  # no prediction is below this

    @cached_property
    def objective(self) -> Objective:
        return make_objective(Params(explicit(self.params)))

    def margins(self, learnt: Floats) -> Floats:
        return learnt * self.scale + self.shift

    def predictions(self, learnt: Floats) -> Floats:
        return np.maximum(self.objective.transform(self.margins(learnt)), self.least)


@dataclass(frozen=True)
class Target:
    units: Units
    label: Floats  # numbers or class codes, as they were given
    weight: Floats | None
    learnt: Floats  # the labels that the members are given
    start: Floats  # (rows, outputs): their starting margins, which are the intercept and any offset
    intercept: Floats

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def has_classes(self) -> bool:
        return self.units.objective.task == "classification"

    def take(self, rows: RowIndices) -> Target:
        weight = None if self.weight is None else self.weight[rows]
        return replace(
            self, label=self.label[rows], weight=weight, learnt=self.learnt[rows], start=self.start[rows]
        )

    def matrix(self, features: Features) -> DMatrix:
        return DMatrix.borrowing(features, self.learnt, weight=self.weight, base_margin=self.start)

    def loss(self, metric: EvalMetric | None = None) -> Loss:
        """The loss of what members add to `start`. With no metric, it is the one that training lowers."""
        if metric is None:
            standard = replace(self, units=Units(self.units.params), label=self.learnt)
            return standard.scorer(self.units.objective.default_metric)[1]
        name, score = self.scorer(metric)

        def loss(added: Floats) -> float:
            if np.isnan(found := score(added)) and np.isfinite(added).all():
                raise XGBoostError(f"`eval_metric` {name} is undefined on the held-out rows. Choose another.")
            return -found if larger_is_better(name) else found

        return loss

    def scores(self, metrics: Sequence[EvalMetric], added: Floats) -> dict[str, float]:
        """The scores by name. With no metrics, they are the objective's usual ones."""
        objective = self.units.objective
        usual = objective.readable_metrics or (objective.default_metric,)
        metrics = metrics or [name for name in usual if name != "auc" or self.label.min() < self.label.max()]
        return {name: score(added) for name, score in map(self.scorer, metrics)}

    def scorer(self, metric: EvalMetric) -> tuple[str, Loss]:
        """A metric's name, and its value as a function of what members add to `start`."""
        units, n_rows = self.units, len(self.label)
        objective, info = units.objective, RowInfo(self.label[:, None], self.weight)
        if not callable(metric):
            name = _FOR_MANY_CLASSES.get(metric, metric) if objective.is_multiclass else metric
            score = make_metric(name, objective.params, objective).bind(info, n_rows, ThreadPool(1), LOCAL)
            least = -np.inf if objective.link is LOG else units.least
            return name, lambda added: score(
                np.maximum(units.margins(self.start + added).T, least, order="C")
            )
        rows = DMatrix.borrowing(np.zeros((n_rows, 1), np.uint8), self.label, weight=self.weight)
        wants_classes = judges_classes(metric)
        function = on_probabilities(metric) if self.has_classes and not wants_classes else on_rows(metric)

        def call(added: Floats) -> float:
            values = units.predictions(self.start + added)
            values = values[:, 0] if self.n_outputs == 1 else values
            return float(
                function(objective.to_classes(values).astype(int) if wants_classes else values, rows)
            )

        return name_of(metric), call


def make_target(
    label: Floats, weight: Floats | None, params: dict[str, Any], offset: Floats | None
) -> Target:
    """Standardises the labels and fits the intercept. `offset` is on the margin's scale."""
    units, learnt = Units(params), label
    objective = units.objective
    objective.bind(RowInfo(label[:, None], weight), len(label), ThreadPool(1), LOCAL)  # it checks the labels
    if objective.link is LOG:
        learnt = _without_wild(label)
        if offset is not None:  # a large label is not wild if its exposure is as large
            exposure = exp_of(offset - offset.max())
            tame_rate = _without_wild(label / exposure)
            learnt = np.where(tame_rate < label / exposure, np.maximum(learnt, tame_rate * exposure), label)
        mean = float(np.average(learnt, weights=weight)) or 1.0
        units, learnt = Units(params, float(log_of(mean)), 1.0, 0.0), learnt / mean
    elif objective.task == "regression":
        base = 0.0 if offset is None else offset
        tamed = _without_wild(label - base)
        shift = float(np.average(tamed, weights=weight)) if tamed.min() < tamed.max() else float(tamed[0])
        reach = np.abs(tamed - shift).max() or 1.0
        scale = float(reach * np.sqrt(np.average(((tamed - shift) / reach) ** 2, weights=weight))) or 1.0
        units = Units(params, shift, scale, 0.0 if label.min() >= 0 else -np.inf)
        learnt = (tamed - shift + base) / scale
    offsets = np.zeros((len(label), 1)) if offset is None else offset[:, None] / units.scale
    intercept = _intercept(objective, learnt, weight, offsets)
    return Target(units, label, weight, learnt, intercept + offsets, intercept)


def _intercept(objective: Objective, label: Floats, weight: Floats | None, offsets: Floats) -> Floats:
    """The best constant to add to the offsets."""

    def best_for(values: Floats, weights: Floats | None) -> Floats:
        bound = objective.bind(RowInfo(values[:, None], weights), len(values), ThreadPool(1), LOCAL)
        return objective.to_margin(bound.intercept())

    if not offsets.any():
        return best_for(label, weight)
    if objective.link is LOG:
        exposure = exp_of(offsets[:, 0] - offsets.max())
        return best_for(label / exposure, exposure * (1.0 if weight is None else weight)) - offsets.max()
    if objective.task == "regression":
        return best_for(label - offsets[:, 0], weight)
    bound = objective.bind(RowInfo(label[:, None], weight), len(label), ThreadPool(1), LOCAL)
    intercept, out = best_for(label, weight) - offsets.mean(), np.empty((1, 2 * len(label)), np.float32)
    for _ in range(_OFFSET_STEPS):
        bound.gradients(np.ascontiguousarray((intercept + offsets).T), out, 0)
        intercept -= np.clip(out[0, ::2].sum(dtype=np.float64) / out[0, 1::2].sum(dtype=np.float64), -1, 1)
    return intercept


def _without_wild(label: Floats) -> Floats:
    """Pulls in the few labels, if any, that lie far beyond all others and outweigh them all in squared error.

    So few rows cannot be learnt, and they would decide every other row's prediction.
    """
    centre = np.median(label)
    sizes = np.sort(np.abs(label - centre))
    for count in range(min(_MOST_WILD_LABELS, len(label) // 20), 0, -1):
        rest, wild = sizes[:-count], sizes[-count]
        gap = _WILD_GAP if np.count_nonzero(rest) >= 10 else _WILD_GAP_FROM_FEW
        if wild > gap * rest[-1] > 0 and ((rest / wild) ** 2).sum() < 1:
            tame = label[np.abs(label - centre) < wild]
            return label.clip(tame.min(), tame.max())
    return label
