"""The matrices that are binned at once, so that their features need not stay in memory."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import Tables
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.external.arrow_source import DatasetIter, is_dataset
from hornbeam.external.batches import BatchedFeatures, BatchSource, Budget
from hornbeam.external.iterator import ROW_FIELDS, DataIter, is_iterator
from hornbeam.matrix.dmatrix import DMatrix, FeatureTypes
from hornbeam.matrix.first_pass import FirstPass, cache_directory, first_pass
from hornbeam.matrix.pages import bin_ahead, scored_page
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads

Names = str | Sequence[str] | None


class QuantileDMatrix(DMatrix):
    """A matrix that is binned at once, into at most `max_bin` bins per feature or with the cuts of `ref`.

    Its copy of large data lies in a temporary file, so it saves memory and yet any model scores it exactly.
    `max_quantile_batches` has no effect, as the cuts are exact. The other arguments are those of `DMatrix`.
    """

    _bins_at_once = True

    def __init__(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: FeatureTypes | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        data_split_mode: int = 0,
    ) -> None:
        if max_bin is not None and (not isinstance(max_bin, Integral) or max_bin < 2):
            raise XGBoostError(f"max_bin must be an integer of at least 2, not {max_bin!r}.")
        if ref is not None and not isinstance(ref, DMatrix):
            raise TypeError(f"ref must be the training DMatrix, not a {type(ref).__name__}.")
        self.max_bin, self.ref = max_bin, ref
        reading = missing, silent, feature_names, feature_types, nthread
        fields = group, qid, label_lower_bound, label_upper_bound, feature_weights
        options = enable_categorical, data_split_mode
        super().__init__(data, label, weight, base_margin, *reading, *fields, *options)

    def _take_snapshot(self) -> None:
        if not self._info.awaits_groups(self.num_row()):
            bin_ahead(self)  # while the caller's data is at hand, so that the file need never be read
        self.features = spilled_copy(self.features)

    def _sorting_threads(self) -> int:
        """How many threads sort batches in the first pass: 0 for an eval set, which needs no cuts of its own."""
        return resolve_threads(self.nthread) if self.ref is None else 0

    def _read_batches(self, iterator: DataIter, reading: dict[str, Any]) -> FirstPass:
        directory = cache_directory(getattr(iterator, "cache_prefix", None))
        batches = BatchSource(iterator, reading, Budget(), directory, on_disk=False)
        return first_pass(batches, keep_copy=True, sorting_threads=self._sorting_threads())

    def _bin_batches(self) -> None:
        features, ref = self.features, self.ref
        if not isinstance(features, BatchedFeatures):
            return
        if ref and features.source.is_sparse and features.names is None and features.types is None:
            self._update(features := replace(features, n_features=max(self.num_col(), ref.num_col())))
        if features.source.is_sparse and not features.source.on_disk:
            self.features = features.whole()  # a sparse page is as large as its data
            return self._take_snapshot()
        bin_ahead(self)
        if ref and (binned := ref.cache.binned):
            schema, _, page = binned
            with ThreadPool(resolve_threads(self.nthread)) as pool:
                scored_page(Tables(features, schema), page.bins, pool)


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """Data larger than memory, binned into cache files. It trains the very model that a `DMatrix` would.

    Predicting on it, or continuing a model's training, reads `data` again.

    Parameters
    ----------
    data
        A `DataIter`; an Arrow dataset; or Parquet, as a file, folder, pattern or list of files.
    missing, nthread, max_bin, enable_categorical, feature_types, feature_weights
        As for `QuantileDMatrix`.
    ref
        For an eval set, the training matrix.
    label, weight, base_margin, qid, label_lower_bound, label_upper_bound
        The names of the columns that hold these, in Parquet or a dataset.
    columns
        The features' columns there. Left out, all the others.
    memory_limit
        What building the matrix and training on it may add to the process: bytes, or a size such as "2GB".
    cache_prefix
        Where the cache files go, in place of the iterator's own choice.
    max_quantile_batches, cache_host_ratio
        XGBoost's, and of no effect: the cuts are exact, and the cache is on disk.
    """

    def __init__(
        self,
        data: Any,
        *,
        missing: float | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        cache_host_ratio: float | None = None,
        label: Names = None,
        weight: str | None = None,
        base_margin: Names = None,
        qid: str | None = None,
        label_lower_bound: str | None = None,
        label_upper_bound: str | None = None,
        columns: Sequence[str] | None = None,
        feature_types: FeatureTypes | None = None,
        feature_weights: Iterable[float] | None = None,
        memory_limit: float | str | None = None,
        cache_prefix: str | os.PathLike[str] | None = None,
    ) -> None:
        self._budget, self._cache_prefix = Budget.of(memory_limit), cache_prefix
        given = label, weight, base_margin, None, qid, label_lower_bound, label_upper_bound
        named = dict(zip(ROW_FIELDS, given, strict=True))
        fields: dict[str, Any] = {field: names for field, names in named.items() if names is not None}
        if is_dataset(data):
            data, fields = DatasetIter(data, fields, columns, self._budget.buffer_bytes), {}
        elif not is_iterator(data):
            raise TypeError(
                f"ExtMemQuantileDMatrix reads a DataIter, Parquet files or an Arrow dataset, not a "
                f"{type(data).__name__}. For data in memory, use DMatrix or QuantileDMatrix."
            )
        elif columns is not None:
            raise XGBoostError("`columns` is for Parquet files and datasets. An iterator chooses its own.")
        super().__init__(
            data,
            missing=missing,
            nthread=nthread,
            max_bin=max_bin,
            ref=ref,
            enable_categorical=enable_categorical,
            feature_types=feature_types,
            feature_weights=feature_weights,
            **fields,
        )

    def __getstate__(self) -> Any:
        raise TypeError(
            "An ExtMemQuantileDMatrix cannot be pickled or copied. Build it again from its source."
        )

    __copy__ = __getstate__

    def _read_batches(self, iterator: DataIter, reading: dict[str, Any]) -> FirstPass:
        directory = cache_directory(self._cache_prefix or getattr(iterator, "cache_prefix", None))
        batches = BatchSource(iterator, reading, self._budget, directory, on_disk=True)
        return first_pass(batches, keep_copy=False, sorting_threads=self._sorting_threads())


SPILL_BYTES = 64 * 2**20
_WRITE_BYTES = 2**22
_ALIGNMENT = 64


def spilled_copy(features: Features) -> Features:
    """As `features.copy()`, but large data goes to an unnamed temporary file that is mapped read-only."""
    arrays: list[NDArray[Any]] = []
    features.map_arrays(arrays.append)
    if sum(array.nbytes for array in arrays) <= SPILL_BYTES:
        return features.copy()
    try:
        with tempfile.TemporaryFile() as file:
            offsets = iter([_write(file, array) for array in arrays])
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return features.copy()
    return features.map_arrays(
        lambda array: np.ndarray(
            array.shape, array.dtype, mapped, next(offsets), order="F" if _by_column(array) else "C"
        )
    )


def _by_column(array: NDArray[Any]) -> bool:
    return array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1])


def _write(file: IO[bytes], array: NDArray[Any]) -> int:
    """Appends the array in blocks, so that a strided one is never copied whole. Returns its offset."""
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    array = array.T if _by_column(array) else array
    step = max(_WRITE_BYTES // max(array[:1].nbytes, 1), 1)
    for start in range(0, len(array), step):
        file.write(np.ascontiguousarray(array[start : start + step]).data)
    return offset
