"""A sparse page on disk.

Its columns are stored window by window, so that a window is one stretch of the file however many features
there are. Windows end where the engine's blocks do, so the batches' codes wait in a file of their own until
the size of a block is known.
"""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins
from hornbeam.binning.sparse_page import SparsePage, fill_rows, lay_out_groups, sparse_page
from hornbeam.data.transpose import Transposed, columns_of
from hornbeam.external.batches import BatchedTable
from hornbeam.external.cache_file import CacheFile, Extent, Stored, Window
from hornbeam.external.windows import block_ranges
from hornbeam.jit.arrays import Array
from hornbeam.parallel.thread_pool import ThreadPool

_ENTRY_BYTES = 32  # in memory while a window is arranged; 8 of them are in the window
_COLUMN_FIELDS = ("column_starts", "rows", "codes")


class _Arranged(NamedTuple):
    file: CacheFile
    row_starts: Stored
    cells: Stored
    columns: list[list[Stored]]  # each window's `_COLUMN_FIELDS`
    windows: tuple[list[Window], list[Window]]  # by column, and by row


class SparseCodes:
    """What the pages of one matrix share."""

    def __init__(self, tables: BatchedTable, bins: Bins, pool: ThreadPool, trained: bool) -> None:
        batches, n_features = tables.features.batches, tables.schema.n_features
        self._batches: list[list[Stored]] = []
        self._arranged: dict[int, _Arranged] = {}
        self._lock = threading.Lock()
        column_starts = np.zeros(n_features + 1, np.int64)
        with CacheFile(batches.directory).closing_on_error() as self._file:
            for _, table in tables:
                columns = columns_of(table, tables.schema)
                assert isinstance(columns, Transposed)
                part = sparse_page(columns, bins, pool, False)
                column_starts += part.column_starts
                rows = sp.csc_array(
                    (part.codes, part.rows, part.column_starts), (part.n_rows, n_features)
                ).tocsr()
                self._batches.append(
                    [self._file.append(each) for each in (rows.data, rows.indices, rows.indptr)]
                )
            self._file.seal()
        n_rows = tables.features.n_rows
        self.layout = SparsePage(
            bins=bins, n_rows=n_rows, features=part.features, groups=part.groups, column_starts=column_starts
        )
        self._first_features = lay_out_groups(self.layout) if trained else np.zeros(1, np.int64)
        row_bytes = _ENTRY_BYTES * int(column_starts[-1]) // n_rows + 8 * len(self._first_features)
        self.window_rows = max(4 * batches.budget.buffer_bytes // row_bytes, 1)

    def page(self) -> "DiskSparsePage":
        """Moving its window changes a page, so each user gets its own."""
        return DiskSparsePage(self)

    def arranged(self, ranges: list[tuple[int, int]], block_rows: int) -> _Arranged:
        with self._lock:
            if block_rows not in self._arranged:
                with CacheFile(self._file.directory).closing_on_error() as file:
                    stops = [min(stop * block_rows, self.layout.n_rows) for _, stop in ranges]
                    self._arranged = {block_rows: self._arrange(file, stops)}
            return self._arranged[block_rows]

    def _arrange(self, file: CacheFile, stops: list[int]) -> _Arranged:
        layout, firsts = self.layout, self._first_features
        row_starts = file.reserve((len(layout.groups), layout.n_rows + 1), np.int64)
        cells = file.reserve((int(layout.column_starts[firsts[-1]]),), np.int32)
        ends = layout.column_starts[firsts[:-1]]  # of each group's cells so far
        columns, by_row = [], []
        for start, part in self._parts(stops):
            arrays = part.column_starts, part.rows + np.int32(start), part.codes
            columns.append([file.append(array) for array in arrays])
            extents: list[Extent] = []
            if len(layout.groups):
                fill_rows(part, firsts, ThreadPool(1))
            for group in range(len(layout.groups)):
                own = part.row_starts[group]
                at = row_starts.offset + 8 * (group * (layout.n_rows + 1) + start)
                placed: NDArray[np.int64] = own - own[0] + ends[group]
                file.write(at + 8 * bool(start), placed[bool(start) :])  # the first is the last window's last
                file.write(cells.offset + 4 * int(placed[0]), part.cells[own[0] : own[-1]])
                extents += [(at, at + own.nbytes), tuple((cells.offset + 4 * placed[[0, -1]]).tolist())]
                ends[group] = placed[-1]
            by_row.append(extents)
        file.seal()
        by_column = [file.window([(places[0].offset, places[-1].extent[1])]) for places in columns]
        return _Arranged(file, row_starts, cells, columns, (by_column, list(map(file.window, by_row))))

    def _parts(self, stops: list[int]) -> Iterator[tuple[int, SparsePage]]:
        """The rows up to each stop, as a page of columns, with the number of the first."""
        features, batches = self.layout.features, iter(self._batches)
        waiting, start, n_read = [], 0, 0
        for stop in stops:
            while n_read < stop:
                arrays = tuple(map(self._file.read, next(batches)))
                waiting.append(sp.csr_array(arrays, (len(arrays[2]) - 1, len(features))))
                n_read += waiting[-1].shape[0]
            rows = sp.vstack(waiting, "csr")
            waiting, columns = [rows[stop - start :]], rows[: stop - start].tocsc()
            del rows
            yield (
                start,
                SparsePage(
                    n_rows=stop - start,
                    features=features,
                    groups=self.layout.groups,
                    column_starts=columns.indptr.astype(np.int64),
                    rows=columns.indices.astype(np.int32, copy=False),
                    codes=columns.data,
                ),
            )
            start = stop


class DiskSparsePage(SparsePage):
    """Its columns hold only the entries of the window."""

    def __init__(self, source: SparseCodes) -> None:
        held = {name: getattr(source.layout, name, None) for name in source.layout.fields}
        super().__init__(
            **{name: each for name, each in held.items() if isinstance(each, np.ndarray | Bins | int)}
        )
        self.source, self.window_rows = source, source.window_rows

    def windows(self, n_blocks: int, block_rows: int, features: Array | None) -> Iterator[tuple[int, int]]:
        """A window's columns are one stretch of the file, so they are read whatever the `features` are."""
        ranges, by_row = block_ranges(n_blocks, block_rows, self.window_rows), features is None
        if self.__dict__.get("block_rows") != block_rows:
            self.arranged, self.block_rows = self.source.arranged(ranges, block_rows), block_rows
            self.file = self.arranged.file
            self.row_starts, self.cells = map(self.file.view, (self.arranged.row_starts, self.arranged.cells))
        for index in self.file.sweep(self.arranged.windows[by_row]):
            if not by_row:
                views = map(self.file.view, self.arranged.columns[index])
                self.set_fields(**dict(zip(_COLUMN_FIELDS, views, strict=True)))
            yield ranges[index]
