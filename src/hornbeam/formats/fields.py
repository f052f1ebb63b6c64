"""Checked access to a decoded document, in which anything may be absent, of the wrong type or too large."""

import array
import re
import reprlib
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError

MAX_NESTING = 32
MAX_FEATURES = 2**27
MAX_OUTPUTS = 2**20
MAX_NODES = 2**31 - 1  # in all trees together
MAX_CATEGORIES = 2**24  # a feature's categories, and its largest code plus one, as in XGBoost
MAX_SET_BITS = 2**33  # in all categorical splits together; each has a bit per category up to its last


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise XGBoostError(f"the model has {count:,} {what}, and a model file's limit is {limit:,}")


class Ragged(NamedTuple):
    """Arrays of different lengths, one for each object, joined end to end."""

    values: NDArray[Any]
    lengths: NDArray[np.int64]

    def split(self) -> list[NDArray[Any]]:
        values = self.values
        return [values[start:stop] for start, stop in pairwise(offsets(self.lengths).tolist())]


@dataclass(frozen=True)
class Records:
    """A list of like objects, such as a file's trees, stored as one column for each key."""

    count: int
    columns: dict[str, Ragged | list[Any]]


def offsets(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Where each piece starts, then the total."""
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def ranges(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """`arange(start, start + length)` for each piece, joined."""
    bounds = offsets(lengths)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)


_NOUNS = {dict: "an object", list: "a list", str: "a string", int: "an integer", bool: "true or false"}


def field[T](parent: Any, key: str, kind: type[T], default: T | None = None) -> T:
    """`parent[key]`, which is required unless it has a default."""
    value = parent.get(key, default) if isinstance(parent, dict) else None
    if value is None:
        raise XGBoostError(f"it has no `{key}`")
    if not isinstance(value, kind):
        raise XGBoostError(f"`{key}` should be {_NOUNS.get(kind, 'a number')}, not {reprlib.repr(value)}")
    return value


def count(parent: Any, key: str, default: str | None = None) -> int:
    """`parent[key]` as a whole number, which XGBoost writes as a string."""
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
    """The objects' values by key. Only the keys that are asked for are gathered, since a file may hold any others."""

    def __init__(self, objects: list[dict[str, Any]]) -> None:
        self.objects = objects

    def get(self, key: str, default: Any = None) -> list[Any]:
        return [item.get(key, []) for item in self.objects]


def column(table: Records, key: str) -> Ragged | list[Any]:
    """Each object's value for `key`. Where there is none, it counts as an empty list."""
    return table.columns.get(key, [[]] * table.count)


def integer_column(table: Records, key: str) -> Ragged:
    """Each object's list of integers for `key`, joined. The dtype is int32 or int64."""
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
    except TypeError, OverflowError:
        raise XGBoostError(
            f"`{key}` should be a list of {'integers' if type_code == 'q' else 'numbers'}"
        ) from None
    return Ragged(np.frombuffer(joined, type_code), np.fromiter(map(len, lists), np.int64, len(lists)))
