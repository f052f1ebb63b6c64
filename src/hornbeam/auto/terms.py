"""The inputs of the members that are not trees: bounded functions of the design, so that no row is extrapolated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.auto.derived import Integers
from hornbeam.data.containers.arrays import to_scipy
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import Floats
from hornbeam.data.table import SparseTable
from hornbeam.jit.arrays import F64, I64, F32x2, F64x2
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import MAX_FEATURE_VALUE
from hornbeam.training.splits import RowIndices

_MOST_INDICATORS, _LEAST_INDICATED_ROWS = 64, 3  # for one categorical column
_TAIL = 0.002  # the share of a column's values that is clipped at each end
_SAMPLED_ROWS = 20_000  # that the curves are laid out by
_BLOCK_ROWS = 4096
Curve = tuple[Floats, Floats, float]  # the points' two coordinates, and the value where the column is missing


class _Evaluation(Struct):
    columns: F64x2
    places: I64  # by curve: its row of `columns`
    starts: I64
    xs: F64
    ys: F64
    missing: F64
    out: F32x2  # (row, curve)


@kernel
def _evaluate(job: _Evaluation) -> None:
    for curve in range(len(job.places)):
        values, first, last = job.columns[job.places[curve]], job.starts[curve], job.starts[curve + 1] - 1
        for row in range(len(values)):
            x, at = values[row], first
            for point in range(first + 1, last):
                at += x >= job.xs[point]
            y = (job.ys[at + 1] - job.ys[at]) / (job.xs[at + 1] - job.xs[at]) * (x - job.xs[at]) + job.ys[at]
            y = job.ys[first] if x <= job.xs[first] else job.ys[last] if x >= job.xs[last] else y
            job.out[row][curve] = y if x == x else job.missing[curve]


@dataclass(frozen=True)
class Curves:
    """Functions of one design column each, which are straight between their points and flat beyond them."""

    sources: Integers  # by curve: its design column
    starts: Integers  # each curve's first point, and then the number of points
    xs: Floats
    ys: Floats
    missing: Floats

    @classmethod
    def joined(cls, found: list[tuple[int, Curve]]) -> Curves:
        xs, ys = (np.concatenate([[], *(curve[part] for _, curve in found)]) for part in (0, 1))  # type: ignore[arg-type]
        starts = np.cumsum([0, *(len(curve[0]) for _, curve in found)])
        sources, missing = (
            np.array([column for column, _ in found], np.int64),
            [curve[2] for _, curve in found],
        )
        return cls(sources, starts, xs, ys, np.array(missing, np.float64))

    def matrix(self, design: Features, columns: RowIndices | None = None) -> NDArray[np.float32]:
        """The (row, curve) values. `design` is whole, or has just the design's `columns`."""
        used, places = np.unique(self.sources, return_inverse=True)
        values: list[Any] = list(
            map(design.column, (used if columns is None else columns.searchsorted(used)).tolist())
        )
        out = np.empty((design.n_rows, len(places)), np.float32)
        job = _Evaluation(places=places, starts=self.starts, xs=self.xs, ys=self.ys, missing=self.missing)
        for start in range(0, design.n_rows if len(places) else 0, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            job.columns, job.out = np.array([each[rows] for each in values], np.float64), out[rows]
            _evaluate(job)
        return out

    def of(self, design: Features) -> Features:
        return read_features(self.matrix(design))


@dataclass(frozen=True)
class SparseTerms:
    """A term for each column, which is 0 at 0 and 1 at the column's typical size, and never reaches 2."""

    typical: Floats
    means: Floats  # centring would fill the matrix, so SHAP values allow for these instead

    @property
    def sources(self) -> Integers:
        return np.arange(len(self.typical))

    def of(self, design: Features) -> Features:
        matrix = _stored(design)
        matrix.data = _squashed(matrix, self.typical)
        return read_features(matrix.astype(np.float32))

    @classmethod
    def learn(cls, design: Features) -> SparseTerms:
        matrix = _stored(design)
        sums = np.bincount(matrix.indices, np.abs(matrix.data), design.n_features)
        typical = np.where(sums > 0, sums / np.maximum(matrix.getnnz(axis=0), 1), 1.0)
        return cls(
            typical,
            np.bincount(matrix.indices, _squashed(matrix, typical), design.n_features) / design.n_rows,
        )


def learn_curves(
    design: Features, schema: Schema, columns: RowIndices, n_steps: NDArray[Any], step_size: float
) -> Curves:
    """Centred curves of the design's `columns`: an indicator for each common category and, for a number, its value.

    A number also gets up to `n_steps` ramps of height `step_size`, each over an equal share of its values.
    """
    found, stride = [], design.n_rows // _SAMPLED_ROWS + 1
    for place, column in enumerate(columns.tolist()):
        values = np.asarray(design.column(place), np.float64)[::stride].clip(
            -MAX_FEATURE_VALUE, MAX_FEATURE_VALUE
        )
        present = np.sort(values[~np.isnan(values)])
        curves = (
            _indicators(present, len(values))
            if place in schema.categories
            else _ramps(present, n_steps[place], step_size)
        )
        if _LEAST_INDICATED_ROWS <= len(present) <= len(values) - _LEAST_INDICATED_ROWS:
            share = len(present) / len(values)
            curves.append((np.array([0.0, 1.0]), np.full(2, share - 1), share))
        found += [(column, curve) for curve in curves]
    return Curves.joined(found)


def _indicators(codes: Floats, n_rows: int) -> list[Curve]:
    values, counts = np.unique(codes, return_counts=True)
    common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_INDICATORS])
    shares = {
        values[at]: counts[at] / n_rows for at in common if _LEAST_INDICATED_ROWS <= counts[at] < n_rows
    }
    return [
        (code + np.array([-1.0, 0, 1]), np.array([0.0, 1, 0]) - share, -share)
        for code, share in shares.items()
    ]


def _ramps(values: Floats, n_steps: int, step_size: float) -> list[Curve]:
    """For sorted values."""
    if not len(values) or values[0] == values[-1]:
        return []
    knots = np.unique(
        values[
            np.rint(np.linspace(_TAIL, 1 - _TAIL, max(n_steps, 1) + 1) * (len(values) - 1)).astype(np.intp)
        ]
    )
    knots = knots if len(knots) > 1 else values[[0, -1]]
    spans = [knots[[0, -1]], *(knots[at : at + 2] for at in range(len(knots) - 1) if len(knots) > 2)]
    curves = []
    for number, span in enumerate(spans):
        heights = ((values - span[0]) / (span[1] - span[0])).clip(0, 1)
        # A column of two values counts as an indicator does, however rare one of them is.
        size = step_size if number else 1 / max(heights.std(), 0.1 if (heights % 1).any() else 0.5)
        curves.append((span, (np.array([0.0, 1.0]) - heights.mean()) * size, 0.0))
    return curves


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
