"""From batches to one page of bin codes, the same as the whole data would give."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import EVERY_VALUE, Bins
from hornbeam.binning.cuts import Cuts, integer_weights, weight_exponent
from hornbeam.binning.matrix_cache import MatrixCache
from hornbeam.binning.page import Page
from hornbeam.binning.runs import sorted_run
from hornbeam.data.align import same_layout
from hornbeam.data.transpose import MOST_ROWS
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import BatchedTable
from hornbeam.external.dense_page import batched_dense_page
from hornbeam.external.sparse_page import DiskSparsePage, SparseCodes
from hornbeam.external.stored_runs import StoredRuns
from hornbeam.external.write_behind import writing_behind
from hornbeam.parallel.thread_pool import ThreadPool


def batched_cuts(
    tables: BatchedTable,
    weights: NDArray[np.float64] | None,
    max_bin: int,
    pool: ThreadPool,
    cache: MatrixCache,
) -> Cuts:
    """`cache` is the matrix's, where the first pass may have left sorted runs."""
    if max_bin == EVERY_VALUE:
        raise XGBoostError(
            "`tree_method`=exact needs the data whole in a DMatrix. For batches, use hist or approx."
        )
    runs, cache.runs = cache.runs, None
    if runs is None or cache.schema is None or not same_layout(cache.schema, tables.schema):
        runs = StoredRuns(tables.features.batches.directory)
        exponent = None if weights is None else weight_exponent(len(weights), weights.max())
        with runs.file.closing_on_error(), writing_behind() as later:
            for rows, table in tables:
                own = None if weights is None else integer_weights(weights[rows], exponent)
                later(runs.add, sorted_run(table, tables.schema, own, pool.size))
                del table
        runs.file.seal()
    return runs.cuts(tables.schema, max_bin)


def batched_page(
    tables: BatchedTable, bins: Bins, n_codes: NDArray[np.int32], pool: ThreadPool, trained: bool
) -> Page:
    if tables.features.n_rows > MOST_ROWS:
        raise XGBoostError(
            f"The data has {tables.features.n_rows} rows; one process takes at most {MOST_ROWS}."
        )
    if tables.features.batches.is_sparse:
        return SparseCodes(tables, bins, pool, trained).page()
    return batched_dense_page(tables, bins, np.where(n_codes > 1, n_codes, 0), pool, trained)


def batched_scored_page(tables: BatchedTable, bins: Bins, pool: ThreadPool) -> Page:
    """The last one is kept, as making it takes a pass through the data."""
    batches = tables.features.batches
    key = (bins, tables.unseen, tables.features.names, tables.features.types)
    with batches.lock:
        if (
            batches.scored is None
            or batches.scored[0] != key
            or not same_layout(batches.scored[1], tables.schema)
        ):
            batches.scored = None
            batches.scored = (
                key,
                tables.schema,
                batched_page(tables, bins, bins.counts + 1, pool, trained=False),
            )
        return unshared(batches.scored[2])


def unshared(page: Page) -> Page:
    """The page, or a twin of it if using it changes it."""
    return page.source.page() if isinstance(page, DiskSparsePage) else page
