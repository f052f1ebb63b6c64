"""The canonical form of input: what any container holds, before a model gives it a meaning."""

import sys
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from hornbeam.data.category_codes import decoded
from hornbeam.data.columns import CategoryColumn, Column, ColumnError, as_numbers, must_wait, naming_column
from hornbeam.data.containers import Contents, Values
from hornbeam.data.containers.arrays import read_array, read_sparse, to_scipy
from hornbeam.data.table import READABLE, SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import Schema
from hornbeam.pickles import PickledByName


@dataclass(frozen=True, eq=False)
class Categories(PickledByName):
    """Each feature's categories, in the order of their codes. A feature of numbers or bare codes has None."""

    names: tuple[str, ...]
    values: tuple[NDArray[Any] | None, ...]

    @classmethod
    def of(cls, schema: Schema) -> Categories:
        """The categories that a model's `schema` lists."""
        columns = range(schema.n_features)
        named = {index: each.values.copy() for index, each in schema.categories.items() if not each.coded}
        return cls(schema.names or tuple(map(str, columns)), tuple(map(named.get, columns)))

    def empty(self) -> bool:
        """Whether no feature has any categories."""
        return all(values is None for values in self.values)

    def to_arrow(self) -> list[tuple[str, Any]]:
        """A (feature name, Arrow array or None) pair for each feature."""
        import pyarrow as pa

        arrays = (None if values is None else pa.array(values) for values in self.values)
        return list(zip(self.names, arrays, strict=True))


FEATURE_TYPES = ("float", "int", "i", "q", "c")
_READABLE = frozenset(READABLE)


@dataclass(slots=True, eq=False)
class Features:
    """The columns of any input, in one form. They may share the caller's memory, so they are never written to."""

    values: Values  # a (rows, features) matrix, a list of columns, or compressed rows
    n_rows: int
    n_features: int
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None  # "c" on a column of numbers declares them to be codes
    missing: float | None = None  # None when the caller named none
    from_frame: bool = False  # a frame's numbers are values; a bare array's may be values or codes
    # The columns of dates and durations. None if the container does not say, as a bare array does not.
    time_kinds: dict[int, str] | None = None

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """Restores a pickle. One of format version 1 has no `time_kinds`."""
        for name, value in ({"time_kinds": None} | state[1]).items():
            setattr(self, name, value)

    @property
    def in_memory(self) -> bool:
        """Whether `values` holds all the rows. Otherwise only `batches` and `whole` reach them."""
        return True

    def batches(self) -> Iterator[tuple[slice, Features]]:
        """Yields each batch's row range and features, valid until the next. Data in memory is one batch."""
        yield slice(0, self.n_rows), self

    def whole(self, user: str | None = None) -> Features:
        """All the rows, in memory. If `user` names a caller, data that may not fit is refused in its name."""
        return self

    def column(self, index: int) -> Column:
        """One column of dense data."""
        assert not isinstance(self.values, SparseTable)
        return self.values[index] if isinstance(self.values, list) else self.values[:, index]

    def take(self, rows: ArrayLike | slice) -> Features:
        """A copy of some rows, given as indices, a mask or a slice."""
        rows = row_indices(rows, self.n_rows)
        values = self.values
        if isinstance(values, SparseTable):
            values = read_sparse(to_scipy(values, self.n_features)[rows]).values
        elif isinstance(values, list):
            values = [c.take(rows) if isinstance(c, CategoryColumn) else c[rows] for c in values]
        else:
            values = values[rows]
        return replace(self, values=values, n_rows=len(rows))

    def copy(self) -> Features:
        return self.map_arrays(lambda array: array.copy(order="K"))

    def map_arrays(self, convert: Callable[[NDArray[Any]], Any]) -> Features:
        """The same features with `convert` applied to each array that grows with the rows."""

        def convert_column(column: Column) -> Column:
            if not isinstance(column, CategoryColumn):
                return convert(column)
            codes = declared = convert(column.codes)
            if column.declared is not column.codes:
                declared = None if column.declared is None else convert(column.declared)
            return CategoryColumn(codes, column.values, declared)

        values = self.values
        if isinstance(values, SparseTable):
            starts = convert(values.row_starts)
            columns = convert(values.columns)
            stored = convert(values.values)
            return replace(self, values=SparseTable(starts, columns, stored, self.n_rows))
        if isinstance(values, list):
            return replace(self, values=list(map(convert_column, values)))
        return replace(self, values=convert(values))

    def with_names(self, names: Iterable[str] | None) -> Features:
        if names is None:
            return replace(self, names=None)
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise XGBoostError(f"feature_names must be a list of strings, not {names!r}.")
        return replace(self, names=_distinct(self._one_per_column("feature_names", names)))

    def with_types(self, types: Iterable[str] | str | Categories | None) -> Features:
        if types is None:
            return replace(self.with_numbers(), types=None)
        if isinstance(types, Categories):
            if self.from_frame:
                return self  # its categories are matched by value in any case
            typed = self.with_types(["q" if values is None else "c" for values in types.values])
            return typed.with_decoded(types)
        checked = self._one_per_column(
            "feature_types", [types] * self.n_features if isinstance(types, str) else types
        )
        if unknown := set(checked).difference(FEATURE_TYPES):
            raise XGBoostError(f"feature_types holds {min(unknown)!r}; use one of {FEATURE_TYPES}.")
        values = self.values
        if isinstance(values, list):
            values = list(values)
            for index, feature_type in enumerate(checked):
                try:
                    if feature_type != "c" and not must_wait(values[index]):
                        values[index] = as_numbers(values[index])
                except ColumnError as error:
                    raise XGBoostError(
                        f"{error.naming(index, self.names)} Or give it type 'c' in feature_types."
                    ) from None
        return replace(self, values=values, types=checked)

    def with_numbers(self, but: Container[int] = ()) -> Features:
        """The features with each column not of type "c" turned into plain numbers, except those in `but`."""
        if not isinstance(self.values, list) or self.types is None:
            return self
        values = list(self.values)
        for index, feature_type in enumerate(self.types):
            if feature_type != "c" and index not in but:
                with naming_column(index, self.names):
                    values[index] = as_numbers(values[index])
        return replace(self, values=values)

    def with_decoded(self, categories: Categories) -> Features:
        """The features with their category codes replaced by the categories. Sparse data is left as it is."""
        if isinstance(self.values, SparseTable) or categories.empty():
            return self
        columns = [self.column(index) for index in range(self.n_features)]
        missing = np.nan if self.missing is None else self.missing
        for index, (column, values) in enumerate(zip(columns, categories.values, strict=True)):
            if values is not None and len(values) and not isinstance(column, CategoryColumn):
                with naming_column(index, self.names):
                    columns[index] = decoded(column, values, missing)
        return replace(self, values=columns)

    def _one_per_column(self, argument: str, items: Iterable[Any]) -> tuple[str, ...]:
        strings = tuple(map(str, items))
        if len(strings) != self.n_features:
            raise XGBoostError(
                f"{argument} has {len(strings)} entries, but the data has {self.n_features} columns."
            )
        return strings


