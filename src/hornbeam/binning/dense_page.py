"""A dense page, which holds one to four bytes for each row of each column. Features with few codes share a column."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins, code_column
from hornbeam.binning.page import FEATURE, GROUP, GROUPS_PER_THREAD, NO_CELL, Page, name_cells
from hornbeam.data.reader import DenseReader, Transposed, read_column, spread_column
from hornbeam.jit.arrays import F64, I32, U8, Array, Of, aligned_empty
from hornbeam.jit.intrinsics import clear, imin, local_f64, local_i32
from hornbeam.jit.kernel import Kernel, inline
from hornbeam.jit.struct import Struct
from hornbeam.numerics.integers import ceil_div, round_up
from hornbeam.parallel.thread_pool import ThreadPool

GROUP_BYTES = 32  # of a row: one vector load
BYTE_CELLS = 260  # from one byte column's cells to the next; not 256, where all would compete for cache sets
GROUP_CELLS = 1 << 15  # what the second-level cache holds
GROUP_SUMS = 1 << 23  # cells times outputs; a thread works on two copies, at 16 bytes per sum
ROWS_PER_BUNDLE_CODE = 32  # sharing a column pays only when nodes have more rows than it has codes
NARROWEST_GROUP, TEAM_ROWS = 12, 1 << 15  # columns; and rows a thread, below which more groups are made
ROWS_PER_CODE = 100  # searching one code in a tree's nodes takes as long as adding up this many rows
TILE = 512

COLUMN = np.dtype(
    [
        ("byte_start", np.int64),  # in `by_column`
        ("width", np.int32),  # bytes per code: 1, 2 or 4
        ("n_codes", np.int32),
        ("group", np.int32),
        ("position", np.int32),  # its first byte in the group's row
        ("first_cell", np.int32),
        ("first_member", np.int32),  # its features are these in `members`, highest place first
        ("n_members", np.int32),
    ],
    align=True,
)


class DensePage(Page):
    columns: Annotated[Array, Of(COLUMN)]
    members: I32
    by_column: U8
    by_row: U8  # each group's rows in turn; empty in a page that is only scored


def dense_page(
    reader: DenseReader | Transposed,
    bins: Bins,
    n_codes: NDArray[np.int32],
    pool: ThreadPool,
    trained: bool,
    all_rows: int = 0,
    n_outputs: int = 1,
    n_threads: int = 1,
) -> DensePage:
    """Bins a table's rows into a new dense page. `lay_out` explains the last four arguments."""
    if isinstance(reader, DenseReader):
        page = lay_out(bins, n_codes, reader.n_rows, trained, all_rows, n_outputs, n_threads)
        pool.run(_fill, _Filling(page=page, reader=reader), ceil_div(page.n_rows, TILE))
    else:
        page = lay_out(bins, n_codes, reader.reader.n_rows, trained, all_rows, n_outputs, n_threads)
        pool.run(_fill_from_sparse, _SparseFilling(page=page, reader=reader), ceil_div(page.n_rows, TILE))
    return page


