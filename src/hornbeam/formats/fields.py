"""Checked access to a decoded document, in which anything may be absent or of the wrong type."""

import array
import re
import reprlib
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats.records import Ragged, Records

T = TypeVar("T")

_NOUNS = {dict: "an object", list: "a list", str: "a string", int: "an integer", bool: "true or false"}


def field(parent: Any, key: str, kind: type[T], default: T | None = None) -> T:
    """`parent[key]`, which is required unless it has a default."""
    value = parent.get(key, default) if isinstance(parent, dict) else None
    if value is None:
        raise XGBoostError(f"it has no `{key}`")
    if not isinstance(value, kind):
        raise XGBoostError(f"`{key}` should be {_NOUNS.get(kind, 'a number')}, not {reprlib.repr(value)}")
    return value


def count(parent: Any, key: str, default: str | None = None) -> int:
    """A whole number, which parameter objects spell as a string."""
    text = field(parent, key, str, default)
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise XGBoostError(f"`{key}` should be a whole number, not {reprlib.repr(text)}")
    return int(text)


def strings(parent: Any, key: str) -> list[str]:
    items = field(parent, key, list, [])
    if not all(isinstance(item, str) for item in items):
        raise XGBoostError(f"`{key}` should be a list of strings")
    return items


def integers(parent: Any, key: str) -> NDArray[np.int64]:
    return _joined([field(parent, key, object)], key, "q").values


def floats(parent: Any, key: str) -> NDArray[np.float32]:
    return to_float32(_joined([field(parent, key, object)], key, "d").values)


def doubles(parent: Any, key: str) -> NDArray[np.float64]:
    return _joined([field(parent, key, object)], key, "d").values


def to_float32(values: Any) -> NDArray[np.float32]:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(values, np.float32)


def records(parent: Any, key: str) -> Records:
    if isinstance(parent, dict) and isinstance(parent.get(key), Records):
        return parent[key]
    objects = field(parent, key, list)
    if not all(isinstance(item, dict) for item in objects):
        raise XGBoostError(f"`{key}` should be a list of objects")
    return Records(len(objects), _LazyColumns(objects))


class _LazyColumns(dict[str, Any]):
    """Gathers only the keys that are asked for, since a file may hold any number of others."""

    def __init__(self, objects: list[dict[str, Any]]) -> None:
        self.objects = objects

    def get(self, key: str, default: Any = None) -> list[Any]:
        return [item.get(key, []) for item in self.objects]


def column(table: Records, key: str) -> Ragged | list[Any]:
    """Each object's value for `key`. Where there is none, it counts as an empty list."""
    return table.columns.get(key, [[]] * table.count)


def integer_column(table: Records, key: str) -> Ragged:
    """Values come in a type that int64 can hold, not always int64 itself."""
    found = column(table, key)
    if not isinstance(found, Ragged):
        return _joined(found, key, "q")
    if found.values.dtype.kind == "f":
        raise XGBoostError(f"`{key}` should be a list of integers")
    return Ragged(found.values.astype(np.result_type(found.values.dtype, np.int32)), found.lengths)


def float_column(table: Records, key: str) -> Ragged:
    found = column(table, key)
    values, lengths = found if isinstance(found, Ragged) else _joined(found, key, "d")
    return Ragged(to_float32(values), lengths)


def _joined(lists: list[Any], key: str, type_code: str) -> Ragged:
    # `array` refuses strings, nulls and fractions that NumPy would quietly convert.
    joined = array.array(type_code)
    try:
        for items in lists:
            joined.fromlist(items.tolist() if isinstance(items, np.ndarray) else items)
    except (TypeError, OverflowError):
        raise XGBoostError(
            f"`{key}` should be a list of {'integers' if type_code == 'q' else 'numbers'}"
        ) from None
    return Ragged(np.frombuffer(joined, type_code), np.fromiter(map(len, lists), np.int64, len(lists)))
