"""Sends a page's rows to the children of the nodes that were just split.

Every kind of split becomes a *route*: a table from a column's codes to 0 (left) or 1 (right).
"""

import numpy as np

from hornbeam.data.bins import code_of
from hornbeam.data.pages.dense import DensePage
from hornbeam.data.pages.page import Page
from hornbeam.data.pages.sparse import SparsePage
from hornbeam.model.tree import BEYOND
from hornbeam.runtime.arrays import I32, U8, U16, U8x2
from hornbeam.runtime.intrinsics import choose, copy, load_32, local_u8
from hornbeam.runtime.kernel import inline, kernel, subroutine
from hornbeam.runtime.struct import Struct
from hornbeam.runtime.threads import Team
from hornbeam.tree.growth import MEMBERS_LEFT, NUMERIC
from hornbeam.tree.rows import ACTIVE, PASSIVE, SPAN_ENTRIES, Rows, block_length, rows_of, span_of


class _Routing(Struct):
    page: Page
    rows: Rows
    routes: U8x2  # (place in the batch, code)


class _DenseRouting(_Routing):
    dense: DensePage


class _SparseRouting(_Routing):
    sparse: SparsePage
    sides: U8x2  # (thread, row in block)


class Partitioner:
    def __init__(self, page: Page, rows: Rows, team: Team) -> None:
        routes = np.empty((len(rows.growth.batch), page.most_codes + 1), np.uint8)
        self._job: _Routing
        if isinstance(page, DensePage):
            self._job = _DenseRouting(page=page, dense=page, rows=rows, routes=routes)
            self._route, self._partition = _route_dense, _partition_dense
        else:
            sides = np.empty((team.size, rows.block_rows + 64), np.uint8)
            self._job = _SparseRouting(page=page, sparse=page, rows=rows, routes=routes, sides=sides)
            self._route, self._partition = _route_sparse, _partition_sparse
        self.rows, self._team, self._n_blocks = rows, team, len(rows.order)

    def partition(self) -> None:
        self._route(self._job)
        self._team.run(self._partition, self._job, self._n_blocks)


@inline
def _route_feature(job: _Routing, node: int, route: U8) -> None:
    """The route for the codes of the split's own feature."""
    bins, splits = job.page.bins, job.rows.growth.chosen
    split = splits.records[node]
    n_bins = bins.counts[split.feature]
    if split.kind == NUMERIC:
        n_left = code_of(bins, split.feature, split.threshold) + (split.threshold == BEYOND)
    else:
        n_left = 0 if split.kind == MEMBERS_LEFT else n_bins
    for code in range(n_bins):
        route[code] = code >= n_left
    for k in range(split.n_members):
        route[splits.members[node][k]] ^= 1
    route[n_bins] = 1 - split.default_left


@subroutine
def _divide(rows: Rows, thread: int, block: int, node: int, codes: U8, width: int, route: U8) -> None:
    """Divides the node's rows in one block, keeping their order. `codes` holds `width` bytes a row."""
    left = rows.growth.nodes[node].left
    for kind in range(ACTIVE, SPAN_ENTRIES, 2):
        listed, spill = rows_of(rows, block, node, kind), rows.spill[thread]
        if not rows.growth.nodes[left].holds_rows:
            leaves = rows.leaf_of_row[block * rows.block_rows :]
            for i in range(len(listed)):
                leaves[listed[i]] = left + route[_code(codes, width, listed[i])]
            continue
        n_right = (
            _spill_right(listed, spill, codes, 1, route)
            if width == 1
            else _spill_right(listed, spill, codes, width, route)
        )
        copy(listed[len(listed) - n_right :], spill[:n_right])
        left_span, right_span = span_of(rows, block, left, kind), span_of(rows, block, left + 1, kind)
        right_span[0], right_span[1] = (
            left_span[1] - n_right,
            left_span[1],
        )  # the left child has the node's span
        left_span[1] -= n_right


