"""From a DMatrix to its page of bin codes, made once and kept with the matrix."""

from threading import RLock
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins, make_bins
from hornbeam.binning.cuts import find_cuts
from hornbeam.binning.dense_page import dense_page
from hornbeam.binning.matrix_cache import Binned, MatrixCache
from hornbeam.binning.merged_cuts import cluster_cuts
from hornbeam.binning.page import Page
from hornbeam.binning.sparse_page import sparse_page
from hornbeam.data.align import align, learn_schema, same_layout
from hornbeam.data.columns import ColumnError
from hornbeam.data.features import Features
from hornbeam.data.info import RowInfo
from hornbeam.data.merged_schema import cluster_schema
from hornbeam.data.reader import DenseReader
from hornbeam.data.table import Table
from hornbeam.data.transpose import Transposed, columns_of, has_gaps
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import BatchedFeatures, BatchedTable
from hornbeam.external.binning import batched_cuts, batched_page, batched_scored_page, unshared
from hornbeam.model.schema import Schema
from hornbeam.parallel.communicator import LOCAL, Communicator
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads
from hornbeam.params import PARAMETERS

# Sparse data gets a dense page, which is faster, if its codes take under this much: it is then no larger.
BYTES_PER_ENTRY = 6


class Binnable(Protocol):
    """What binning needs of a `DMatrix`."""

    features: Features
    cache: MatrixCache
    comm: Communicator
    nthread: int | None
    max_bin: int | None

    @property
    def info(self) -> RowInfo: ...

    @property
    def ref(self) -> "Binnable | None": ...

    @property
    def cache_lock(self) -> RLock: ...


def schema_of(matrix: Binnable) -> Schema:
    """The schema of a new model trained on the matrix."""
    with matrix.cache_lock:
        if matrix.cache.schema is None:
            features, weight = matrix.features, matrix.info.row_weight()
            if matrix.comm.size > 1:
                matrix.cache.schema = cluster_schema(features, weight, None, matrix.comm)
            elif isinstance(features, BatchedFeatures):
                matrix.cache.schema = features.schema(weight)
            else:
                matrix.cache.schema = learn_schema(features, weight)
        return matrix.cache.schema


def max_bin_of(matrix: Binnable, given: int | None = None) -> int:
    own = matrix.max_bin
    if own and given and own != given:
        raise XGBoostError(
            f"Inconsistent `max_bin`: {own} in the QuantileDMatrix and {given} in the parameters."
        )
    return given or own or PARAMETERS["max_bin"].default


def training_page(
    matrix: Binnable, schema: Schema, max_bin: int, pool: ThreadPool, n_outputs: int = 1
) -> Page:
    """A new page is laid out for trees of `n_outputs` values a leaf, though any tree can use it."""
    with matrix.cache_lock:
        known = matrix.cache.binned
        if known is None or known.max_bin != max_bin or not same_layout(known.schema, schema):
            page = _new_training_page(matrix, schema, max_bin, pool, n_outputs)
            known = matrix.cache.binned = Binned(schema, max_bin, page)
    return unshared(known.page)


def _new_training_page(
    matrix: Binnable, schema: Schema, max_bin: int, pool: ThreadPool, n_outputs: int
) -> Page:
    source: DenseReader | Transposed | BatchedTable
    comm = matrix.comm
    if isinstance(matrix.features, BatchedFeatures):
        source = BatchedTable(matrix.features, schema)
        bins, has_missing = batched_cuts(source, matrix.info.row_weight(), max_bin, pool, matrix.cache)
    else:
        table, weight = align(matrix.features, schema, validate=False), matrix.info.row_weight()
        source = columns_of(table, schema)
        if comm.size > 1:
            bins, has_missing = cluster_cuts(table, schema, weight, max_bin, pool.size, comm)
        else:
            bins, has_missing = find_cuts(source, schema, weight, max_bin, pool.size)
    if matrix.ref is not None and max_bin == max_bin_of(matrix.ref, matrix.max_bin):
        bins = _with_edges_of(matrix.ref, schema, max_bin, pool)
    return _page(source, bins, bins.counts + has_missing, pool, trained=True, comm=comm, n_outputs=n_outputs)


def scored_page(table: Table | BatchedTable, schema: Schema, bins: Bins, pool: ThreadPool) -> Page:
    """A page of other rows, which can go down the trees that are grown on `bins`."""
    if isinstance(table, BatchedTable):
        return batched_scored_page(table, bins, pool)
    return _page(columns_of(table, schema), bins, bins.counts + 1, pool, trained=False)


def _page(
    source: DenseReader | Transposed | BatchedTable,
    bins: Bins,
    n_codes: NDArray[Any],
    pool: ThreadPool,
    trained: bool,
    comm: Communicator = LOCAL,
    n_outputs: int = 1,
) -> Page:
    if isinstance(source, BatchedTable):
        return batched_page(source, bins, n_codes, pool, trained)
    all_rows = sum(comm.allgather(source.n_rows if isinstance(source, DenseReader) else source.reader.n_rows))
    if isinstance(source, Transposed):
        row_bytes = int(np.sum(1 + (bins.counts > 2**8) + 2 * (bins.counts > 2**16)))
        if BYTES_PER_ENTRY * sum(comm.allgather(len(source.rows))) <= all_rows * row_bytes:
            return sparse_page(source, bins, pool, trained, comm)
        if trained:  # other rows need a column for any feature that a tree may split, gaps or none
            n_codes = bins.counts + np.any(comm.allgather(has_gaps(source)), axis=0)
    return dense_page(source, bins, np.where(n_codes > 1, n_codes, 0), pool, trained, all_rows, n_outputs)


def _with_edges_of(reference: Binnable, schema: Schema, max_bin: int, pool: ThreadPool) -> Bins:
    theirs = schema_of(reference)
    if (theirs.n_features, theirs.categories.keys()) != (schema.n_features, schema.categories.keys()):
        raise XGBoostError("`ref` must have the same columns as the data, categorical in the same places.")
    ours, others = schema.time_kinds, theirs.time_kinds
    if ours is not None and others is not None:
        for index in sorted({index for index, _ in ours.items() ^ others.items()}):
            if not (schema.is_untyped(index) or theirs.is_untyped(index)):
                error = ColumnError("holds dates or durations in only one of the data and its `ref`.")
                raise error.naming(index, schema.names)
    bins = training_page(reference, theirs, max_bin, pool).bins
    return make_bins(bins.edges, np.diff(bins.edge_starts), schema)


def _own_page(matrix: Binnable) -> Page:
    with ThreadPool(resolve_threads(matrix.nthread)) as pool:
        return training_page(matrix, schema_of(matrix), max_bin_of(matrix), pool)


def bin_ahead(matrix: Binnable) -> None:
    """Bins a matrix that will presumably be trained on."""
    weight = matrix.info.weight
    if matrix.ref is None and matrix.features.n_rows and (weight is None or weight.any()):
        _own_page(matrix)


def quantile_cut(matrix: Binnable) -> tuple[NDArray[np.uint64], NDArray[np.float32]]:
    """A numeric feature's edges between -inf and +inf, or a categorical one's codes, with their offsets."""
    bins = matrix.cache.binned.page.bins if matrix.cache.binned else _own_page(matrix).bins
    cuts = [
        np.arange(count) if categorical else np.concatenate([[-np.inf], edges, [np.inf]])
        for edges, count, categorical in zip(
            np.split(bins.edges, bins.edge_starts[1:-1]), bins.counts, bins.categorical, strict=True
        )
    ]
    return np.cumsum([0, *map(len, cuts)]).astype(np.uint64), np.concatenate(cuts).astype(np.float32)
