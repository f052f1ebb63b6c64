"""A fitted blend: its margins, intervals and SHAP values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.auto.encoding import Encoder
from hornbeam.auto.intervals import Intervals
from hornbeam.auto.target import Floats
from hornbeam.auto.terms import SparseTerms, Terms
from hornbeam.core import Booster, DMatrix
from hornbeam.data.features import Features, read_features
from hornbeam.data.table import SparseTable

_BATCH_CELLS = 2**23  # of the design, which may be far wider than the input


@dataclass(frozen=True)
class Blend:
    """A margin is the sum of `intercept`, `forest` and `linear`. A regressor's is of the standardised label."""

    encoder: Encoder
    intercept: Floats  # (outputs,)
    forest: Booster | None
    linear: tuple[Terms, Booster] | None
    intervals: Intervals | None
    shift: float
    scale: float
    importances: Floats  # by input column
    members: list[dict[str, Any]]  # each one's name, weight and rounds
    scores: dict[str, float]  # on the held-out rows
    n_held: int

    def boosters(self) -> list[Booster]:
        parts = self.forest, self.linear and self.linear[1], self.intervals.spread if self.intervals else None
        return [booster for booster in parts if booster is not None]

    def margins(self, features: Features) -> Floats:
        """(rows, outputs), in the label's unit."""
        return self._in_batches(features, self._margins) * self.scale + self.shift

    def bounds(self, features: Features, coverage: float) -> Floats:
        intervals, sparse = self.intervals, self.encoder.sparse
        assert intervals is not None
        intervals.check(coverage)
        found = self._in_batches(
            features, lambda rows: intervals.bounds(rows, self._margins(rows), coverage, sparse)
        )
        return found * self.scale + self.shift

    def shap_values(self, features: Features) -> Floats:
        """(rows, outputs, input columns + 1), with the bias last."""
        values = self._in_batches(features, self._shap_values, len(self.intercept))
        values *= self.scale
        values[:, :, -1] += self.shift
        return values

    def _in_batches(self, features: Features, work: Callable[[Features], Floats], depth: int = 0) -> Floats:
        """`depth` is the number of values that `work` makes for each cell, sparse or not."""
        compact = self.encoder.sparse and isinstance(features.values, SparseTable) and not depth
        size = max(_BATCH_CELLS // (self.encoder.sources.shape[1] * max(depth, 1)), 1)
        if compact or features.n_rows <= size:
            return work(self.encoder.design(features))
        batches = (features.take(slice(start, start + size)) for start in range(0, features.n_rows, size))
        return np.concatenate([work(self.encoder.design(batch)) for batch in batches])

    def _margins(self, design: Features) -> Floats:
        margins = np.tile(self.intercept, (design.n_rows, 1))
        if self.forest is not None:
            margins += self.forest.inplace_predict(design, strict_shape=True)
        if self.linear:
            terms, booster = self.linear
            margins += booster.inplace_predict(terms.of(design), strict_shape=True)
        return margins

    def _shap_values(self, design: Features) -> Floats:
        values = np.zeros((design.n_rows, len(self.intercept), self.encoder.schema.n_features + 1))
        values[:, :, -1] = self.intercept
        if self.forest is not None:
            found = _contributions(self.forest, design)
            values[:, :, :-1] += self.encoder.by_column(found[:, :, :-1])
            values[:, :, -1] += found[:, :, -1]
        if self.linear:
            terms, booster = self.linear
            found = _contributions(booster, terms.of(design))
            if isinstance(terms, SparseTerms):
                typical = _contributions(booster, read_features(terms.means[None]))[:, :, :-1]
                found[:, :, :-1] -= typical
                found[:, :, -1] += typical.sum(axis=2)
            values[:, :, :-1] += self.encoder.by_column(found[:, :, :-1], terms.sources)
            values[:, :, -1] += found[:, :, -1]
        return values


def _contributions(booster: Booster, inputs: Features) -> Any:
    return booster.predict(DMatrix.borrowing(inputs), pred_contribs=True, strict_shape=True)
