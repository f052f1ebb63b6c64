"""The pages of data that is trained on again and again, as in a search over parameters.

A page is found by a digest of every value and weight, so it never serves data that has changed. Data is digested, and
its page kept, only from the second time that something like it comes. A single fit therefore pays nothing.
"""

import hashlib
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.page import Page
from hornbeam.data.align import same_layout
from hornbeam.data.table import SparseTable, Table
from hornbeam.model.schema import Schema

MOST_PAGES, MOST_BYTES = 32, 1 << 28
CHUNK_VALUES = 1 << 16


class _Kept(NamedTuple):
    digest: bytes
    schema: Schema
    page: Page
    n_bytes: int


_glimpses: deque[bytes] = deque(maxlen=MOST_PAGES)
_kept: list[_Kept] = []  # the latest first. It is replaced whole, so threads need no lock.


def recent_or_new_page(
    table: Table, schema: Schema, weight: NDArray[Any] | None, settings: object, make: Callable[[], Page]
) -> Page:
    """The page that `make` gives, which may depend only on the other arguments."""
    arrays = _arrays_of(table)
    if sum(array.size for array in arrays) > MOST_BYTES // 2:  # a page takes two bytes a value
        return make()
    facts = repr((settings, table.missing, [(each.shape, each.dtype.str) for each in arrays], weight is None))
    glimpse = _digest(facts, [array[:: len(array) // 4 + 1] for array in arrays[:8]])
    if glimpse not in list(_glimpses):
        _glimpses.append(glimpse)
        return make()
    digest = _digest(facts, arrays if weight is None else [*arrays, weight])
    found = next((each for each in _kept if each.digest == digest and same_layout(each.schema, schema)), None)
    if found is None:
        page = make()
        found = _Kept(digest, schema, page, _n_bytes(page) + _n_bytes(page.bins))
    kept = [found, *(each for each in _kept if each is not found)][:MOST_PAGES]
    _kept[:] = kept[: np.searchsorted(np.cumsum([each.n_bytes for each in kept]), MOST_BYTES)]
    return found.page


def forget_pages() -> None:
    """Frees the binned copies of recent training data, which Hornbeam keeps for later fits of the same data."""
    _glimpses.clear()
    _kept.clear()


def _arrays_of(table: Table) -> list[NDArray[Any]]:
    if isinstance(table, SparseTable):
        return [table.row_starts, table.columns, table.values]
    return table.values if isinstance(table.values, list) else [table.values]


def _digest(facts: str, arrays: list[NDArray[Any]]) -> bytes:
    digest = hashlib.sha256(facts.encode())
    for array in arrays:
        step = CHUNK_VALUES // max(array[:1].size, 1) + 1
        for start in range(0, len(array), step):
            digest.update(np.ascontiguousarray(array[start : start + step]).data)
    return digest.digest()


def _n_bytes(owner: object) -> int:
    return sum(each.nbytes for each in vars(owner).values() if isinstance(each, np.ndarray))
