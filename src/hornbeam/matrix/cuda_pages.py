"""From a DMatrix to its page on a GPU, made once and kept with the matrix."""

from collections.abc import Iterable, Iterator

from hornbeam.binning.bins import Bins
from hornbeam.binning.cuda_cuts import cuda_cuts
from hornbeam.binning.cuda_page import CudaPage, cuda_page
from hornbeam.binning.dense_page import DensePage
from hornbeam.binning.page import Page
from hornbeam.cuda.driver import Gpu
from hornbeam.data.align import Tables
from hornbeam.data.cuda_columns import Chunk, chunks_of
from hornbeam.data.reader import require_few_enough_rows
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.matrix.pages import Binned, training_page
from hornbeam.model.schema import Schema
from hornbeam.parallel.thread_pool import ThreadPool


def cuda_training_page(gpu: Gpu, matrix: DMatrix, schema: Schema, max_bin: int, pool: ThreadPool) -> Page:
    """The matrix's page on this GPU, binned on first use."""
    with matrix.cache_lock:
        pages = matrix.cache.on_gpu
        if gpu not in pages or not pages[gpu].suits(schema, max_bin):
            pages.pop(gpu, None)
            pages[gpu] = Binned(schema, max_bin, _new_page(gpu, matrix, schema, max_bin, pool))
        return pages[gpu].page


def _new_page(gpu: Gpu, matrix: DMatrix, schema: Schema, max_bin: int, pool: ThreadPool) -> CudaPage:
    require_few_enough_rows(matrix.num_row())
    chunks: Iterable[Chunk] = _chunks(gpu, Tables(matrix.features, schema, validate=False))
    known = matrix.cache.binned
    if matrix.ref is not None or (known and known.suits(schema, max_bin)):
        # The host has the cuts, so the device need hold only one chunk of values at a time.
        page = training_page(matrix, schema, max_bin, pool)
        bins, n_codes = (
            page.bins,
            page.features["n_codes"] if isinstance(page, DensePage) else page.bins.counts + 1,
        )
    else:
        chunks = list(chunks)
        bins, has_missing = cuda_cuts(gpu, chunks, schema, matrix.info.row_weight(), max_bin)
        n_codes = bins.counts + has_missing
    return cuda_page(gpu, chunks, matrix.num_row(), bins, n_codes, trained=True)


def cuda_scored_page(gpu: Gpu, tables: Tables, bins: Bins) -> CudaPage:
    """Bins other data, such as an eval set, so that its rows can go down the trees that are grown on `bins`."""
    require_few_enough_rows(tables.features.n_rows)
    return cuda_page(gpu, _chunks(gpu, tables), tables.features.n_rows, bins, bins.counts + 1, trained=False)


def _chunks(gpu: Gpu, tables: Tables) -> Iterator[Chunk]:
    for rows, table in tables:
        yield from chunks_of(gpu, table, tables.schema, rows.start)
