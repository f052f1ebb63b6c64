"""The whole data's labels, weights and groups, from those of its batches."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.external.iterator import IteratorBatch


class InfoJoiner:
    """Fields grow in byte arrays, which the allocator enlarges in place, so none is ever held twice."""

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
