"""Pages that are filled batch by batch, with the codes that the whole data would give. They may stay on disk.

The engine works through such a page a *window* of rows at a time. A sparse page's columns are stored window by
window, so that a window is one stretch of the file however many features there are. Windows end where the engine's
blocks do, so the batches' codes wait in a file of their own until the size of a block is known.
"""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins
from hornbeam.binning.dense_page import DensePage, dense_page, lay_out
from hornbeam.binning.page import Page
from hornbeam.binning.sparse_page import SparsePage, fill_rows, lay_out_groups, sparse_page
from hornbeam.data.align import Tables
from hornbeam.data.reader import MOST_ROWS, DenseReader, Transposed, columns_of
from hornbeam.errors import XGBoostError
from hornbeam.external.batches import source_of
from hornbeam.external.cache_file import CacheFile, Extent, Stored, Window, writing_behind
from hornbeam.jit.arrays import Array
from hornbeam.parallel.thread_pool import ThreadPool


def batched_page(tables: Tables, bins: Bins, n_codes: NDArray[Any], pool: ThreadPool, trained: bool) -> Page:
    if tables.features.n_rows > MOST_ROWS:
        raise XGBoostError(
            f"The data has {tables.features.n_rows} rows; one process takes at most {MOST_ROWS}."
        )
    if source_of(tables.features).is_sparse:
        return SparseCodes(tables, bins, pool, trained).page()
    return batched_dense_page(tables, bins, np.where(n_codes > 1, n_codes, 0), pool, trained)


def unshared(page: Page) -> Page:
    """The page, for one user alone. A sparse page on disk changes as it is read, so each user gets a new one."""
    return page.source.page() if isinstance(page, DiskSparsePage) else page


_EVEN_BLOCKS = 4  # so that two or four threads get equal shares


