"""A dense page filled batch by batch, in memory or on disk."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins
from hornbeam.binning.dense_page import DensePage, dense_page, lay_out
from hornbeam.data.reader import DenseReader
from hornbeam.data.transpose import columns_of
from hornbeam.external.batches import BatchedTable
from hornbeam.external.cache_file import CacheFile, Stored, Window
from hornbeam.external.windows import block_ranges
from hornbeam.external.write_behind import writing_behind
from hornbeam.jit.arrays import Array
from hornbeam.parallel.thread_pool import ThreadPool

Strips = list[tuple[int, int]]  # each column's or group's first byte, and its bytes a row
Parts = Generator[tuple[int, DensePage], None, None]  # each with its first row


def _strips(page: DensePage, by_row: bool) -> Strips:
    records = page.groups[["byte_start", "row_bytes"]] if by_row else page.columns[["byte_start", "width"]]
    return records.tolist()


class DiskDensePage(DensePage):
    def attach(self, file: CacheFile, window_bytes: int) -> None:
        """Both halves are the whole file, in which the columns and groups have their places."""
        self.by_column = self.by_row = file.view(Stored(0, (file.size,), np.dtype(np.uint8)))
        row_bytes = max(sum(step for _, step in _strips(self, by_row)) for by_row in (False, True))
        self.file, self.window_rows = file, max(window_bytes // max(row_bytes, 1), 1)
        self._windows: dict[tuple[int, bool], list[Window]] = {}

    def windows(self, n_blocks: int, block_rows: int, features: Array | None) -> Iterator[tuple[int, int]]:
        ranges, by_row = block_ranges(n_blocks, block_rows, self.window_rows), features is None
        if (block_rows, by_row) not in self._windows:
            rows = [(first * block_rows, min(stop * block_rows, self.n_rows)) for first, stop in ranges]
            strips = _strips(self, by_row)
            self._windows[block_rows, by_row] = [
                self.file.window([(at + first * step, at + stop * step) for at, step in strips])
                for first, stop in rows
            ]
        windows = self._windows[block_rows, by_row]
        if features is not None:
            columns = np.unique(self.features["column"][features]).tolist()
            windows = [[window[column] for column in columns] for window in windows]
        for index in self.file.sweep(windows):
            yield ranges[index]


def batched_dense_page(
    tables: BatchedTable, bins: Bins, n_codes: NDArray[np.int32], pool: ThreadPool, trained: bool
) -> DensePage:
    n_rows, batches = tables.features.n_rows, tables.features.batches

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
    """Copies in pages that have the same columns and groups, each from its first row on."""

    def copy_in(first_row: int, part: DensePage) -> None:
        for by_row, codes in ((False, part.by_column), (True, part.by_row)):
            for (target, step), (source, _) in zip(_strips(page, by_row), _strips(part, by_row), strict=True):
                store(by_row, target + first_row * step, codes[source : source + part.n_rows * step])

    with writing_behind() as later, closing(parts):
        for first_row, part in parts:
            later(copy_in, first_row, part)
