"""One column of input, whichever container it came from: numbers, or categories."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.iso_text import parse_time
from hornbeam.data.table import READABLE
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import TIME_KINDS

# Up to this many rows, a Python loop over a column costs less than setting up a library's kernels.
FEW_ROWS = 32

TYPE_OF_KIND = {"b": "i", "i": "int", "u": "int", "f": "float", "m": "duration", "M": "date"}
_READABLE = frozenset(READABLE)
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}


@dataclass(slots=True, eq=False)
class CategoryColumn:
    """A dictionary-encoded column: row `i` holds `values[codes[i]]`, or is missing where its code is -1.

    Under a feature type other than "c", it holds values that only a model can turn into numbers: see `must_wait`.
    """

    codes: NDArray[Any]
    values: NDArray[Any]  # int64, float64, bool, or object holding str; may have repeats and unused entries
    # The container's own codes, if it has any. Only models from files that list no categories read them.
    declared: NDArray[Any] | None = None

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "O"

    def present(self, rows: NDArray[np.bool_] | None = None) -> NDArray[Any]:
        """The entries of `values` that the rows hold."""
        return self.values[self.used(rows)]

    def used(self, rows: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        used = np.zeros(len(self.values) + 1, bool)
        used.put(self.codes if rows is None else self.codes[rows], True)
        return used[:-1]

    def take(self, rows: NDArray[np.intp]) -> CategoryColumn:
        declared = None if self.declared is None else self.declared[rows]
        if len(self.values) <= len(rows):
            return CategoryColumn(self.codes[rows], self.values, declared)
        codes, used = without_unused(self.codes[rows])
        return CategoryColumn(codes, self.values[used], declared)


Column = NDArray[Any] | CategoryColumn
Typed = tuple[Column, str]  # a column and its feature type, which may also be "date" or "duration"


class ColumnError(Exception):
    """What is wrong with a column. The caller knows the column's name and puts it in front."""

    def naming(self, column: int, names: Sequence[str] | None) -> XGBoostError:
        return XGBoostError(f"Column {column if names is None else repr(names[column])} {self}")


@contextmanager
def naming_column(column: int, names: Sequence[str] | None) -> Iterator[None]:
    """Turns a `ColumnError` in the block into an error that names the column."""
    try:
        yield
    except ColumnError as error:
        raise error.naming(column, names) from None


def unsupported(dtype: object) -> ColumnError:
    return ColumnError(
        f"has type {dtype}, which is not supported. Convert it to numbers or text, or drop it."
    )


def readable(array: NDArray[Any]) -> NDArray[Any]:
    """The values in a dtype that kernels can read. An array that already has one is not copied."""
    dtype = array.dtype
    if dtype in _READABLE:
        return array if array.flags.aligned else array.copy()
    if dtype.kind == "b" or (dtype == np.int8 and array.min(initial=0) >= 0):
        return array.view(np.uint8)
    if dtype.kind in "mM":
        return seconds(array)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return array.astype(np.float32 if dtype.itemsize <= 4 else np.float64)
    if dtype.kind in "iu":
        if np.can_cast(dtype, np.int32):
            return array.astype(np.int32)
        return array.astype(np.int64 if int(array.max(initial=0)) < 2**63 else np.float64)
    if dtype.kind == "c":
        raise ColumnError("holds complex numbers. Complex data not supported: split it into real columns.")
    raise unsupported(dtype)


def seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """Dates as seconds since 1970, and durations as seconds, with the same bits from any unit."""
    dtype, per_second = _ticks_of(times.dtype)
    ticks = times.astype(dtype, copy=False)
    whole, rest = np.divmod(ticks.view(np.int64), per_second)
    result = whole + rest / per_second
    result[np.isnat(ticks)] = np.nan
    return result


