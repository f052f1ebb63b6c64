"""NumPy arrays, nested lists and whatever else NumPy can convert."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import (
    TYPE_OF_KIND,
    CategoryColumn,
    Column,
    ColumnError,
    Typed,
    as_numbers,
    readable,
    unrounded,
    with_nulls,
)
from hornbeam.data.containers import Contents, read_columns
from hornbeam.data.containers.objects import read_objects
from hornbeam.errors import XGBoostError

_OBJECT_KINDS = "OUST"


def to_array(data: Any) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise XGBoostError(f"The rows of the data must all have the same length: {error}") from None
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        return np.array(data, object)  # NumPy has turned any numbers among the text into text
    return array


def read_array(data: Any) -> Contents:
    array = to_array(data)
    if (fields := array.dtype.names) and array.ndim == 1:
        return read_columns((array[name] for name in fields), read_numpy_column, len(array), fields)
    if array.ndim == 0 and array.dtype.kind == "O":
        raise TypeError(f"Cannot read data of type {type(data).__name__}. Pass an array, matrix or frame.")
    if array.ndim != 2:
        raise XGBoostError(
            f"Expected a 2-D array of rows and columns, got {array.ndim}-D with shape {array.shape}. Reshape "
            "your data with .reshape(1, -1) if it is one row, or .reshape(-1, 1) if it is one feature."
        )
    if array.dtype.kind not in _OBJECT_KINDS:
        is_time = array.dtype.kind in "mM"
        kinds = dict.fromkeys(range(array.shape[1]), TYPE_OF_KIND[array.dtype.kind]) if is_time else None
        try:
            return Contents(_read_numbers(array), array.shape, time_kinds=kinds)
        except ColumnError as error:
            raise XGBoostError(f"The data {error}") from None
    contents = read_columns(array.T, read_numpy_column, len(array), None)
    columns = cast(list[Column], contents.values)
    if any(
        isinstance(column, CategoryColumn) and column.is_text and len(column.values) for column in columns
    ):
        return contents
    return Contents([as_numbers(column) for column in columns], array.shape, time_kinds=contents.time_kinds)


def read_numpy_column(array: NDArray[Any]) -> Typed:
    if array.ndim != 1:
        raise ColumnError("holds several values a row. Give each its own column.")
    if array.dtype.kind in _OBJECT_KINDS:
        return read_objects(array.tolist())
    if isinstance(array, np.ma.MaskedArray) and array.dtype.kind in "iu":
        return unrounded(_read_numbers(array), array.compressed), "int"
    return _read_numbers(array), TYPE_OF_KIND[array.dtype.kind]


def _read_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if isinstance(array, np.ma.MaskedArray):
        return with_nulls(np.asarray(array), np.ma.getmaskarray(array))
    return readable(array)
