"""A scratch file whose contents are checked whenever they come back from the disk.

It has no name, so the system removes it when it is closed, even if the process is killed.
"""

import errno
import mmap
import os
import sys
import tempfile
import threading
import time
import weakref
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import CACHE_LINE
from hornbeam.numerics.integers import ceil_div

PIECE_BYTES = 1 << 20  # the most bytes that one checksum covers
_POPULATE_READ = 22  # Linux's advice to map pages now, and to fail where touching them would raise SIGBUS

Extent = tuple[int, int]  # the first byte, and the one after the last
Stamp = tuple[int, int, int]  # see `CacheFile._stamp`


class Stored(NamedTuple):
    """Where an array lies in the file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def extent(self) -> Extent:
        return self.offset, self.offset + self.dtype.itemsize * int(np.prod(self.shape))


@dataclass(eq=False)
class Stretch:
    extent: Extent
    checked: Stamp  # the file's stamp when these bytes were last verified


Window = list[Stretch]  # the bytes that are worked on together


class CacheFile:
    """A temporary file of arrays with checksums. It is written, then sealed, and only then read."""

    def __init__(self, directory: str | None) -> None:
        self.directory, self.size = directory or tempfile.gettempdir(), 0
        with self._explaining_failure():
            self._file = tempfile.TemporaryFile(prefix="hornbeam-", dir=self.directory, buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)
        self._seeking = threading.Lock()
        self._written = array("q")  # each piece's start, stop and checksum in turn
        self.reserve((0,), np.uint8)  # an empty file cannot be mapped

    def fileno(self) -> int:
        return self._file.fileno()

    @contextmanager
    def closing_on_error(self) -> Iterator[CacheFile]:
        """Closes the file if the block raises, since a traceback could keep it, and its disk space, for long."""
        try:
            yield self
        except BaseException:
            self.close()
            raise

    def reserve(self, shape: tuple[int, ...], dtype: DTypeLike) -> Stored:
        """Allocates room for an array, padded for wide loads that run past its end. A full disk raises here."""
        stored = Stored(self.size, shape, np.dtype(dtype))
        self.size = (stored.extent[1] // CACHE_LINE + 2) * CACHE_LINE
        with self._explaining_failure():
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self.fileno(), stored.offset, self.size - stored.offset)
            else:
                os.ftruncate(self.fileno(), self.size)
        return stored

    def write(self, offset: int, values: NDArray[Any]) -> None:
        data, done = _bytes_of(np.ascontiguousarray(values)), 0
        with self._explaining_failure():
            while done < len(data):
                done += self._write_at(data[done:], offset + done)
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            self._written.extend((offset + start, offset + start + len(piece), zlib.crc32(piece)))

    def append(self, values: NDArray[Any]) -> Stored:
        stored = self.reserve(values.shape, values.dtype)
        self.write(stored.offset, values)
        return stored

    def seal(self) -> None:
        pieces = np.frombuffer(self._written, np.int64).reshape(-1, 3)
        self._pieces = np.ascontiguousarray(pieces[pieces[:, 0].argsort()].T)
        self._sealed = self._stamp()
        del self._written

    def window(self, extents: list[Extent]) -> Window:
        return [Stretch(extent, self._sealed) for extent in extents]

    def read(self, stored: Stored) -> NDArray[Any]:
        """A checked copy of an array that was appended."""
        values = np.empty(stored.shape, stored.dtype)
        data = _bytes_of(values)
        for start, stop, checksum in self._pieces_in([stored.extent]):
            self._read_piece(data[start - stored.offset : stop - stored.offset], start, checksum)
        return values

    def view(self, stored: Stored) -> NDArray[Any]:
        """The array, mapped from the file. Only the parts inside `sweep`'s current window may be read."""
        return np.ndarray(stored.shape, stored.dtype, self._mapping, stored.offset)

    def sweep(self, windows: Sequence[Window]) -> Iterator[int]:
        """Yields each window's number once it is verified and in memory. A thread reads the next meanwhile."""
        ahead: Future[None] | None = None
        with ThreadPoolExecutor(1, "hornbeam-read-ahead") as reader:  # it starts no thread until needed
            for index, window in enumerate(windows):
                if ahead:
                    ahead.result()
                elif not self._is_checked(window) or not self._still_cached(window):
                    self._check(window)
                due = index + 1 < len(windows) and not self._is_checked(windows[index + 1])
                ahead = reader.submit(self._check, windows[index + 1]) if due else None
                try:
                    yield index
                finally:
                    if len(windows) > 1:
                        self.release()

    def check_all(self, only_if_changed: bool = False) -> None:
        """Verifies the whole file if its stamp has changed or, with `only_if_changed`, if it was written to.

        It is for readers that touch a little of everything, where windows would not pay.
        """
        stamp = self._stamp()
        if stamp[0] != self._sealed[0] if only_if_changed else stamp != self._sealed:
            self._check(whole := self.window([(0, self.size)]))
            self._sealed = whole[0].checked

    def release(self) -> None:
        """Takes the mapped pages out of this process's memory. The system may go on caching them."""
        if sys.platform != "win32":  # Windows does so itself, when it needs the memory
            self._mapping.madvise(mmap.MADV_DONTNEED)

    def _stamp(self) -> Stamp:
        """A value that changes when the file does, and when this process reads anything from a disk.

        While it stays the same, the pages that were verified are still in memory, and need no second check.
        """
        status = os.fstat(self.fileno())
        if status.st_size != self.size:
            raise self._damaged(f"it has {status.st_size} bytes, not {self.size}")
        # Windows does not count reads from the disk, so there a check holds for about a second.
        if sys.platform == "win32":
            return status.st_mtime_ns, int(time.monotonic()), 0
        import resource

        usage = resource.getrusage(resource.RUSAGE_SELF)
        return status.st_mtime_ns, usage.ru_inblock, usage.ru_majflt

    def _is_checked(self, window: Window) -> bool:
        stamp = self._stamp()
        return all(stretch.checked == stamp for stretch in window)

    def _still_cached(self, window: Window) -> bool:
        """Maps the window, and says whether that took no reading from the disk."""
        if sys.platform == "linux":
            with suppress(OSError):
                for start, stop in (stretch.extent for stretch in window):
                    start -= start % mmap.PAGESIZE
                    self._mapping.madvise(_POPULATE_READ, start, stop - start)
                return self._is_checked(window)
        return False

    def _check(self, window: Window) -> None:
        """Verifies a window's checksums. That also brings it into the system's cache, where the mapping finds it."""
        stamp, scratch = self._stamp(), memoryview(bytearray(PIECE_BYTES))
        for start, stop, checksum in self._pieces_in(stretch.extent for stretch in window):
            self._read_piece(scratch[: stop - start], start, checksum)
        for stretch in window:
            stretch.checked = stamp

    def _read_piece(self, target: memoryview, start: int, checksum: int) -> None:
        try:
            count = self._read_at(target, start)
        except OSError as error:
            raise self._damaged(f"reading from byte {start} failed with '{error.strerror}'") from error
        if count != len(target) or zlib.crc32(target) != checksum:
            raise self._damaged(f"bytes {start} to {start + len(target)} are not those that were written")

    # Windows can only seek and then read or write. Elsewhere, forked processes would share that position.

    def _write_at(self, data: memoryview, offset: int) -> int:
        if hasattr(os, "pwrite"):
            return os.pwrite(self.fileno(), data, offset)
        with self._seeking:
            self._file.seek(offset)
            return self._file.write(data)

    def _read_at(self, target: memoryview, offset: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self.fileno(), [target], offset)
        with self._seeking:
            self._file.seek(offset)
            return self._file.readinto(target)

    def _pieces_in(self, extents: Iterable[Extent]) -> Iterator[list[int]]:
        pieces = self._pieces
        for start, stop in extents:
            first, last = pieces[1].searchsorted(start, "right"), pieces[0].searchsorted(stop)
            yield from pieces[:, first:last].T.tolist()

    @cached_property
    def _mapping(self) -> mmap.mmap:
        return mmap.mmap(self.fileno(), self.size, access=mmap.ACCESS_READ)

    def _damaged(self, how: str) -> XGBoostError:
        return XGBoostError(
            f"A cache file in {self.directory} is damaged: {how}. Check that disk, and start again."
        )

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            no_room = f"There is no room for a cache file of {self.size:,} bytes"
            fault = no_room if full else "No cache file can be kept"
            raise OSError(
                error.errno,
                f"{fault} in {self.directory}: {error.strerror}. "
                f"{'Free some space, or name' if full else 'Name'} another directory in `cache_prefix`.",
            ) from None