@cache
def _ticks_of(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """The dtype that holds such times exactly, in seconds or a finer unit, and its ticks per second."""
    unit = np.datetime_data(dtype)[0]
    return np.dtype(f"{dtype.kind}8[{unit if unit in _TICKS_PER_SECOND else 's'}]"), _TICKS_PER_SECOND.get(
        unit, 1
    )


def with_nulls(array: NDArray[Any], null: NDArray[np.bool_]) -> NDArray[Any]:
    """Readable values with NaN where `null` is set."""
    if not null.any():
        return readable(array)
    exact_in_float32 = np.can_cast(array.dtype, np.float32)
    result = readable(array).astype(np.float32 if exact_in_float32 else np.float64)
    result[null] = np.nan
    return result


def is_large(numbers: NDArray[Any]) -> bool:
    """Whether any number reaches 2**53, past which float64 cannot tell neighbouring integers apart."""
    return numbers.itemsize == 8 and bool((np.abs(numbers) >= 2**53).any())


def unrounded(numbers: NDArray[Any], integers: Callable[[], NDArray[Any]]) -> Column:
    """Restores large integers that were rounded when nulls made their column float. Other columns pass through.

    They may be category ids, so they are kept exact in a CategoryColumn. `integers` gives the non-null originals.
    """
    if numbers.dtype.kind != "f" or not is_large(numbers):
        return numbers
    values, present = integers(), numbers == numbers
    if values.dtype.kind not in "iu" or int(values.max()) >= 2**63:
        return numbers
    return CategoryColumn(np.where(present, np.cumsum(present) - 1, -1), values.astype(np.int64))


def must_wait(column: Column) -> bool:
    """Whether the column holds what only a model can turn into numbers: large integers, or dates as text."""
    if not isinstance(column, CategoryColumn) or not len(values := column.present()):
        return False
    if column.is_text:
        return any(parse_time(values[0], kind) is not None for kind in TIME_KINDS)
    return values.dtype.kind == "i" and is_large(values)


def joined_values(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenates lists of categories. Floats cannot join integers that float64 would round."""
    values = np.concatenate([part for part in parts if len(part)] or parts)
    if values.dtype.kind == "f" and any(part.dtype.kind == "i" and is_large(part) for part in parts):
        raise ColumnError("has both floats and integers beyond 2^53 as categories. Give it one type.")
    return values


def without_unused(codes: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Renumbers the codes that occur from 0. Returns the new codes, and the old code that each stands for.

    Its cost depends on the number of rows, not on the size of the dictionary.
    """
    if len(codes) == 1:
        return (np.zeros(1, np.intp), codes) if codes[0] >= 0 else (np.full(1, -1), codes[:0])
    used, renumbered = np.unique(codes, return_inverse=True)
    if len(used) and used[0] < 0:
        return renumbered - 1, used[1:]
    return renumbered, used


def categorical(codes: NDArray[Any], dictionary: Typed, declared: NDArray[Any] | None) -> Typed:
    """A column from codes into a dictionary, which was itself read as a column."""
    values, feature_type = dictionary
    if isinstance(values, CategoryColumn):
        if values.codes.tolist() != list(range(len(values.codes))):
            codes = np.append(values.codes, -1).take(codes)
        return CategoryColumn(codes, values.values, declared), "c"
    if values.dtype.kind == "f":
        if feature_type == "int" and is_large(values):
            raise ColumnError("has integer categories too large to tell apart. Convert them to text.")
        if not (present := values == values).all():
            codes = np.append(np.where(present, np.cumsum(present) - 1, -1), -1).take(codes)
            values = values[present]
    values = values.astype({"i": bool, "int": np.int64}.get(feature_type, np.float64))
    return CategoryColumn(codes, values, declared), feature_type if feature_type in TIME_KINDS else "c"


def as_numbers(column: Column) -> NDArray[Any]:
    """Numeric categories as their values. A column with no values at all counts as numeric."""
    if not isinstance(column, CategoryColumn):
        return column
    if not column.is_text:
        return np.append(column.values, np.nan).take(column.codes)
    if len(text := column.present()):
        raise ColumnError(f"holds text ({text[0]!r}) where numbers are expected. Convert it to numbers.")
    return np.full(len(column.codes), np.nan, np.float32)


def is_missing(values: NDArray[Any], missing: float) -> NDArray[np.bool_]:
    """Marks the values that are NaN, `missing`, or `missing` rounded to float32. Kernels follow the same rule."""
    found = values != values
    if missing == missing:
        with np.errstate(over="ignore"):
            for marker in {missing, float(np.float32(missing))}:
                found |= values == np.float64(marker)
    return found


def count_present(column: Column, missing: float) -> int:
    if isinstance(column, CategoryColumn):
        return int(np.append(~is_missing(column.values, missing), False)[column.codes].sum())
    return column.size - int(np.count_nonzero(is_missing(column, missing)))
