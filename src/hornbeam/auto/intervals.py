"""Conformal intervals: the held-out errors' quantiles, in units of a model of the errors' size."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from hornbeam.auto.folds import Folds
from hornbeam.auto.members import SPREAD, CVTask, TreeMember, intercept_of, merged
from hornbeam.auto.target import Floats, Target
from hornbeam.core import Booster
from hornbeam.data.features import Features
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.numerics.exp_log import exp_of

_FLOOR = 0.05  # of the mean error, added to each: the gamma loss needs labels above 0
_MOST_SCORES = 4001  # more are thinned to this many, half of them in the two tails


@dataclass(frozen=True)
class Intervals:
    spread: Booster  # the logarithm of the errors' size, up to a constant
    scores: Floats  # ascending: held-out errors, each divided by its row's spread
    chances: Floats  # that a new row's score is below each

    def bounds(self, design: Features, margins: Floats, coverage: float, sparse: bool) -> Floats:
        """(rows, 2), around (rows, 1) margins."""
        logs = self.spread.inplace_predict(_with_margins(design, margins, sparse), strict_shape=True)
        tail = (1 - coverage) / 2
        return margins + exp_of(logs) * np.interp([tail, 1 - tail], self.chances, self.scores)

    def check(self, coverage: float) -> None:
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise XGBoostError(f"`coverage` must be a number between 0 and 1, such as 0.9; got {coverage!r}.")
        most = 1 - 2 * max(self.chances[0], 1 - self.chances[-1])
        if coverage > most + 1e-9:
            raise XGBoostError(
                f"The training rows are too few to promise a `coverage` of {coverage}. Ask for at most "
                f"{np.floor(max(most, 0) * 1e4) / 1e4:g}, or train on more rows."
            )


def fit_intervals(task: CVTask, held_out: Floats, folds: Folds, deadline: float) -> Intervals:
    """`held_out` has the margins of the course's held rows, and `folds` divides those rows.

    The spread is cross-fitted too, so that no score is divided by a spread that has seen it.
    """
    held = task.folds.held
    target, design = task.target.take(held), task.design(task.folds, None).take(held)
    design = _with_margins(design, held_out, isinstance(design.values, SparseTable))
    errors = target.learnt - held_out[:, 0]
    sizes = np.abs(errors) / (np.abs(errors).mean() or 1.0) + _FLOOR
    sizing = Target(sizes, target.weight, objective="reg:gamma")
    task = replace(task, design=lambda *_: design, target=sizing, folds=folds, metric=None)
    start = task.start({})
    member = TreeMember(task, start, SPREAD, deadline)
    scores = errors[folds.held] / exp_of(member.held_out[:, 0] - intercept_of(start))
    weight = np.ones(len(scores)) if target.weight is None else target.weight[folds.held]
    return Intervals(merged(member.finish(False, deadline)), *_distribution(scores, weight))


def _distribution(scores: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """With equal weights, a new score falls below the k-th of n with chance k / (n + 1)."""
    order = np.argsort(scores, kind="stable")
    weight = weight[order] / weight.mean()
    chances = (np.cumsum(weight) - weight / 2 + 0.5) / (len(scores) + 1)
    ends = np.arange(min(_MOST_SCORES // 4, len(scores)))
    middle = np.linspace(0, len(scores) - 1, _MOST_SCORES // 2).astype(np.intp)
    kept = np.unique(np.concatenate([ends, middle, len(scores) - 1 - ends]))
    return scores[order][kept], chances[kept]


def _with_margins(design: Features, margins: Floats, sparse: bool) -> Features:
    """Errors often grow with the prediction, so a dense design gets it as one more column."""
    if sparse:
        return design
    columns = [*map(design.column, range(design.n_features)), margins[:, 0]]
    return Features(columns, design.n_rows, len(columns), types=design.types and (*design.types, "q"))