def read_features(
    data: Any,
    *,
    missing: float | None = None,
    feature_names: Iterable[str] | None = None,
    feature_types: Iterable[str] | str | Categories | None = None,
    enable_categorical: bool = True,
) -> Features:
    """Reads any supported container, without a copy where its dtype allows."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype in _READABLE and data.flags.aligned:
        features = Features(data, *data.shape)
    elif isinstance(data, Features):
        features = data
    else:
        (values, shape, names, types, time_kinds), from_frame = read_container(data)
        if time_kinds is None and (from_frame or names is not None):
            time_kinds = {}
        features = Features(values, shape[0], shape[1], names, types, None, from_frame, time_kinds)
        if names is not None and feature_names is None:
            _distinct(names)
    if missing is not None and missing == missing:
        features = replace(features, missing=_missing_value(missing))
    if feature_names is not None:
        features = features.with_names(feature_names)
    if feature_types is not None:
        features = features.with_types(feature_types)
    if not enable_categorical and isinstance(features.values, list):
        features = _without_categories(features, features.values)
    return features


def read_container(data: Any) -> tuple[Contents, bool]:
    """A container's contents, and whether it is a frame."""
    if reader := frame_reader(type(data)):
        return reader(data), True
    if sp.issparse(data):
        return read_sparse(data), False
    if not isinstance(data, np.ndarray | list | tuple) and (frame := _collect(data)) is not None:
        return read_container(frame)
    return read_array(data), False


def _find_frame_reader(cls: type) -> Callable[[Any], Contents] | None:
    """The reader for a type of frame, or None. Only libraries that are already imported can have made it."""
    pd, pl, pa = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pd and issubclass(cls, pd.DataFrame | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        from hornbeam.data.containers.pandas_frames import read_pandas

        return read_pandas
    if pl and issubclass(cls, pl.DataFrame | pl.Series):
        from hornbeam.data.containers.polars_frames import read_polars

        return read_polars
    if pa and issubclass(cls, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        from hornbeam.data.containers.arrow_frames import read_arrow

        return read_arrow
    return None


frame_reader: Callable[[type], Callable[[Any], Contents] | None] = cache(_find_frame_reader)


def row_indices(rows: ArrayLike | slice, n_rows: int) -> NDArray[np.intp]:
    if isinstance(rows, slice):
        return np.arange(*rows.indices(n_rows))
    indices = np.asarray(rows)
    if indices.dtype == bool and indices.shape == (n_rows,):
        return np.flatnonzero(indices)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise XGBoostError(f"Rows must be chosen by a list of integers, or by a mask of {n_rows} booleans.")
    if (outside := (indices < 0) | (indices >= n_rows)).any():
        raise XGBoostError(f"Row index {indices[outside][0]} is out of range for {n_rows} rows.")
    return indices.astype(np.intp, copy=False)


def _collect(data: Any) -> Any:
    """Converts a lazy frame, or another library's, to a frame that has a reader. Anything else gives None."""
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        frame = frame.to_frame()
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    native = frame.to_native()
    return native if frame_reader(type(native)) else frame.to_pandas()


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise XGBoostError(f"feature_names must be unique. Rename the duplicates: {repeated[:10]}.")
    return names


def _missing_value(missing: Any) -> float | None:
    try:
        value = float(missing)
    except TypeError, ValueError:
        raise XGBoostError(f"missing must be a number, not {missing!r}.") from None
    return value if value == value else None


def _without_categories(features: Features, columns: list[Column]) -> Features:
    types = features.types and list(features.types)
    for index, column in enumerate(columns):
        if isinstance(column, CategoryColumn):
            if types and types[index] != "c":
                continue
            if len(column.present()):
                error = ColumnError("holds categories or text. Set enable_categorical=True, or encode it.")
                raise error.naming(index, features.names)
            if types:
                types[index] = "float"
    values = [column if must_wait(column) else as_numbers(column) for column in columns]
    return replace(features, values=values, types=tuple(types) if types else None)


def sliced(array: NDArray[Any] | None, rows: slice) -> NDArray[Any] | None:
    return None if array is None else array[rows]