def lay_out(
    bins: Bins,
    n_codes: NDArray[np.int32],
    n_rows: int,
    trained: bool,
    all_rows: int = 0,
    n_outputs: int = 1,
    n_threads: int = 1,
) -> DensePage:
    """Allocates a page and lays out its columns and groups. One that is not `trained` on has only codes by column.

    Pages that are parts of the same `all_rows` get the same columns and cells. Trees of very many
    `n_outputs` get smaller groups, to bound their memory, though never smaller than a full row of bytes.
    The groups suit `n_threads` best, and any number can use them.
    """
    most_codes = min(256, (all_rows or n_rows) // ROWS_PER_BUNDLE_CODE) if trained else 0
    bundles = _bundle_features(n_codes, most_codes)
    features = np.zeros(len(n_codes), FEATURE)
    features["n_codes"] = n_codes
    columns: list[tuple[int, ...]] = []
    groups: list[tuple[int, ...]] = []
    sizes = n_codes.tolist()
    column_of, places, first_cells = ([0] * len(sizes) for _ in range(3))
    column_bytes = row_bytes = n_members = 0
    most_cells = min(GROUP_CELLS, max(GROUP_SUMS // n_outputs, GROUP_BYTES * 256))
    for members in _for_threads(bundles, most_cells, n_rows, n_threads):
        position, cell = 0, NO_CELL + 4
        spare_cell = cell + sum(BYTE_CELLS if size <= 256 else size for size, _ in members)
        for size, sharing in members:
            place = size
            for feature in sharing:
                place //= sizes[feature]
                column_of[feature], places[feature] = len(columns), place
                first_cells[feature] = cell if len(sharing) == 1 else spare_cell
                spare_cell += sizes[feature] * (len(sharing) > 1)
            width = _width(size)
            columns.append((column_bytes, width, size, len(groups), position, cell, n_members, len(sharing)))
            column_bytes += round_up(n_rows * width, 64)
            position += width
            cell += BYTE_CELLS if size <= 256 else size
            n_members += len(sharing)
        stride = round_up(position, 4) if position <= 24 else GROUP_BYTES
        first_column, count = len(columns) - len(members), len(members)
        groups.append((0, spare_cell, count, first_column, count, row_bytes, stride))
        row_bytes += round_up(n_rows * stride, 64)
    page = DensePage(
        bins=bins,
        n_rows=n_rows,
        features=features,
        groups=np.array(groups if trained else [], GROUP),
        columns=np.array(columns, COLUMN),
        members=np.array([feature for _, sharing in bundles for feature in sharing], np.int32),
        by_column=aligned_empty(column_bytes, np.uint8),
        by_row=aligned_empty(row_bytes * trained, np.uint8),
    )
    features["column"], features["place"], features["first_cell"] = column_of, places, first_cells
    if columns:
        features["group"] = page.columns["group"][column_of]
    name_cells(page)
    return page


Shared = tuple[int, list[int]]  # a column's number of codes, and its features


def _width(n_codes: int) -> int:
    return 1 if n_codes <= 2**8 else 2 if n_codes <= 2**16 else 4


def _bundle_features(n_codes: NDArray[np.int32], most_codes: int) -> list[Shared]:
    """Packs features into columns. Each starts with the largest feature left, and adds the smallest while they fit."""
    order = np.argsort(n_codes, kind="stable")[np.count_nonzero(n_codes == 0) :]
    features, sizes = order.tolist(), n_codes[order].tolist()
    columns, smallest = [], 0
    while smallest < len(features):
        size, sharing = sizes.pop(), [features.pop()]
        while smallest < len(features) and size * sizes[smallest] <= most_codes:
            size *= sizes[smallest]
            sharing.append(features[smallest])
            smallest += 1
        columns.append((size, sharing))
    return sorted(columns, key=lambda column: (_width(column[0]), column[1][0]))


def _into_groups(columns: list[Shared], most_cells: int) -> list[list[Shared]]:
    groups: list[list[Shared]] = []
    n_bytes, n_cells = GROUP_BYTES, 0
    for column in columns:
        n_bytes, n_cells = n_bytes + _width(column[0]), n_cells + column[0]
        if n_bytes > GROUP_BYTES or n_cells > most_cells:
            groups.append([])
            n_bytes, n_cells = _width(column[0]), column[0]
        groups[-1].append(column)
    return groups


def _for_threads(columns: list[Shared], most_cells: int, n_rows: int, n_threads: int) -> list[list[Shared]]:
    """Groups of about equal work, as many as lets each have a team of threads to itself.

    Threads that share a group must each clear and merge its whole histogram, which is slow unless they have many rows
    each. But each further group costs another gathering of the gradients.
    """
    fewest = _into_groups(columns, most_cells)
    if n_threads == 1 or not 0 < len(fewest) < GROUPS_PER_THREAD * n_threads:
        return fewest
    most = max(len(fewest), min(len(columns) // NARROWEST_GROUP, n_threads * TEAM_ROWS // max(n_rows, 1)))
    count = max(range(len(fewest), most + 1), key=lambda count: math.gcd(count, n_threads))
    costs = np.array([n_rows + ROWS_PER_CODE * min(n_codes, n_rows // 16) for n_codes, _ in columns])
    middles = np.cumsum(costs) - costs / 2
    bounds = np.searchsorted(middles, np.arange(count + 1) * costs.sum() / count).tolist()
    even = [columns[start:stop] for start, stop in pairwise(bounds)]
    return even if all(len(_into_groups(group, most_cells)) == 1 for group in even) else fewest


class _Filling(Struct):
    page: DensePage
    reader: DenseReader


class _SparseFilling(Struct):
    page: DensePage
    reader: Transposed


def _filler(job_type: type[Struct], read: Callable[[Any, int, int, F64], None]) -> Kernel:
    def fill(job: _Filling, tile: int, _: int) -> None:
        page, start = job.page, tile * TILE
        values = local_f64(TILE)[: imin(TILE, page.n_rows - start)]
        codes, joint = local_i32(TILE), local_i32(TILE)
        for index in range(len(page.columns)):
            column = page.columns[index]
            clear(joint)
            for member in range(column.first_member, column.first_member + column.n_members):
                feature = page.members[member]
                read(job.reader, feature, start, values)
                code_column(page.bins, feature, values, codes)
                place = page.features[feature].place
                for i in range(len(values)):
                    joint[i] += codes[i] * place
            store_codes(page, index, start, joint[: len(values)])

    return Kernel(fill, job_type)


_fill, _fill_from_sparse = _filler(_Filling, read_column), _filler(_SparseFilling, spread_column)


@inline
def store_codes(page: DensePage, index: int, start: int, codes: I32) -> None:
    """Writes a column's codes from row `start` on."""
    column = page.columns[index]
    target = page.by_column[column.byte_start + start * column.width :]
    _store_bytes(target, column.width, column.width, codes)
    if len(page.groups):
        group = page.groups[column.group]
        rows = page.by_row[group.byte_start + start * group.row_bytes + column.position :]
        _store_bytes(rows, group.row_bytes, column.width, codes)


@inline
def _store_bytes(target: U8, step: int, width: int, codes: I32) -> None:
    for byte in range(width):
        for i in range(len(codes)):
            target[i * step + byte] = codes[i] >> (8 * byte)