def _bytes_of(values: NDArray[Any]) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


@contextmanager
def writing_behind() -> Iterator[Callable[..., None]]:
    """Yields `later(function, *arguments)`, which runs the call on a background thread.

    Each call first waits for the one before, and raises its error.
    """
    pending: list[Future[None]] = []

    def later(function: Callable[..., None], *arguments: Any) -> None:
        if pending:
            pending.pop().result()
        pending.append(writer.submit(function, *arguments))

    with ThreadPoolExecutor(1, "hornbeam-write-behind") as writer:
        yield later
        if pending:
            pending.pop().result()


class LabelFile:
    def __init__(self, label: NDArray[np.float64], directory: str | None, window_bytes: int) -> None:
        with CacheFile(directory).closing_on_error() as self.file:
            self.stored = self.file.append(label)
            self.file.seal()
        self.n_windows = ceil_div(label.nbytes, window_bytes)
        bounds = np.linspace(*self.stored.extent, self.n_windows + 1).astype(np.int64).tolist()
        margin = label[:1].nbytes + 1  # a window's share of the rows is rounded
        self._windows: list[Window] = [
            self.file.window([(max(start - margin, 0), min(stop + margin, self.file.size))])
            for start, stop in pairwise(bounds)
        ]

    def sweep(self) -> Iterator[int]:
        """Yields each window's number while its equal share of the rows may be read."""
        return self.file.sweep(self._windows)


_FILES: dict[int, LabelFile] = {}  # by the identity of the array that maps it


def on_disk(label: NDArray[np.float64], directory: str | None, window_bytes: int) -> NDArray[np.float64]:
    """Writes the labels to a cache file, and returns an array mapped from it. The file lasts as long as the array."""
    labels = LabelFile(label, directory, window_bytes)
    mapped = labels.file.view(labels.stored)
    _FILES[id(mapped)] = labels
    weakref.finalize(mapped, _FILES.pop, id(mapped))
    return mapped


def file_of(label: NDArray[Any] | None) -> LabelFile | None:
    return _FILES.get(id(label))


def check_labels(label: NDArray[Any] | None, only_if_changed: bool = False) -> None:
    """Verifies the checksums of labels that are on disk. Call it before reading them other than through `sweep`."""
    if labels := file_of(label):
        labels.file.check_all(only_if_changed)
