"""`DataIter`, which users subclass to hand data over in batches, and one pass through it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hornbeam.data.features import Features, read_features
from hornbeam.data.info import RowInfo, read_vector
from hornbeam.errors import XGBoostError

ROW_FIELDS = ("label", "weight", "base_margin", "group", "qid", "label_lower_bound", "label_upper_bound")


class DataIter(ABC):
    """Hands data over in batches. It is read several times, and must give the same batches each time.

    Parameters
    ----------
    cache_prefix
        Cache files go in this directory or, if it is not one, in its parent. Left out, they go in the
        system's temporary directory.
    release_data, on_host, min_cache_page_bytes
        XGBoost's, and of no effect: a batch is always released, and the other two are for its GPU cache.
    """

    def __init__(
        self,
        cache_prefix: str | os.PathLike[str] | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix = cache_prefix
        self.on_host = on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Goes back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Calls `input_data(data=..., label=...)` and returns True, or returns False if no batch is left.

        `input_data` also takes `weight`, `base_margin`, `group`, `qid`, `label_lower_bound`,
        `label_upper_bound`, `feature_names`, `feature_types` and `feature_weights`, as `DMatrix` does.
        """


class IteratorBatch(NamedTuple):
    """It may share memory with the iterator, so it is valid only until the next batch is asked for."""

    features: Features
    info: RowInfo
    end_queries: tuple[Any, Any] | None  # the first and last row's `qid`


def is_iterator(data: Any) -> bool:
    if isinstance(data, Iterator) and not isinstance(data, DataIter):
        raise TypeError(
            f"A {type(data).__name__} can be read only once. Subclass DataIter, whose `reset` starts again."
        )
    return hasattr(type(data), "next") and hasattr(type(data), "reset")


def read_pass(iterator: DataIter, reading: dict[str, Any]) -> Iterator[IteratorBatch]:
    """Every batch from the first on. `reading` holds keywords for `read_features`."""
    calls: list[dict[str, Any]] = []

    def input_data(data: Any, label: Any = None, *unnamed: Any, **fields: Any) -> None:
        if unnamed:
            raise TypeError("Keyword arguments are required after `label`: input_data(X, y, weight=w).")
        if unknown := fields.keys() - {*ROW_FIELDS, "feature_names", "feature_types", "feature_weights"}:
            raise TypeError(f"input_data() got an unexpected keyword argument {min(unknown)!r}")
        calls.append({"data": data, "label": label, **fields})

    iterator.reset()
    number = 0
    while (more := iterator.next(input_data)) or calls:
        if not more or len(calls) != 1:
            raise XGBoostError(
                f"For batch {number}, `next` called `input_data` {len(calls)} time(s) and returned {more!r}. "
                "It must call it once and return True or, at the end, just return False."
            )
        try:
            batch = _read_batch(calls.pop(), reading)
        except XGBoostError as error:
            raise XGBoostError(f"In batch {number}: {error}") from None
        yield batch
        del batch  # or two would be in memory at once
        number += 1
    iterator.reset()


def _read_batch(fields: dict[str, Any], reading: dict[str, Any]) -> IteratorBatch:
    described = {
        name: given
        for name in ("feature_names", "feature_types")
        if (given := fields.pop(name, None)) is not None
    }
    features = read_features(fields.pop("data"), **reading | described)
    info = RowInfo().updated(features.n_rows, features.n_features, **fields)
    if fields.get("qid") is None or info.group_starts is None:
        return IteratorBatch(features, info, None)
    ids = read_vector(fields["qid"], "qid")
    if max(-ids[0], ids[-1]) >= 2**53:  # float64 would merge neighbouring ids
        ids = np.asarray(fields["qid"]).reshape(-1)
    return IteratorBatch(features, info, tuple(ids[[0, -1]].tolist()))
