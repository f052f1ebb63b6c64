"""Reads pandas frames from their internal blocks, since making a Series per column costs more than predicting a row."""

from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hornbeam.data.columns import (
    FEW_ROWS,
    TYPE_OF_KIND,
    ColumnError,
    Typed,
    categorical,
    readable,
    unrounded,
    with_nulls,
    without_unused,
)
from hornbeam.data.containers import Contents, contents_of
from hornbeam.data.containers.arrays import read_numpy_column
from hornbeam.data.containers.objects import read_objects

_PLAIN_TYPES = {dtype: TYPE_OF_KIND[dtype.kind] for dtype in map(np.dtype, "?bhiqBHIQefd")}
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def read_pandas(frame: Any) -> Contents:
    if not isinstance(frame, pd.DataFrame):
        frame = (frame if isinstance(frame, pd.Series) else pd.Series(frame)).to_frame()
    names = _names(frame.columns)
    try:
        return _read_blocks(frame, names)
    except AttributeError:  # blocks are private to pandas, so a release may rename them
        return _read_series(frame, names)


def _read_series(frame: pd.DataFrame, names: tuple[str, ...]) -> Contents:
    columns, types = [], []
    for place, (_, series) in enumerate(frame.items()):
        try:
            column, feature_type = _read_column(series.array)
        except ColumnError as error:
            raise error.naming(place, names) from None
        columns.append(column)
        types.append(feature_type)
    return contents_of(columns, types, len(frame), names)


def _read_blocks(frame: pd.DataFrame, names: tuple[str, ...]) -> Contents:
    shape, manager = (len(frame), len(names)), frame._mgr  # noqa: SLF001
    blocks = manager.blocks
    if shape[0] <= FEW_ROWS and len(blocks) > 1 and (stacked := _stack_numbers(manager)):
        return Contents(stacked[0], shape, names, stacked[1])
    columns: list[Any] = [None] * len(names)
    types = [""] * len(names)
    for block in blocks:
        values, places = block.values, block.mgr_locs
        if type(values) is np.ndarray and values.dtype.kind in "biuf":
            values, feature_type = readable(values), TYPE_OF_KIND[values.dtype.kind]
            if len(values) == len(names) and places.is_slice_like and places.as_slice.step == 1:
                return Contents(values.T, shape, names, (feature_type,) * len(names))
            for at, place in enumerate(places.as_array.tolist()):
                columns[place], types[place] = values[at], feature_type
            continue
        for at, place in enumerate(places.as_array.tolist()):
            try:
                columns[place], types[place] = _read_column(values[at] if values.ndim == 2 else values)
            except ColumnError as error:
                raise error.naming(place, names) from None
    return contents_of(columns, types, shape[0], names)


def _stack_numbers(manager: Any) -> tuple[NDArray[np.float64], tuple[str, ...]] | None:
    """Stacks the blocks into one matrix with its types, or gives None. A frame from a file has a block per column."""
    arrays = [block.values for block in manager.blocks]
    if set(map(type, arrays)) != {np.ndarray}:
        return None
    types = [_PLAIN_TYPES.get(array.dtype) for array in arrays]
    if None in types:
        return None
    block_of = manager.blknos
    first_rows = np.fromiter(accumulate(map(len, arrays), initial=0), np.intp)
    matrix = np.concatenate(arrays, dtype=np.float64).take(first_rows[block_of] + manager.blklocs, axis=0)
    if "int" in types and (np.abs(matrix) >= 2**53).any():
        return None  # such an integer may be an id that is matched with categories, so must not be rounded
    return matrix.T, itemgetter(*block_of.tolist())(types)


def _names(labels: pd.Index) -> tuple[str, ...]:
    if isinstance(labels, pd.MultiIndex):
        return tuple(" ".join(map(str, parts)) for parts in labels)
    array = labels.array
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return tuple(map(str, array.__arrow_array__().to_pylist()))
    return tuple(map(str, labels.tolist()))


def _read_column(array: Any) -> Typed:
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        from hornbeam.data.containers.arrow_frames import read_arrow_column

        return read_arrow_column(array.__arrow_array__())
    if isinstance(array, pd.Categorical):
        codes, dictionary = array.codes, array.categories.array
        if len(dictionary) > max(len(codes), 32):
            codes, used = without_unused(codes)
            dictionary = dictionary.take(used)
        return categorical(codes, _read_column(dictionary), array.codes)
    if isinstance(array, _MASKED):
        values = array.to_numpy(array.dtype.numpy_dtype, na_value=0)
        numbers, feature_type = with_nulls(values, null := array.isna()), TYPE_OF_KIND[values.dtype.kind]
        return unrounded(numbers, lambda: values[~null]) if feature_type == "int" else numbers, feature_type
    if isinstance(array, pd.arrays.PeriodArray):
        array = array.to_timestamp()
    if isinstance(array, pd.arrays.DatetimeArray):
        return read_numpy_column(np.asarray(array, f"datetime64[{array.unit}]"))  # in UTC
    if isinstance(array, pd.arrays.IntervalArray):
        codes, distinct = array.factorize()
        return categorical(codes, read_objects(list(distinct)), None)
    return read_numpy_column(np.asarray(array))
