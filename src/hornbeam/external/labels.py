"""Labels on disk. They are read once per round, in order, so they need not stay in memory."""

import weakref
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.external.cache_file import CacheFile, Window
from hornbeam.numerics.integers import ceil_div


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
