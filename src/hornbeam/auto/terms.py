"""The linear model's inputs: bounded functions of the design's columns, so that no row can be extrapolated."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from hornbeam.auto.target import Floats, RowIndices
from hornbeam.data.containers.arrays import to_scipy
from hornbeam.data.features import Features, read_features
from hornbeam.data.table import SparseTable
from hornbeam.model.tree import MAX_FEATURE_VALUE

_KNOTS = np.linspace(0.005, 0.995, 17)  # as quantiles


class Curve(NamedTuple):
    """Straight between its points, flat beyond them, and 0 for a missing value."""

    column: int
    xs: Floats
    ys: Floats


@dataclass(frozen=True)
class DenseTerms:
    """A centred indicator for each category; for each number, its clipped value and its rank, both standardised."""

    curves: list[Curve]

    @cached_property
    def sources(self) -> RowIndices:
        return np.array([curve.column for curve in self.curves], np.intp)

    def of(self, design: Features) -> Features:
        terms = np.empty((len(self.curves), design.n_rows), np.float32)
        for term, (column, xs, ys) in zip(terms, self.curves, strict=True):
            term[:] = np.interp(np.asarray(design.column(column)), xs, ys)
        terms[np.isnan(terms)] = 0
        return read_features(terms.T)


@dataclass(frozen=True)
class SparseTerms:
    """A term for each column, which is 0 at 0 and 1 at the column's typical size, and never reaches 2."""

    typical: Floats
    means: Floats  # centring would fill the matrix, so SHAP values allow for these instead

    @property
    def sources(self) -> RowIndices:
        return np.arange(len(self.typical))

    def of(self, design: Features) -> Features:
        matrix = _stored(design)
        matrix.data = _squashed(matrix, self.typical)
        return read_features(matrix.astype(np.float32))


Terms = DenseTerms | SparseTerms


def learn_terms(design: Features) -> Terms:
    if not isinstance(design.values, SparseTable):
        return DenseTerms([curve for column in range(design.n_features) for curve in _curves(design, column)])
    matrix = _stored(design)
    sums = np.bincount(matrix.indices, np.abs(matrix.data), design.n_features)
    typical = np.where(sums > 0, sums / np.maximum(matrix.getnnz(axis=0), 1), 1.0)
    totals = np.bincount(matrix.indices, _squashed(matrix, typical), design.n_features)
    return SparseTerms(typical, totals / design.n_rows)


def _curves(design: Features, column: int) -> Iterator[Curve]:
    values = np.asarray(design.column(column), np.float64)
    values = np.sort(values[~np.isnan(values)].clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE))
    if design.types and design.types[column] == "c":
        for category, count in zip(*np.unique(values, return_counts=True), strict=True):
            yield Curve(
                column, category + np.array([-1.0, 0, 1]), np.array([0.0, 1, 0]) - count / len(values)
            )
    elif len(values) and values[0] < values[-1]:
        xs = np.unique(values[np.rint(_KNOTS * (len(values) - 1)).astype(np.intp)])
        xs = xs if len(xs) > 1 else values[[0, -1]]
        ranks = np.searchsorted(values, xs) + np.searchsorted(values, xs, "right")
        for knots, ys in [(xs[[0, -1]], np.array([0.0, 1])), (xs, ranks)][: 1 + (len(xs) > 2)]:
            spread = np.interp(values, knots, ys)
            if np.isfinite(spread).all():
                yield Curve(column, knots, (ys - spread.mean()) / (2 * spread.std()))


def _squashed(matrix: sp.csr_matrix, typical: Floats) -> Floats:
    return 2 * matrix.data / (np.abs(matrix.data) + typical[matrix.indices])


def _stored(design: Features) -> sp.csr_matrix:
    """A float64 copy with finite values, in which missing ones are 0."""
    values = design.values
    if isinstance(values, SparseTable):
        matrix = to_scipy(values, design.n_features).astype(np.float64)
    else:
        matrix = sp.csr_matrix(np.array(values).T if isinstance(values, list) else values, dtype=np.float64)
    matrix.data = np.nan_to_num(matrix.data).clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE)
    matrix.eliminate_zeros()
    return matrix
