"""From a DMatrix to its page of bin codes, made once and kept with the matrix."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import EVERY_VALUE, Bins, make_bins
from hornbeam.binning.cuts import Cuts, find_cuts
from hornbeam.binning.dense_page import dense_page
from hornbeam.binning.disk_pages import batched_page, unshared
from hornbeam.binning.merged_cuts import Runs, merged_cuts, sorted_runs
from hornbeam.binning.page import Page
from hornbeam.binning.sparse_page import sparse_page
from hornbeam.data.align import Tables, same_layout
from hornbeam.data.columns import ColumnError
from hornbeam.data.reader import DenseReader, Transposed, columns_of, has_gaps
from hornbeam.data.summary import learn_schema
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import source_of
from hornbeam.matrix.recent_pages import recent_or_new_page
from hornbeam.model.schema import Schema
from hornbeam.parallel.communicator import LOCAL, Communicator
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads
from hornbeam.params import PARAMETERS


class Binned(NamedTuple):
    schema: Schema
    max_bin: int
    page: Page


@dataclass
class MatrixCache:
    schema: Schema | None = None  # of a new model trained on the matrix
    binned: Binned | None = None
    runs: Runs | None = None  # sorted under `schema` by an iterator's first pass, and used once


if TYPE_CHECKING:
    from hornbeam.matrix.dmatrix import DMatrix

# Sparse data gets a dense page, which is faster and no larger, if its codes take under this many bytes per entry.
BYTES_PER_ENTRY = 6


def schema_of(matrix: "DMatrix") -> Schema:
    """The schema of a new model trained on the matrix."""
    with matrix.cache_lock:
        if matrix.cache.schema is None:
            matrix.cache.schema = learn_schema(matrix.features, matrix.info.row_weight(), comm=matrix.comm)
        return matrix.cache.schema


def max_bin_of(matrix: "DMatrix", given: int | None = None) -> int:
    own = matrix.max_bin
    if own and given and own != given:
        raise XGBoostError(
            f"Inconsistent `max_bin`: {own} in the QuantileDMatrix and {given} in the parameters."
        )
    return given or own or PARAMETERS["max_bin"].default


def training_page(
    matrix: "DMatrix", schema: Schema, max_bin: int, pool: ThreadPool, n_outputs: int = 1
) -> Page:
    """The matrix's page, binned on first use. A new one is laid out for `n_outputs` per leaf, but suits any tree."""
    with matrix.cache_lock:
        known = matrix.cache.binned
        if known is None or known.max_bin != max_bin or not same_layout(known.schema, schema):
            tables = Tables(matrix.features, schema, validate=False)
            make = partial(_new_training_page, matrix, tables, max_bin, pool, n_outputs)
            if matrix.features.in_memory and matrix.comm.size == 1 and matrix.ref is None:
                settings = max_bin, n_outputs, pool.size
                page = recent_or_new_page(tables.whole(), schema, matrix.info.row_weight(), settings, make)
            else:
                page = make()
            known = matrix.cache.binned = Binned(schema, max_bin, page)
    return unshared(known.page)


def _new_training_page(
    matrix: "DMatrix", tables: Tables, max_bin: int, pool: ThreadPool, n_outputs: int
) -> Page:
    schema, weight, comm = tables.schema, matrix.info.row_weight(), matrix.comm
    columns = columns_of(tables.whole(), schema) if matrix.features.in_memory else None
    if columns is not None and comm.size == 1:  # a single run needs no merging
        bins, has_missing = find_cuts(columns, schema, weight, max_bin, pool.size)
    else:
        bins, has_missing = _cuts_from_runs(matrix, tables, max_bin, pool)
    if matrix.ref is not None and max_bin == max_bin_of(matrix.ref, matrix.max_bin):
        bins = _with_edges_of(matrix.ref, schema, max_bin, pool)
    if columns is None:
        return batched_page(tables, bins, bins.counts + has_missing, pool, trained=True)
    return _page(columns, bins, bins.counts + has_missing, pool, trained=True, comm=comm, n_outputs=n_outputs)


