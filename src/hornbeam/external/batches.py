"""Features that are never whole in memory, and their memory budget. Each use is a pass through their batches."""

import re
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hornbeam.data.columns import CategoryColumn
from hornbeam.data.features import Features, row_indices
from hornbeam.data.info import RowInfo
from hornbeam.data.joining import arrays_of, as_sparse, evened, joined
from hornbeam.errors import XGBoostError
from hornbeam.external.cache_file import CacheFile, file_of
from hornbeam.external.iterator import DataIter, IteratorBatch, read_pass
from hornbeam.model.schema import Schema

LARGEST_BUFFER, SMALLEST_BUFFER = 32 << 20, 64 << 10
BUFFERS_PER_LIMIT = 32
# A batch is decoded, sorted and binned in copies of about its own size, while the next one is being read.
BUFFERS_TO_BUILD, BUFFERS_TO_TRAIN = 12, 3
# Bytes per row in training: each output's margin and gradients; its sampled gradients; the row's position and leaf.
OUTPUT_BYTES, SAMPLED_BYTES, ROW_BYTES = 16, 8, 6
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Budget:
    limit: int | None = None

    @classmethod
    def of(cls, memory_limit: object) -> Budget:
        """Parses a `memory_limit`: a number of bytes, or text such as "1.5GB" or "800 MiB"."""
        size = memory_limit
        if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
            size = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower())
        if size is None:
            return cls()
        if isinstance(size, bool) or not isinstance(size, Real) or not 1 <= float(size) < 2**63:
            raise XGBoostError(
                f"memory_limit must be a number of bytes or a size such as '1.5GB', not {memory_limit!r}."
            )
        return cls(int(float(size)))

    @property
    def buffer_bytes(self) -> int:
        """The size of a batch while it is binned, and of a window on a page."""
        share = LARGEST_BUFFER if self.limit is None else self.limit // BUFFERS_PER_LIMIT
        return min(max(share, SMALLEST_BUFFER), LARGEST_BUFFER)

    def check_building(self, n_rows: int, info_bytes: int) -> None:
        self._require(info_bytes + BUFFERS_TO_BUILD * self.buffer_bytes, f"reading {n_rows:,} rows")

    def check_training(self, n_rows: int, info: RowInfo, n_outputs: int, sampled: bool) -> None:
        row_bytes = ROW_BYTES + n_outputs * (OUTPUT_BYTES + sampled * SAMPLED_BYTES)
        kept = n_rows * row_bytes + sum(a.nbytes for a in info.arrays().values() if not file_of(a))
        work = f"training on {n_rows:,} rows, with {kept / max(n_rows, 1):.0f} bytes of each in memory,"
        self._require(kept + BUFFERS_TO_TRAIN * self.buffer_bytes, work)

    def _require(self, needed: int, work: str) -> None:
        if self.limit is not None and needed > self.limit:
            raise XGBoostError(
                f"memory_limit is {self.limit / 1e6:,.1f} MB, but {work} takes about {needed / 1e6:,.1f} MB. "
                "Raise the limit, or use fewer rows."
            )


# An iterator has one position, so its passes take turns, even if they serve different matrices.
_LOCKS: WeakValueDictionary[int, threading.RLock] = WeakValueDictionary()  # by the iterator's identity
_LOCKS_GUARD = threading.Lock()


