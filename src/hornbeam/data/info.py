"""What comes with the features: labels, weights, margins and query groups."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.data.columns import ColumnError, as_numbers
from hornbeam.data.containers.arrays import to_array, to_scipy
from hornbeam.data.features import read_container
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError

Floats = NDArray[np.float64]
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, slots=True, eq=False)
class RowInfo:
    """A data set's labels, weights, margins and groups, as checked copies; None where unset. `updated` builds one."""

    label: Floats | None = None  # (rows, targets)
    weight: Floats | None = None  # (rows,), or one per group
    base_margin: Floats | None = None  # (rows, outputs)
    group_starts: NDArray[np.int64] | None = None  # each group's first row, then the number of rows
    label_lower_bound: Floats | None = None  # (rows,)
    label_upper_bound: Floats | None = None  # (rows,)
    feature_weights: Floats | None = None  # (features,)

    def updated(
        self, n_rows: int, n_features: int, *, groups_may_follow: bool = False, **given: Any
    ) -> RowInfo:
        """A copy with fields set from any containers. None leaves a field alone; an empty list clears it.

        Groups are given as `group` (sizes), `qid` (an id per row) or `group_starts`. With `groups_may_follow`,
        there may be fewer weights than rows, and the caller must call `check_weights` before using them.
        """
        given = {name: data for name, data in given.items() if data is not None}
        if "group" in given and "qid" in given:
            raise XGBoostError("Give either group or qid, not both.")
        changes: dict[str, Any] = {}
        for name, data in given.items():
            if name in ("group", "qid", "group_starts"):
                changes["group_starts"] = _read_groups(name, data, n_rows)
            elif name == "feature_weights":
                changes[name] = _read_feature_weights(data, n_features)
            else:
                changes[name] = _read_row_field(name, data, n_rows)
        info = replace(self, **changes)
        if not (groups_may_follow and info.awaits_groups(n_rows)):
            info.check_weights(n_rows)
        return info

    def awaits_groups(self, n_rows: int) -> bool:
        return self.weight is not None and len(self.weight) < n_rows and self.group_starts is None

    def check_weights(self, n_rows: int) -> None:
        if self.weight is not None and len(self.weight) != n_rows and not self._weighs_groups():
            groups = "" if self.group_starts is None else f" in {len(self.group_starts) - 1} groups"
            raise XGBoostError(
                f"weight has {len(self.weight)} values, but the data has {n_rows} rows{groups}. "
                "Give one a row, or set the groups and give one a group."
            )

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The fields that are set, by name."""
        return {f.name: array for f in fields(self) if (array := getattr(self, f.name)) is not None}

    def row_weight(self) -> Floats | None:
        if self.weight is None or self.group_starts is None or not self._weighs_groups():
            return self.weight
        return np.repeat(self.weight, np.diff(self.group_starts))

    def group_weight(self) -> Floats | None:
        """One weight per group. Weights given by row must agree within each group."""
        if self.weight is None or self.group_starts is None or self._weighs_groups():
            return self.weight
        first = self.weight[self.group_starts[:-1]]
        differs = np.repeat(first, np.diff(self.group_starts)) != self.weight
        _refuse_any(differs, self.weight, "weight", "Ranking takes one weight a group.")
        return first

    def take(self, rows: NDArray[np.intp]) -> RowInfo:
        """The info of the chosen rows. Groups are kept if the rows of each stay together."""
        taken = {name: array[rows] for name, array in self.arrays().items() if name in _BY_ROW}
        weight, starts = self.row_weight(), None
        if weight is not None:
            weight = weight[rows]
        if self.group_starts is not None and len(rows):
            groups = np.searchsorted(self.group_starts, rows, side="right")
            runs = _run_starts(groups)
            if len(runs) - 1 == len(np.unique(groups)):
                starts = runs
                if weight is not None and self._weighs_groups():
                    weight = weight[runs[:-1]]
        return RowInfo(weight=weight, group_starts=starts, feature_weights=self.feature_weights, **taken)

    def check_trainable(self, n_rows: int, needs_labels: bool = True) -> None:
        if n_rows == 0:
            raise XGBoostError(
                "The training data has no rows: found 0 sample(s), and at least 1 is required."
            )
        bounded = self.label_lower_bound is not None and self.label_upper_bound is not None
        if needs_labels and self.label is None and not bounded:
            raise XGBoostError("The training data has no labels. Pass label= (or both label bounds).")
        if self.weight is not None and not self.weight.any():
            raise XGBoostError("Every weight is zero. At least one row needs a non-zero weight.")

    def _weighs_groups(self) -> bool:
        starts = self.group_starts
        return self.weight is not None and starts is not None and len(self.weight) == len(starts) - 1


_BY_ROW = ("label", "base_margin", "label_lower_bound", "label_upper_bound")


def read_numbers(data: Any, name: str) -> Floats:
    """Any 1-D or 2-D container of numbers as a new, contiguous (rows, columns) array. Nulls become NaN."""
    if isinstance(data, list | tuple | range | np.ndarray) or not _is_tabular(data):
        data = to_array(data)
        if data.ndim not in (1, 2):
            raise XGBoostError(f"{name} must be a 1-D or 2-D array of numbers, but has shape {data.shape}.")
        data = data[:, None] if data.ndim == 1 and not data.dtype.names else data
    try:
        values, shape, names, *_ = read_container(data)[0]
    except XGBoostError as error:
        raise XGBoostError(f"Cannot read {name}. {error}") from None
    if isinstance(values, SparseTable):
        values = to_scipy(values, shape[1]).toarray()
    if isinstance(values, np.ndarray):
        return np.array(values, np.float64, order="C")
    result = np.empty(shape)
    for index, column in enumerate(values):
        try:
            result[:, index] = as_numbers(column)
        except ColumnError as error:
            where = f"{name} {error}" if len(values) == 1 else f"In {name}: {error.naming(index, names)}"
            raise XGBoostError(where) from None
    return result


def read_vector(data: Any, name: str) -> Floats:
    """As `read_numbers`, for a container with one column or one row."""
    values = read_numbers(data, name)
    if min(values.shape) > 1:
        raise XGBoostError(f"{name} must be 1-D, but has shape {values.shape}.")
    return values.reshape(-1)


def _is_tabular(data: Any) -> bool:
    return sp.issparse(data) or any(hasattr(type(data), name) for name in ("columns", "isna", "null_count"))


def _refuse_any(
    bad: NDArray[np.bool_], values: NDArray[Any], name: str, advice: str, unit: str = "row"
) -> None:
    if bad.any():
        place = tuple(np.argwhere(bad)[0])
        raise XGBoostError(
            f"{name} holds {str(values[place]).replace('nan', 'NaN')} at {unit} {place[0]}. {advice}"
        )


def _require_range(values: Floats, least: float, name: str, unit: str = "row") -> None:
    if values.size and not (values.min() >= least and values.max() <= _LARGEST):  # NaN fails both
        advice = f"It must be finite{', not negative' if least == 0 else ''} and within the float32 range."
        _refuse_any(~((values >= least) & (values <= _LARGEST)), values, name, advice, unit)


def _read_row_field(name: str, data: Any, n_rows: int) -> Floats | None:
    if name != "weight" and name not in _BY_ROW:
        raise XGBoostError(f"Unknown field {name!r}.")
    values = read_numbers(data, name) if name in ("label", "base_margin") else read_vector(data, name)
    if not values.size and n_rows:
        return None
    if name == "weight":
        _require_range(values, 0, name)
        return values
    if name == "base_margin" and n_rows and values.shape[1] == 1 and len(values) % n_rows == 0:
        values = values.reshape(n_rows, -1)  # several outputs' margins may come flat, row by row
    if len(values) != n_rows:
        raise XGBoostError(f"{name} has {len(values)} rows, but the data has {n_rows}. They must be equal.")
    if values.ndim == 1:
        _refuse_any(np.isnan(values), values, name, "Use an infinite value for an open bound.")
    else:
        _require_range(values, -_LARGEST, name)
    return values


def _read_feature_weights(data: Any, n_features: int) -> Floats | None:
    values = read_vector(data, "feature_weights")
    if not len(values):
        return None
    if len(values) != n_features:
        raise XGBoostError(
            f"feature_weights has {len(values)} values, but the data has {n_features} columns."
        )
    _require_range(values, 0, "feature_weights", "feature")
    return values


def _read_groups(name: str, data: Any, n_rows: int) -> NDArray[np.int64] | None:
    values: NDArray[Any] = read_vector(data, name)
    if not len(values):
        return None
    if name == "qid":
        if len(values) != n_rows:
            raise XGBoostError(f"qid has {len(values)} values, but the data has {n_rows} rows.")
        _refuse_any(np.isnan(values), values, name, "Every row needs a query id.")
        if np.abs(values).max() >= 2**53:
            values = np.asarray(data).reshape(-1)  # float64 would merge neighbouring ids
        falls = np.append(False, values[1:] < values[:-1])
        _refuse_any(falls, values, name, "qid must be sorted in non-decreasing order along with the data.")
        return _run_starts(values)
    sizes = values if name == "group" else np.diff(values)
    bad = ~(sizes >= 1) | (sizes != np.trunc(sizes))
    _refuse_any(bad, sizes, "group", "Group sizes must be positive whole numbers.", "position")
    if sizes.sum() != n_rows:
        raise XGBoostError(f"The group sizes add up to {sizes.sum():.0f}, but the data has {n_rows} rows.")
    return np.append(0, np.cumsum(sizes)).astype(np.int64)


def _run_starts(ids: NDArray[Any]) -> NDArray[np.int64]:
    return np.flatnonzero(np.concatenate([[True], ids[1:] != ids[:-1], [True]])).astype(np.int64)
