"""Reads Polars frames, without needing Arrow."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.data.columns import FEW_ROWS, CategoryColumn, Typed, is_large, readable, unrounded, unsupported
from hornbeam.data.containers import Contents, read_columns
from hornbeam.data.containers.objects import read_objects, read_strings

_NUMBERS: dict[type, str] = {
    pl.Float32: "float",
    pl.Float64: "float",
    pl.Date: "date",
    pl.Datetime: "date",
    pl.Duration: "duration",
    **dict.fromkeys(
        (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64), "int"
    ),
}
_TEXT = (pl.String, pl.Categorical, pl.Enum)


def read_polars(frame: pl.DataFrame | pl.Series) -> Contents:
    if isinstance(frame, pl.Series):
        frame = frame.to_frame()
    if 0 < frame.height <= FEW_ROWS:
        kinds = list(map(type, frame.dtypes))
        if set(kinds) <= {pl.Float64, pl.Float32, pl.Int32}:  # one call, and float64 holds them all exactly
            types = tuple(map(_NUMBERS.__getitem__, kinds))
            return Contents(np.array(frame.rows(), np.float64), frame.shape, tuple(frame.columns), types)
    return read_columns(frame.get_columns(), _read_column, frame.height, frame.columns)


def _read_column(series: pl.Series) -> Typed:
    dtype = series.dtype
    if feature_type := _NUMBERS.get(type(dtype)):
        numbers = readable(series.to_numpy())
        if feature_type == "int" and numbers.dtype.kind == "f":
            return unrounded(numbers, lambda: series.drop_nulls().to_numpy()), feature_type
        return numbers, feature_type
    if isinstance(dtype, _TEXT):
        declared = _codes(series) if isinstance(dtype, pl.Enum) else None
        column = _read_text(series)
        return CategoryColumn(column.codes, column.values, declared), "c"
    if isinstance(dtype, pl.Boolean):
        return readable((series.cast(pl.Float32) if series.has_nulls() else series).to_numpy()), "i"
    if isinstance(dtype, pl.Decimal):
        # By way of text, which rounds correctly.
        numbers = readable(series.cast(pl.String).cast(pl.Float64).to_numpy())
        return read_objects(series.to_list()) if is_large(numbers) else (numbers, "float")
    if dtype.is_nested():
        raise unsupported(dtype)
    return read_objects(series.to_list())


def _read_text(series: pl.Series) -> CategoryColumn:
    if len(series) <= FEW_ROWS:
        return read_strings(series.to_list())
    distinct = series.unique().drop_nulls().cast(pl.String)
    return CategoryColumn(_codes(series.cast(pl.Enum(distinct))), np.array(distinct.to_list(), object))


def _codes(series: pl.Series) -> NDArray[np.int32]:
    codes = series.to_physical().to_numpy()
    return (np.fmax(codes, -1) if codes.dtype.kind == "f" else codes).astype(np.int32)  # a null is NaN