class BatchSource:
    """Where the batches come from after the first pass: a copy on disk, or else the iterator again."""

    def __init__(
        self,
        iterator: DataIter,
        reading: dict[str, Any],
        budget: Budget,
        directory: str | None,
        on_disk: bool,
    ) -> None:
        self.iterator, self.reading, self.budget = iterator, reading, budget
        self.directory, self.on_disk = directory, on_disk  # of the pages
        with _LOCKS_GUARD:
            self.lock = _LOCKS.setdefault(id(iterator), threading.RLock())
        self.is_sparse = False  # if any batch is sparse, all are read as sparse
        self.types: tuple[str, ...] | None = None  # the batches' own; the matrix may override them
        self.fingerprints: list[tuple[int, int]] = []  # each batch's number of rows and fingerprint
        self.copy_file: CacheFile | None = None
        self.copied: list[Features] = []  # with the place of each array in `copy` instead of the array
        self.scored: tuple[Any, Schema, Any] | None = None  # the last scored page, as (key, schema, page)

    def __iter__(self) -> Iterator[Features]:
        """Makes one pass through the batches. Close a pass that is left unfinished, or other threads will wait."""
        if self.copy_file is not None:
            yield from (stored.map_arrays(self.copy_file.read) for stored in self.copied)  # type: ignore[arg-type]
        else:
            with self.lock:
                yield from evened(self._read_again(), self.budget.buffer_bytes)

    def _read_again(self) -> Iterator[Features]:
        number = 0
        for batch in read_pass(self.iterator, self.reading):
            if not (n_rows := batch.features.n_rows):
                continue
            if number == len(self.fingerprints):
                raise _changed(f"it now has more than its {number} batches")
            known_rows, known_fingerprint = self.fingerprints[number]
            if n_rows != known_rows:
                raise _changed(f"batch {number} had {known_rows} rows and now has {n_rows}")
            if fingerprint(batch) != known_fingerprint:
                raise _changed(f"batch {number} now holds other values")
            yield as_sparse(batch.features) if self.is_sparse else batch.features
            del batch
            number += 1
        if number < len(self.fingerprints):
            raise _changed(f"it had {len(self.fingerprints)} batches and now has {number}")


def _changed(how: str) -> XGBoostError:
    return XGBoostError(
        f"The data changed between passes: {how}. After `reset`, the iterator must give the same batches "
        "in the same order, and its files must stay as they are while the matrix is in use."
    )


def fingerprint(batch: IteratorBatch) -> int:
    """A checksum of the batch, to detect changed data. It ignores how a container numbers its categories."""
    features, values = batch.features, batch.features.values
    arrays = arrays_of(features) if not isinstance(values, list) else map(_by_value, values)
    header = features.n_features, features.names, features.types, features.time_kinds, batch.end_queries
    checksum = zlib.crc32(repr(header).encode())
    for array in (*arrays, *batch.info.arrays().values()):
        array = array.T if array.flags.f_contiguous else array
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _by_value(column: NDArray[Any] | CategoryColumn) -> NDArray[Any]:
    if not isinstance(column, CategoryColumn):
        return column
    keys = np.array(list(map(hash, column.values)), np.int64) if column.is_text else column.values
    return np.append(keys, -1).take(column.codes)


class BatchedFeatures(Features):
    """Features whose `values` are a `BatchSource`."""

    __slots__ = ()

    @property
    def in_memory(self) -> bool:
        return False

    @property
    def source(self) -> BatchSource:
        assert isinstance(self.values, BatchSource)
        return self.values

    def batches(self) -> Iterator[tuple[slice, Features]]:
        start, retyped = 0, self.types != self.source.types
        for part in self.source:
            part = replace(part, n_features=self.n_features, names=self.names)
            yield slice(start, start + part.n_rows), part.with_types(self.types) if retyped else part
            start += part.n_rows
            del part

    def copy(self) -> Features:
        return self

    def take(self, rows: ArrayLike | slice) -> Features:
        rows = row_indices(rows, self.n_rows)
        order = np.argsort(rows, kind="stable")
        ascending, parts = rows[order], []
        for own, part in self.batches():
            first, stop = np.searchsorted(ascending, [own.start, own.stop])
            parts.append(part.take(ascending[first:stop] - own.start))
        taken = replace(joined(parts), types=self.types)
        return taken if np.array_equal(ascending, rows) else taken.take(np.argsort(order))

    def whole(self, user: str | None = None) -> Features:
        if user and self.source.copy_file is None:
            raise XGBoostError(
                f"{user} needs all the rows in memory. Use a DMatrix, not an ExtMemQuantileDMatrix."
            )
        return replace(joined([part.copy() for _, part in self.batches()]), types=self.types)


def check_memory(features: Features, info: RowInfo, n_outputs: int, sampled: bool) -> None:
    """Refuses training that would exceed the data's `memory_limit`, if it has one."""
    if isinstance(features, BatchedFeatures):
        features.source.budget.check_training(features.n_rows, info, n_outputs, sampled)


def source_of(features: Features) -> BatchSource:
    """Where the batches come from, for features that are not in memory."""
    assert isinstance(features, BatchedFeatures)
    return features.source