def block_ranges(n_blocks: int, block_rows: int, window_rows: int) -> list[tuple[int, int]]:
    """Each window's first and stop block. A window holds at least one block."""
    step = max(window_rows // block_rows, 1)
    step -= step % _EVEN_BLOCKS if step > _EVEN_BLOCKS else 0
    return list(pairwise([*range(0, n_blocks, step), n_blocks]))


Strips = list[tuple[int, int]]  # each column's or group's first byte, and its bytes per row
Parts = Generator[tuple[int, DensePage]]  # each with its first row


def _strips(page: DensePage, by_row: bool) -> Strips:
    records = page.groups[["byte_start", "row_bytes"]] if by_row else page.columns[["byte_start", "width"]]
    return records.tolist()


class DiskDensePage(DensePage):
    def attach(self, file: CacheFile, window_bytes: int) -> None:
        """Maps the file as both `by_column` and `by_row`. Each column's and group's `byte_start` is a file offset."""
        self.by_column = self.by_row = file.view(Stored(0, (file.size,), np.dtype(np.uint8)))
        row_bytes = max(sum(step for _, step in _strips(self, by_row)) for by_row in (False, True))
        self.file, self.window_rows = file, max(window_bytes // max(row_bytes, 1), 1)
        self._windows: dict[tuple[int, bool], list[Window]] = {}

    def windows(self, n_blocks: int, block_rows: int, features: Array | None) -> Iterator[tuple[int, int]]:
        ranges, by_row = block_ranges(n_blocks, block_rows, self.window_rows), features is None
        if (block_rows, by_row) not in self._windows:
            rows = [(first * block_rows, min(stop * block_rows, self.n_rows)) for first, stop in ranges]
            strips = _strips(self, by_row)
            extents = ([(at + first * step, at + stop * step) for at, step in strips] for first, stop in rows)
            self._windows[block_rows, by_row] = list(map(self.file.window, extents))
        windows = self._windows[block_rows, by_row]
        if features is not None:
            columns = np.unique(self.features["column"][features]).tolist()
            windows = [[window[column] for column in columns] for window in windows]
        for index in self.file.sweep(windows):
            yield ranges[index]


def batched_dense_page(
    tables: Tables, bins: Bins, n_codes: NDArray[Any], pool: ThreadPool, trained: bool
) -> DensePage:
    n_rows, batches = tables.features.n_rows, source_of(tables.features)

    def parts() -> Parts:
        for rows, table in tables:
            reader = columns_of(table, tables.schema)
            assert isinstance(reader, DenseReader)
            yield rows.start, dense_page(reader, bins, n_codes, pool, trained, n_rows)
            del table, reader

    if not batches.on_disk:
        page = lay_out(bins, n_codes, n_rows, trained)

        def store(by_row: bool, start: int, codes: NDArray[np.uint8]) -> None:
            (page.by_row if by_row else page.by_column)[start : start + len(codes)] = codes

        _fill(page, parts(), store)
        return page

    layout = lay_out(bins, n_codes, 0, trained, n_rows)
    disk = DiskDensePage(**{name: getattr(layout, name) for name in layout.fields} | {"n_rows": n_rows})
    with CacheFile(batches.directory).closing_on_error() as file:
        for records, step in ((disk.columns, "width"), (disk.groups, "row_bytes")):
            records["byte_start"] = [
                file.reserve((n_rows, size), np.uint8).offset for size in records[step].tolist()
            ]
        _fill(disk, parts(), lambda _, start, codes: file.write(start, codes))
        file.seal()
    disk.attach(file, batches.budget.buffer_bytes)
    return disk


def _fill(page: DensePage, parts: Parts, store: Callable[[bool, int, NDArray[Any]], None]) -> None:
    """Copies each part's codes into the page, at the part's first row. All have the same columns and groups."""

    def copy_in(first_row: int, part: DensePage) -> None:
        for by_row, codes in ((False, part.by_column), (True, part.by_row)):
            for (target, step), (source, _) in zip(_strips(page, by_row), _strips(part, by_row), strict=True):
                store(by_row, target + first_row * step, codes[source : source + part.n_rows * step])

    with writing_behind() as later, closing(parts):
        for first_row, part in parts:
            later(copy_in, first_row, part)


_ENTRY_BYTES = 32  # the memory that an entry takes while its window is arranged; it takes 8 in the window
_COLUMN_FIELDS = ("column_starts", "rows", "codes")


class _Arranged(NamedTuple):
    file: CacheFile
    row_starts: Stored
    cells: Stored
    columns: list[list[Stored]]  # each window's `_COLUMN_FIELDS`
    windows: tuple[list[Window], list[Window]]  # by column, and by row


class SparseCodes:
    """A sparse matrix's codes on disk, which all its `DiskSparsePage`s share."""

    def __init__(self, tables: Tables, bins: Bins, pool: ThreadPool, trained: bool) -> None:
        batches, n_features = source_of(tables.features), tables.schema.n_features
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
                self._batches.append(list(map(self._file.append, (rows.data, rows.indices, rows.indptr))))
            self._file.seal()
        n_rows = tables.features.n_rows
        self.layout = SparsePage(
            bins=bins, n_rows=n_rows, features=part.features, groups=part.groups, column_starts=column_starts
        )
        self._first_features = lay_out_groups(self.layout) if trained else np.zeros(1, np.int64)
        row_bytes = _ENTRY_BYTES * int(column_starts[-1]) // n_rows + 8 * len(self._first_features)
        self.window_rows = max(4 * batches.budget.buffer_bytes // row_bytes, 1)

    def page(self) -> DiskSparsePage:
        """A new page over these codes. Moving its window changes a page, so each user needs its own."""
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
        """Yields each window's first row, and its rows as a page by column. The windows end at `stops`."""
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
    """A sparse page on disk. Its arrays by column hold only the entries of the current window."""

    def __init__(self, source: SparseCodes) -> None:
        held = {name: getattr(source.layout, name, None) for name in source.layout.fields}
        super().__init__(
            **{name: each for name, each in held.items() if isinstance(each, np.ndarray | Bins | int)}
        )
        self.source, self.window_rows = source, source.window_rows

    def windows(self, n_blocks: int, block_rows: int, features: Array | None) -> Iterator[tuple[int, int]]:
        """Moves through the windows. Each one's columns lie together, so all are read, whatever `features` says."""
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
