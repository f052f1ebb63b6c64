"""`ExtMemQuantileDMatrix`: a matrix whose features stay on disk."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from hornbeam.data.matrix import DMatrix, FeatureTypes, QuantileDMatrix
from hornbeam.errors import XGBoostError
from hornbeam.external.arrow_source import DatasetIter, is_dataset
from hornbeam.external.batches import Batches
from hornbeam.external.budget import Budget
from hornbeam.external.first_pass import Survey, cache_directory, survey
from hornbeam.external.iterator import DataIter, is_iterator

Names = str | Sequence[str] | None


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """Data larger than memory, binned into cache files. It trains the very model that a `DMatrix` would.

    Predicting on it, or continuing a model's training, reads `data` again.

    Parameters
    ----------
    data
        A `DataIter`; an Arrow dataset; or Parquet, as a file, folder, pattern or list of files.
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
        named = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
        }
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

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError(
            "An ExtMemQuantileDMatrix cannot be pickled or copied. Build it again from its source."
        )

    def _read_batches(self, iterator: DataIter, reading: dict[str, Any]) -> Survey:
        directory = cache_directory(self._cache_prefix or getattr(iterator, "cache_prefix", None))
        batches = Batches(iterator, reading, self._budget, directory, on_disk=True)
        return survey(batches, keep_copy=False, sorting_threads=self._sorting_threads())
