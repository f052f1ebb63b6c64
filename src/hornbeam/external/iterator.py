"""`DataIter`, through which users hand data over in batches, and the code that reads them and joins their labels."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    """One batch from a `DataIter`. It may share the iterator's memory, so it is valid only until the next one."""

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
    """Resets the iterator and yields each of its batches. `reading` holds keywords for `read_features`."""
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
    own = {name: fields.pop(name, None) for name in ("feature_names", "feature_types")}
    described = {name: given for name, given in own.items() if given is not None}
    features = read_features(fields.pop("data"), **reading | described)
    info = RowInfo().updated(features.n_rows, features.n_features, **fields)
    if fields.get("qid") is None or info.group_starts is None:
        return IteratorBatch(features, info, None)
    ids = read_vector(fields["qid"], "qid")
    if max(-ids[0], ids[-1]) >= 2**53:  # float64 would merge neighbouring ids
        ids = np.asarray(fields["qid"]).reshape(-1)
    return IteratorBatch(features, info, tuple(ids[[0, -1]].tolist()))


class InfoJoiner:
    """Joins the batches' `RowInfo`s into one. Each field grows in place in a bytearray, so it is never held twice."""

    def __init__(self) -> None:
        self.n_rows = 0
        self._shapes: dict[str, tuple[int, ...]] | None = None  # of one row of each field
        self._bytes: dict[str, bytearray] = {}
        self._feature_weights: NDArray[np.float64] | None = None
        self._last_query: Any = None
        self._weighs_groups = True

    def add(self, batch: IteratorBatch) -> None:
        info, n_rows = batch.info, batch.features.n_rows
        fields = info.arrays()
        if (weights := fields.pop("feature_weights", None)) is not None:
            if self._feature_weights is not None and not np.array_equal(weights, self._feature_weights):
                raise XGBoostError("its feature_weights differ from those of an earlier batch.")
            self._feature_weights = weights
        if not n_rows:
            return
        shapes = {name: values.shape[1:] for name, values in fields.items()}
        if self._shapes is not None and shapes != self._shapes:
            raise XGBoostError(
                f"it comes with {_listed(shapes)}, but earlier ones came with {_listed(self._shapes)}. "
                "Give every batch the same fields."
            )
        self._shapes = shapes
        if info.group_starts is not None:
            fields["group_starts"] = self.n_rows + info.group_starts[self._continues_query(batch) : -1]
        if (weight := info.row_weight()) is not None:
            fields["weight"] = weight
            self._weighs_groups &= weight is not info.weight
        for name, values in fields.items():
            self._bytes.setdefault(name, bytearray()).extend(values.reshape(-1).view(np.uint8).data)
        self.n_rows += n_rows

    @property
    def n_bytes(self) -> int:
        return sum(map(len, self._bytes.values()))

    def weights(self, start: int, stop: int) -> NDArray[np.float64] | None:
        """A copy of some rows' weights."""
        held = self._bytes.get("weight")
        return None if held is None else np.frombuffer(held[8 * start : 8 * stop])

    def _continues_query(self, batch: IteratorBatch) -> bool:
        previous = self._last_query
        first, self._last_query = batch.end_queries or (None, None)
        if None not in (first, previous) and first < previous:
            raise XGBoostError(
                f"qid starts at {first}, but the batch before ended at {previous}. "
                "qid must be sorted in non-decreasing order across all batches."
            )
        return first is not None and first == previous

    def joined(self) -> RowInfo:
        fields: dict[str, Any] = {
            name: np.frombuffer(
                self._bytes[name], np.int64 if name == "group_starts" else np.float64
            ).reshape(-1, *shape)
            for name, shape in (self._shapes or {}).items()
        }
        if "group_starts" in fields:
            fields["group_starts"] = np.append(fields["group_starts"], self.n_rows)
        info = RowInfo(feature_weights=self._feature_weights, **fields)
        return replace(info, weight=info.group_weight()) if self._weighs_groups else info


def _listed(shapes: dict[str, tuple[int, ...]]) -> str:
    names = (
        name.removesuffix("_starts") + (f" ({shape[0]} columns)" if shape > (1,) else "")
        for name, shape in shapes.items()
    )
    return ", ".join(names) or "features only"
