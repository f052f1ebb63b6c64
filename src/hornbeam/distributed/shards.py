"""A partition of a matrix as its worker holds it, and what the client needs to know of it."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.features import Features
from hornbeam.data.info import RowInfo, read_vector
from hornbeam.data.joining import arrays_of, joined
from hornbeam.errors import XGBoostError
from hornbeam.external.iterator import InfoJoiner, IteratorBatch
from hornbeam.matrix.dmatrix import DMatrix

SAMPLED_ROWS = 256


@dataclass(eq=False)
class Shard:
    features: Features
    info: RowInfo
    qid: NDArray[Any] | None = None  # kept until each query lies in one shard, and then turned into groups

    def __sizeof__(self) -> int:
        """The bytes of the arrays. Dask uses this to place tasks and to manage memory."""
        return sum(array.nbytes for array in self._arrays())

    def _arrays(self) -> list[NDArray[Any]]:
        return [*arrays_of(self.features), *self.info.arrays().values()]

    def take(self, rows: NDArray[np.intp]) -> Shard:
        qid = None if self.qid is None else self.qid[rows]
        return Shard(self.features.take(rows), self.info.take(rows), qid)

    def matrix(self) -> DMatrix:
        matrix = DMatrix.borrowing(self.features)
        matrix.info = self.info
        return matrix

    def fingerprint(self) -> tuple[int, int]:
        """The row count and a checksum of evenly spaced rows, to notice a partition that differs when recomputed."""
        checksum = 0
        for array in self._arrays():
            checksum = zlib.crc32(array[:: len(array) // SAMPLED_ROWS + 1].tobytes(), checksum)
        return self.features.n_rows, checksum


@dataclass(frozen=True, eq=False)
class ShardInfo:
    n_rows: int
    fingerprint: tuple[int, int]
    empty: Shard  # with its columns and fields, and no rows


def shard_info(part: Shard) -> ShardInfo:
    return ShardInfo(part.features.n_rows, part.fingerprint(), part.take(np.empty(0, np.intp)))


@contextmanager
def in_partition(number: int) -> Iterator[None]:
    """Adds the partition's number to any error, since errors count rows from the start of the partition."""
    try:
        yield
    except XGBoostError as error:
        raise XGBoostError(f"In partition {number}: {error}") from None


def read_shard(number: int, reading: dict[str, Any], qid: Any = None, **fields: Any) -> Shard:
    """Reads partition `number` into a shard. `reading` and `fields` are keywords of `DMatrix`."""
    with in_partition(number):
        matrix = DMatrix.borrowing(**fields, **reading)
        return Shard(matrix.features, matrix.info, None if qid is None else _read_qid(qid, matrix.num_row()))


def _read_qid(qid: Any, n_rows: int) -> NDArray[Any]:
    ids = np.asarray(qid).reshape(-1)
    ids = ids if ids.dtype.kind in "iu" else read_vector(qid, "qid")  # float64 would merge large ids
    if len(ids) != n_rows:
        raise XGBoostError(f"qid has {len(ids)} values, but the data has {n_rows} rows.")
    if len(gaps := np.flatnonzero(ids != ids)):
        raise XGBoostError(f"qid holds NaN at row {gaps[0]}. Every row needs a query id.")
    return ids


def joined_shard(parts: list[Shard]) -> Shard:
    """Concatenates one or more shards. No query may be in two of them."""
    if len(parts) == 1:
        return parts[0]
    infos = InfoJoiner()
    for part in parts:
        infos.add(IteratorBatch(part.features, part.info, None))
    qid = None if parts[0].qid is None else np.concatenate([part.qid for part in parts])
    return Shard(joined([part.features for part in parts]), infos.joined(), qid)
