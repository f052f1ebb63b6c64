"""Conformal intervals: the held-out errors' quantiles, in units of a model of the errors' size."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from hornbeam.auto.parts import ForestPart
from hornbeam.auto.target import Units
from hornbeam.data.features import Features
from hornbeam.data.info import Floats
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.numerics.exp_log import exp_of

_HEAVIEST = 5.0  # times the mean weight
_MOST_SCORES = 4001  # more are thinned to this many, half of them in the two tails


@dataclass(frozen=True)
class Intervals:
    spread: ForestPart  # the logarithm of the errors' size, up to a constant
    scores: Floats  # ascending: held-out errors, each divided by its row's spread
    chances: Floats  # that a new row's score is below each

    def bounds(self, design: Features, learnt: Floats, units: Units, coverage: float, threads: int) -> Floats:
        """The (rows, 2) bounds around the predictions of these margins."""
        reads_margins = self.spread.booster.num_features() > design.n_features
        logs = self.spread.margins(with_margins(design, learnt) if reads_margins else design, threads)
        tail = (1 - coverage) / 2
        reach = exp_of(logs) * np.interp([tail, 1 - tail], self.chances, self.scores) * units.scale
        return np.maximum(units.predictions(learnt) + reach, units.least)

    def check(self, coverage: float) -> None:
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise XGBoostError(f"`coverage` must be a number between 0 and 1, such as 0.9; got {coverage!r}.")
        most = 1 - 2 * max(self.chances[0], 1 - self.chances[-1])
        if coverage > most + 1e-9:
            raise XGBoostError(
                f"The training rows are too few, or too unevenly weighted, for a `coverage` of {coverage}. "
                "Ask for at most "
                f"{np.floor(max(most, 0) * 1e4) / 1e4:g}, or train on more rows."
            )


def distribution(scores: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The sorted scores and their chances. With equal weights, that of the k-th of n is k / (n + 1).

    Uneven weights are worth fewer rows, so n is their effective number. None may outweigh many others.
    """
    order = np.argsort(scores, kind="stable")
    weight = np.minimum(weight[order] / weight.mean(), _HEAVIEST)
    weight *= weight.sum() / (weight**2).sum()
    chances = (np.cumsum(weight) - weight / 2 + 0.5) / (weight.sum() + 1)
    ends = np.arange(min(_MOST_SCORES // 4, len(scores)))
    middle = np.linspace(0, len(scores) - 1, _MOST_SCORES // 2).astype(np.intp)
    kept = np.unique(np.concatenate([ends, middle, len(scores) - 1 - ends]))
    return scores[order][kept], chances[kept]


def with_margins(design: Features, margins: Floats) -> Features:
    """Errors often grow with the prediction, so a dense design gets it as one more column."""
    if isinstance(design.values, SparseTable):
        return design
    columns = [*map(design.column, range(design.n_features)), margins[:, 0].copy()]
    return Features(columns, design.n_rows, len(columns))