@inline
def _code(codes: U8, width: int, row: int) -> int:
    return codes[row] if width == 1 else load_32(codes, row * width) & ((1 << 8 * width) - 1)


@inline
def _spill_right(listed: U16, spill: U16, codes: U8, width: int, route: U8) -> int:
    """Each row is written to both sides and only one side advances, so there is no branch to mispredict."""
    n_right = 0
    for i in range(len(listed)):
        row = listed[i]
        right = route[_code(codes, width, row)]
        listed[i - n_right] = spill[n_right] = row
        n_right += right
    return n_right


# Dense pages


@kernel
def _route_dense(job: _DenseRouting, _: int, __: int) -> None:
    growth, page = job.rows.growth, job.dense
    for k in range(growth.n_batch):
        feature, route = page.features[growth.chosen.records[growth.batch[k]].feature], job.routes[k]
        _route_feature(job, growth.batch[k], route)
        if page.columns[feature.column].n_members > 1:
            own = local_u8(256)
            copy(own, route[: feature.n_codes])
            code = repeats = 0
            for joint in range(page.columns[feature.column].n_codes):
                route[joint] = own[code]
                repeats = choose(repeats + 1 == feature.place, 0, repeats + 1)
                code += repeats == 0
                code = choose(code == feature.n_codes, 0, code)


@kernel
def _partition_dense(job: _DenseRouting, block: int, thread: int) -> None:
    growth, page = job.rows.growth, job.dense
    for k in range(growth.n_batch):
        node = growth.batch[k]
        column = page.columns[page.features[growth.chosen.records[node].feature].column]
        codes = page.by_column[column.byte_start + block * job.rows.block_rows * column.width :]
        _divide(job.rows, thread, block, node, codes, column.width, job.routes[k])


# Sparse pages


@kernel
def _route_sparse(job: _SparseRouting, _: int, __: int) -> None:
    growth = job.rows.growth
    for k in range(growth.n_batch):
        _route_feature(job, growth.batch[k], job.routes[k])


@inline
def _first_from(rows: I32, row: int) -> int:
    """The first place in ascending `rows` that holds `row` or more."""
    start, count = 0, len(rows)
    while count > 1:
        start = choose(rows[start + (count >> 1) - 1] < row, start + (count >> 1), start)
        count -= count >> 1
    return start + (count == 1 and rows[start] < row)


@kernel
def _partition_sparse(job: _SparseRouting, block: int, thread: int) -> None:
    """Spreads the column's entries over the block or, for a small node, looks each row up in the column."""
    rows, page, sides = job.rows, job.sparse, job.sides[thread]
    first_row, unchanged = block * rows.block_rows, local_u8(2)
    unchanged[0], unchanged[1] = 0, 1
    for k in range(rows.growth.n_batch):
        node, route = rows.growth.batch[k], job.routes[k]
        feature = rows.growth.chosen.records[node].feature
        absent, start = route[page.features[feature].absent_code], page.column_starts[feature]
        column = page.rows[start : page.column_starts[feature + 1]]
        first, stop = _first_from(column, first_row), _first_from(column, first_row + rows.block_rows)
        stored, codes = column[first:stop], page.codes[start + first :]
        n_rows = len(rows_of(rows, block, node, ACTIVE)) + len(rows_of(rows, block, node, PASSIVE))
        if 16 * n_rows > len(stored) + (rows.block_rows >> 6):
            for row in range(block_length(rows, block)):
                sides[row] = absent
            for i in range(len(stored)):
                sides[stored[i] - first_row] = route[codes[i]]
        else:
            for kind in range(ACTIVE, SPAN_ENTRIES, 2):
                listed = rows_of(rows, block, node, kind)
                for i in range(len(listed)):
                    place = _first_from(stored, first_row + listed[i])
                    found = place < len(stored) and stored[place] == first_row + listed[i]
                    sides[listed[i]] = route[codes[place]] if found else absent
        _divide(rows, thread, block, node, sides, 1, unchanged)
