"""A linear model's SHAP values are its terms, measured from a row of zeros."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import DenseReader, SparseReader, column_traits, read_column, stored_value
from hornbeam.data.table import DenseTable, Table
from hornbeam.jit.arrays import F32x2
from hornbeam.jit.intrinsics import local_f64
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.model import Linear
from hornbeam.model.schema import Schema
from hornbeam.predict.linear import TILE_ROWS, refuse_categories, regressor

VALUES_PER_STRETCH = 1 << 18


class _DenseRows(Struct):
    reader: DenseReader
    values: F32x2  # (row, feature)


class _SparseRows(Struct):
    reader: SparseReader
    values: F32x2


def write_terms(learner: Linear, schema: Schema, table: Table, out: NDArray[Any]) -> None:
    """Fills all but the last column of `out` (rows, outputs, features + 1)."""
    refuse_categories(schema)
    job: _DenseRows | _SparseRows
    if isinstance(table, DenseTable):
        job, read = _DenseRows(reader=DenseReader(traits=column_traits(schema)).point_at(table)), _read_dense
    else:
        job = _SparseRows(reader=SparseReader(traits=column_traits(schema)).point_at(table))
        read = _read_sparse
    n_rows = VALUES_PER_STRETCH // (schema.n_features + 1) + 1
    for first in range(0, table.n_rows, n_rows):
        terms = out[first : first + n_rows, :, :-1]
        job.values = np.zeros((len(terms), schema.n_features), np.float32)
        read(job, first)
        np.multiply(job.values[:, None], learner.coefficients.T, out=terms, dtype=out.dtype)


@kernel
def _read_dense(job: _DenseRows, first: int) -> None:
    for start in range(0, len(job.values), TILE_ROWS):
        column = local_f64(TILE_ROWS)[: len(job.values) - start]
        for feature in range(len(job.reader.traits)):
            read_column(job.reader, feature, first + start, column)
            for i in range(len(column)):
                job.values[start + i][feature] = regressor(column[i])


@kernel
def _read_sparse(job: _SparseRows, first: int) -> None:
    reader = job.reader
    for i in range(len(job.values)):
        for entry in range(reader.row_starts[first + i], reader.row_starts[first + i + 1]):
            job.values[i][reader.columns[entry]] = regressor(stored_value(reader, entry))