def _cuts_from_runs(matrix: "DMatrix", tables: Tables, max_bin: int, pool: ThreadPool) -> Cuts:
    """The cuts of all the batches and workers. An iterator's first pass may have sorted the runs already."""
    if max_bin == EVERY_VALUE:
        raise XGBoostError(
            "`tree_method`=exact needs all the rows in one machine's memory, in a DMatrix. Use hist or approx."
        )
    runs, matrix.cache.runs = matrix.cache.runs, None
    if runs is None or matrix.cache.schema is None or not same_layout(matrix.cache.schema, tables.schema):
        runs = sorted_runs(tables, matrix.info.row_weight(), pool.size, matrix.comm)
    with closing(runs):
        return merged_cuts(runs, tables.schema, max_bin, matrix.comm)


def scored_page(tables: Tables, bins: Bins, pool: ThreadPool) -> Page:
    """Bins other data, such as an eval set, so that its rows can go down the trees that are grown on `bins`."""
    features, schema = tables.features, tables.schema
    if features.in_memory:
        return _page(columns_of(tables.whole(), schema), bins, bins.counts + 1, pool, trained=False)
    # The last page is kept, as making it takes a pass through the data.
    source, key = source_of(features), (bins, tables.unseen, features.names, features.types)
    with source.lock:
        if source.scored is None or source.scored[0] != key or not same_layout(source.scored[1], schema):
            source.scored = None
            source.scored = key, schema, batched_page(tables, bins, bins.counts + 1, pool, trained=False)
        return unshared(source.scored[2])


def _page(
    source: DenseReader | Transposed,
    bins: Bins,
    n_codes: NDArray[Any],
    pool: ThreadPool,
    trained: bool,
    comm: Communicator = LOCAL,
    n_outputs: int = 1,
) -> Page:
    all_rows = sum(comm.allgather(source.n_rows if isinstance(source, DenseReader) else source.reader.n_rows))
    if isinstance(source, Transposed):
        row_bytes = int(np.sum(1 + (bins.counts > 2**8) + 2 * (bins.counts > 2**16)))
        if BYTES_PER_ENTRY * sum(comm.allgather(len(source.rows))) <= all_rows * row_bytes:
            return sparse_page(source, bins, pool, trained, comm)
        if trained:  # other rows need a column for any feature that a tree may split, gaps or none
            n_codes = bins.counts + np.any(comm.allgather(has_gaps(source)), axis=0)
    n_codes = np.where(n_codes > 1, n_codes, 0)
    n_threads = pool.size if comm.size == 1 else 1  # workers must agree on the groups
    return dense_page(source, bins, n_codes, pool, trained, all_rows, n_outputs, n_threads)


def _with_edges_of(reference: "DMatrix", schema: Schema, max_bin: int, pool: ThreadPool) -> Bins:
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


def _own_page(matrix: "DMatrix") -> Page:
    with ThreadPool(resolve_threads(matrix.nthread)) as pool:
        return training_page(matrix, schema_of(matrix), max_bin_of(matrix), pool)


def bin_ahead(matrix: "DMatrix") -> None:
    """Bins a matrix before training asks for it, unless it is an eval set or has nothing to train on."""
    weight = matrix.info.weight
    if matrix.ref is None and matrix.features.n_rows and (weight is None or weight.any()):
        _own_page(matrix)


def quantile_cut(matrix: "DMatrix") -> tuple[NDArray[np.uint64], NDArray[np.float32]]:
    """Each feature's offset into the cuts, and the cuts: its edges between -inf and +inf, or its category codes."""
    bins = matrix.cache.binned.page.bins if matrix.cache.binned else _own_page(matrix).bins
    cuts = [
        np.arange(count) if categorical else np.concatenate([[-np.inf], edges, [np.inf]])
        for edges, count, categorical in zip(
            np.split(bins.edges, bins.edge_starts[1:-1]), bins.counts, bins.categorical, strict=True
        )
    ]
    return np.cumsum([0, *map(len, cuts)]).astype(np.uint64), np.concatenate(cuts).astype(np.float32)
