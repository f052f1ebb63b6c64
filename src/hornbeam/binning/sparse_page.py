"""A sparse page, which holds codes only for stored entries. Each feature has one code for all its absent entries."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins, code_column, code_of
from hornbeam.binning.page import FEATURE, GROUP, NO_CELL, Page, name_cells
from hornbeam.data.reader import Transposed, absent_value
from hornbeam.jit.arrays import I32, I64, I64x2
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.parallel.communicator import LOCAL, Communicator
from hornbeam.parallel.thread_pool import ThreadPool

GROUP_CELLS = 1 << 14  # what the second-level cache holds with ease
LEAST_ROW_COST = 8  # a group visits every row of a node, so it should have this much work for each


class SparsePage(Page):
    # By column. These may include entries whose code equals the absent code.
    column_starts: I64
    rows: I32
    codes: I32
    # By row, as cells of a group's histogram; empty in a page that is only scored.
    row_starts: I64x2  # (groups, rows + 1)
    cells: I32
    counts_absent: bool  # some feature's absent entries are zeros, so they belong in a bin


class _Filling(Struct):
    page: SparsePage
    columns: Transposed
    first_features: I64  # of each task, then the total


def sparse_page(
    columns: Transposed, bins: Bins, pool: ThreadPool, trained: bool, comm: Communicator = LOCAL
) -> SparsePage:
    page = SparsePage(
        bins=bins,
        n_rows=columns.reader.n_rows,
        features=np.zeros(len(bins.counts), FEATURE),
        groups=np.empty(0, GROUP),
        column_starts=columns.starts,
        rows=columns.rows,
        codes=np.empty(len(columns.rows), np.int32),
    )
    job = _Filling(page=page, columns=columns, first_features=_even_ranges(columns.starts, 4 * pool.size))
    pool.run(_fill_columns, job, len(job.first_features) - 1)
    if trained:
        fill_rows(page, lay_out_groups(page, comm), pool)
    return page


def fill_rows(page: SparsePage, first_features: NDArray[np.int64], pool: ThreadPool) -> None:
    """Fills in the page's entries by row, from its entries by column."""
    page.row_starts = np.zeros((len(page.groups), page.n_rows + 1), np.int64)
    page.cells = np.empty(len(page.rows), np.int32)
    pool.run(_fill_rows, _Filling(page=page, first_features=first_features), len(page.groups))


def _even_ranges(starts: NDArray[np.int64], n_ranges: int) -> NDArray[np.int64]:
    """Divides the features into ranges with about equal shares of the cumulative counts `starts`."""
    inner = np.searchsorted(starts, np.linspace(0, starts[-1], n_ranges + 1)[1:-1])
    return np.unique(np.concatenate([[0], inner, [len(starts) - 1]]))


def lay_out_groups(page: SparsePage, comm: Communicator = LOCAL) -> NDArray[np.int64]:
    """Divides the features into groups, and gives them cells. Returns each group's first feature, then the total.

    It reads no entries, only `column_starts` and the absent codes, so it also serves a page on disk.
    """
    # The counts are those of all workers, so that all lay out their cells alike.
    starts, n_rows = comm.allreduce_sum(page.column_starts), max(sum(comm.allgather(page.n_rows)), 1)
    features, n_entries = page.features, int(starts[-1])
    counted = features["absent_code"] != page.bins.counts
    page.counts_absent = counted.any()
    features["n_codes"] = np.where(np.diff(starts) > 0, page.bins.counts + counted, 0)
    cell_starts = np.concatenate([[0], np.cumsum(features["n_codes"], dtype=np.int64)])
    work = n_entries + 4 * int(cell_starts[-1])
    n_groups = min(cell_starts[-1] // GROUP_CELLS + 2, work // (LEAST_ROW_COST * n_rows))
    # Threads take a group each, so the work of both building and searching should be even.
    firsts = _even_ranges(starts + 4 * cell_starts, max(1, n_groups))
    features["group"] = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
    features["first_cell"] = NO_CELL + 1 + cell_starts[:-1] - cell_starts[firsts[features["group"]]]
    page.groups = np.zeros(len(firsts) - 1, GROUP)
    page.groups["n_cells"] = NO_CELL + 1 + np.diff(cell_starts[firsts])
    page.groups["row_cost"] = 4 + 2 * np.diff(starts[firsts]) / n_rows
    name_cells(page)
    return firsts


@kernel
def _fill_columns(job: _Filling, task: int) -> None:
    page, reader = job.page, job.columns.reader
    for feature in range(job.first_features[task], job.first_features[task + 1]):
        page.features[feature].absent_code = code_of(page.bins, feature, absent_value(reader, feature))
        start, stop = page.column_starts[feature], page.column_starts[feature + 1]
        code_column(page.bins, feature, job.columns.values[start:stop], page.codes[start:stop])


@kernel
def _fill_rows(job: _Filling, group: int) -> None:
    """A counting sort of the group's entries by row: once to count, and once to place."""
    page, starts = job.page, job.page.row_starts[group]
    first, last = job.first_features[group], job.first_features[group + 1]
    for placing in range(2):
        for index in range(first, last):
            feature = page.features[index]
            for k in range(page.column_starts[index], page.column_starts[index + 1]):
                if page.codes[k] != feature.absent_code:
                    if placing:
                        page.cells[starts[page.rows[k] + 1]] = feature.first_cell + page.codes[k]
                    starts[page.rows[k] + 1] += 1
        if not placing:
            passed = starts[0] = page.column_starts[first]
            for row in range(1, len(starts)):
                count = starts[row]
                starts[row] = passed
                passed += count
