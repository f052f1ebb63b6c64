"""Reads columns of Python objects: text, numbers, dates and every spelling of null."""

import datetime as dt
import enum
import math
import numbers
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import CategoryColumn, ColumnError, Typed, seconds, unrounded
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import TIME_KINDS

_GLANCE = 16
_EPOCH = dt.datetime(1970, 1, 1)
# Recognised by name, so that pandas need not be imported.
_KIND_BY_NAME = dict.fromkeys(("NoneType", "NAType", "NaTType", "MaskedConstant"), "null")
_KIND_BY_NAME |= {"Period": "date", "Interval": "text"}


def read_objects(items: list[Any]) -> Typed:
    if str in map(type, items[:_GLANCE]):
        return _read_text(items), "c"  # saves a pass over the commonest kind of column
    kinds = set(map(_kind, set(map(type, items))))
    if "other" in kinds:
        _refuse_unreadable(items)
    if "text" in kinds or all(map(_is_null, items)):
        return _read_text(items), "c"
    for kind in sorted(kinds.intersection(TIME_KINDS)):
        if any(_kind(type(item)) == kind and not _is_null(item) for item in items):
            _refuse_mixture(items, kind, f"{kind}s")
            return np.array([math.nan if _is_null(item) else seconds_of(item) for item in items]), kind
        items = [math.nan if _kind(type(item)) == kind else item for item in items]
        kinds.add("null")
    feature_type = "float" if "float" in kinds else "int" if "int" in kinds else "i"
    if "null" in kinds:
        items = [math.nan if _kind(type(item)) == "null" else item for item in items]
    try:
        values = np.array(items, np.float64 if kinds & {"float", "null"} else np.int64)
    except OverflowError, ValueError:
        values = np.array(list(map(_to_float, items)))
    return unrounded(values, lambda: _integers(items)), feature_type


def read_strings(items: list[str | None]) -> CategoryColumn:
    """Encodes a short list of strings and nulls as a column."""
    if len({*items, None}) > len(items):  # all are distinct strings, as in a dictionary or a single row
        return CategoryColumn(np.arange(len(items)), np.array(items, object))
    return _read_text(items)


class UnreadableValue(ColumnError):
    """A cell of a type that has no meaning as a feature."""

    def naming(self, column: int, names: Any) -> _CellTypeError:
        return _CellTypeError(*super().naming(column, names).args)


class _CellTypeError(XGBoostError, TypeError):
    """The error for an unreadable cell. It is also a TypeError, which scikit-learn's callers expect."""


def _classify(cls: type) -> str:
    if issubclass(cls, str | bytes | enum.Enum) and not issubclass(cls, int):
        return "text"
    if cls.__name__ in _KIND_BY_NAME:
        return _KIND_BY_NAME[cls.__name__]
    if issubclass(cls, dt.date | np.datetime64):
        return "date"
    if issubclass(cls, dt.time | dt.timedelta | np.timedelta64):
        return "duration"
    if issubclass(cls, bool | np.bool_):
        return "bool"
    if issubclass(cls, numbers.Integral):
        return "int"
    return "float" if issubclass(cls, numbers.Real | Decimal) else "other"


_kind: Callable[[type], str] = lru_cache(maxsize=256)(_classify)


def _is_null(item: Any) -> bool:
    if isinstance(item, Decimal):
        return item.is_nan()
    return _kind(type(item)) == "null" or bool(item != item)


def _refuse_mixture(items: list[Any], kind: str, described: str) -> None:
    """Raises if values of `kind` are mixed with others. The rarer sort is named first, as the likelier mistake."""
    fitting: list[int] = []
    strays: list[int] = []
    for row, item in enumerate(items):
        if not _is_null(item):
            (fitting if _kind(type(item)) == kind else strays).append(row)
    if fitting and strays:
        rare, common = sorted((fitting, strays), key=len)
        raise ColumnError(
            f"mixes {described} with other values: row {rare[0]} holds {items[rare[0]]!r} and row "
            f"{common[0]} holds {items[common[0]]!r}. Convert the whole column to one type."
        )


def _refuse_unreadable(items: list[Any]) -> None:
    for row, item in enumerate(items):
        if _kind(type(item)) == "other":
            raise UnreadableValue(
                f"holds a {type(item).__name__} in row {row}, but each argument must be a string, "
                "a number or a date. Convert the column, or drop it."
            )


def _read_text(items: list[Any]) -> CategoryColumn:
    first_seen: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(first_seen.__getitem__, items), np.int32, len(items))
    except TypeError:  # something unhashable
        _refuse_unreadable(items)
        _refuse_mixture(items, "text", "text")
        raise
    values: list[str] = []
    renumbered = []
    for item in first_seen:
        kind = _kind(type(item))
        renumbered.append(len(values) if kind == "text" else -1)
        if kind == "text":
            values.append(item if type(item) is str else _text(item))
        elif kind == "other" or not _is_null(item):
            _refuse_unreadable(items)
            _refuse_mixture(items, "text", "text")
    if len(values) < len(first_seen):
        codes = np.array(renumbered, np.int32).take(codes)
    return CategoryColumn(codes, np.array(values, object))


def _text(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="surrogateescape")
    if isinstance(item, str):
        return str.__str__(item)
    if isinstance(item, enum.Enum):
        return item.name
    # An interval. Its ends are spelled alike whether a null has turned them into floats or not.
    left, right = (int(e) if isinstance(e, float) and e.is_integer() else e for e in (item.left, item.right))
    return f"{'[' if item.closed_left else '('}{left}, {right}{']' if item.closed_right else ')'}"


def _integers(items: list[Any]) -> NDArray[Any]:
    """The non-null numbers as integers. If any is a fraction or may have been rounded, the array is float instead."""

    def exact(number: Any) -> int | float:
        largest = 2**63 if isinstance(number, numbers.Integral | Decimal) else 2**53
        return int(number) if -largest < number < largest and number == int(number) else math.nan

    return np.array([exact(item) for item in items if not _is_null(item)])


def _to_float(number: Any) -> float:
    try:
        return math.nan if _is_null(number) else float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def seconds_of(item: Any) -> float:
    if isinstance(item, np.generic):
        return float(seconds(np.array([item]))[0])
    item = getattr(item, "start_time", item)  # a period
    if isinstance(item, dt.time):
        item = dt.datetime.combine(_EPOCH, item)
    if isinstance(item, dt.datetime):
        item = item - (_EPOCH if item.utcoffset() is None else _EPOCH.replace(tzinfo=dt.UTC))
    elif isinstance(item, dt.date):
        item = item - _EPOCH.date()
    nanoseconds = item.microseconds * 1000 + getattr(item, "nanoseconds", 0)
    return item.days * 86400 + item.seconds + nanoseconds / 10**9
