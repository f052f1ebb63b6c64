"""A table's values on a GPU, column by column, as `reader.clean` gives them."""

from collections.abc import Iterator

import numpy as np

from hornbeam.cuda.arrays import OnDevice, copy_in, empty
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import across_grid
from hornbeam.cuda.kernel import cuda_kernel
from hornbeam.data.reader import (
    STRIDED,
    DenseReader,
    SparseReader,
    absent_value,
    column_traits,
    read_column,
    stored_value,
)
from hornbeam.data.table import READABLE, DenseTable, Table
from hornbeam.jit.arrays import U8, F32x2, F64x2
from hornbeam.jit.intrinsics import local_f64
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.numerics.integers import round_up

CHUNK_VALUES = 1 << 26


class Chunk(Struct):
    """The values of some consecutive rows."""

    first_row: int
    n_rows: int
    singles: F32x2  # (feature, row). The values are in one of these two.
    doubles: F64x2


def chunks_of(gpu: Gpu, table: Table, schema: Schema, first_row: int = 0) -> Iterator[Chunk]:
    """Copies the table to the device, a chunk at a time. Its rows are numbered from `first_row`."""
    traits, step = column_traits(schema), max(1, CHUNK_VALUES // schema.n_features)
    for start in range(0, table.n_rows, step):
        part = table.between(start, min(start + step, table.n_rows))
        arrays = part.values if isinstance(part.values, list) else [part.values]
        chunk, shape = (
            Chunk(first_row=first_row + start, n_rows=part.n_rows),
            (schema.n_features, part.n_rows),
        )
        if all(np.can_cast(array.dtype, np.float32) for array in arrays):
            chunk.singles = empty(gpu, shape, np.float32)
        else:
            chunk.doubles = empty(gpu, shape, np.float64)
        if isinstance(part, DenseTable):
            reader = DenseReader(traits=traits, missing=part.missing, n_rows=part.n_rows)
            raw, reader.columns = _upload_dense(gpu, part)
            _read_dense.run_over(gpu, _DenseReading(chunk=chunk, reader=reader, raw=raw), part.n_rows)
        else:
            job = _SparseReading(chunk=chunk, reader=SparseReader(traits=traits).point_at(part))
            _read_sparse.run_over(gpu, job, part.n_rows)
        yield chunk


def _upload_dense(gpu: Gpu, table: DenseTable) -> tuple[OnDevice, np.ndarray]:
    """Copies the table as it lies. Returns that memory, and where each column is in it."""
    values = table.values
    if isinstance(values, np.ndarray) and abs(values.strides[1]) > abs(values.strides[0]):
        values = list(values.T)
    arrays = [np.ascontiguousarray(each) for each in (values if isinstance(values, list) else [values])]
    raw, columns, start = empty(gpu, sum(round_up(each.nbytes, 8) for each in arrays), np.uint8), [], 0
    for array in arrays:
        copy_in(raw, array.reshape(-1).view(np.uint8), start)
        width, kind = array.size // len(array), READABLE.index(array.dtype)
        columns += [(raw.address + start + k * array.itemsize, width, kind) for k in range(width)]
        start += round_up(array.nbytes, 8)
    return raw, np.array(columns, STRIDED)


@inline
def value_at(chunk: Chunk, feature: int, row: int) -> float:
    return chunk.singles[feature][row] if len(chunk.singles) else chunk.doubles[feature][row]


@inline
def _store(chunk: Chunk, feature: int, row: int, value: float) -> None:
    if len(chunk.singles):
        chunk.singles[feature][row] = value
    else:
        chunk.doubles[feature][row] = value


class _DenseReading(Struct):
    chunk: Chunk
    reader: DenseReader
    raw: U8  # the memory that the reader's columns lie in


class _SparseReading(Struct):
    chunk: Chunk
    reader: SparseReader


@cuda_kernel
def _read_dense(job: _DenseReading) -> None:
    value = local_f64(1)
    for row in across_grid(job.chunk.n_rows):
        for feature in range(len(job.reader.traits)):
            read_column(job.reader, feature, row, value)
            _store(job.chunk, feature, row, value[0])


@cuda_kernel
def _read_sparse(job: _SparseReading) -> None:
    reader = job.reader
    for row in across_grid(job.chunk.n_rows):
        for feature in range(len(reader.traits)):
            _store(job.chunk, feature, row, absent_value(reader, feature))
        for entry in range(reader.row_starts[row], reader.row_starts[row + 1]):
            _store(job.chunk, reader.columns[entry], row, stored_value(reader, entry))
