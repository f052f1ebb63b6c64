"""Reads rows that come by name, as a server gets them: a dict, a list of dicts, or a dict of lists."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import nan
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hornbeam.data.containers import read_columns
from hornbeam.data.containers.arrays import read_numpy_column
from hornbeam.data.containers.objects import read_objects, seconds_of
from hornbeam.data.features import Features
from hornbeam.data.iso_text import parse_time
from hornbeam.data.table import DenseTable
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import Schema

FEW_RECORDS = 64
_SEVERAL = list, tuple, np.ndarray


def is_records(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return len(data) > 0 and isinstance(data[0], Mapping)
    return type(data) is not np.ndarray and isinstance(data, Mapping) and not hasattr(data, "shape")


def by_name(data: Any, names: Sequence[str] | None) -> Any:
    """Records become the `Features` with these names. Any other data is returned as it is."""
    if type(data).__name__ == "Series" and names is not None and len(names) > 1:
        raise XGBoostError(
            f"A Series is read as one column, but the model has {len(names)}. For one row, pass its `to_dict()`."
        )
    if not is_records(data):
        return data
    columns = columns_of_records(data, names)
    assert names is not None
    n_rows = len(columns[0])
    values, _, _, types, time_kinds = read_columns(columns, _read_column, n_rows, names)
    return Features(values, n_rows, len(names), tuple(names), types, None, True, time_kinds or {})


def columns_of_records(data: Any, names: Sequence[str] | None) -> list[Any]:
    """The values under each name, all equally many."""
    if names is None:
        raise XGBoostError("A dict is matched by name, but the model's columns have no names. Pass an array.")
    if not isinstance(data, Mapping):
        rows = [_values(record, names, f"Row {row}") for row, record in enumerate(data)]
        return [list(column) for column in zip(*rows, strict=True)]
    columns = _values(data, names, "The dict")
    lengths = [len(each) if isinstance(each, _SEVERAL) or np.ndim(each) else None for each in columns]
    for name, length in zip(names, lengths, strict=True):
        if length != lengths[0]:
            held = [
                "a single value" if each is None else f"a list of {each}" for each in (lengths[0], length)
            ]
            raise XGBoostError(f"The dict holds {held[0]} under {names[0]!r}, but {held[1]} under {name!r}.")
    return [[value] for value in columns] if lengths[0] is None else columns


def _values(record: Any, names: Sequence[str], subject: str) -> list[Any]:
    if not isinstance(record, Mapping):
        raise XGBoostError(f"{subject} is a {type(record).__name__}, but the first row is a dict.")
    if not all(name in record for name in names):
        # A frame's columns may have been numbered.
        record = {str(key): value for key, value in record.items()}
        if lacking := [name for name in names if name not in record]:
            raise XGBoostError(f"{subject} lacks the keys {lacking[:20]}. Give None for a missing value.")
    return [record[name] for name in names]


def _read_column(values: Any) -> Any:
    return read_numpy_column(values) if isinstance(values, np.ndarray) else read_objects(list(values))


# For a few plain rows, making columns and aligning them would take far longer than the trees do.

Converters = dict[type, Callable[[Any], Any]]  # by the type of a value: what `align` would make of it
_PLANS: WeakKeyDictionary[Schema, list[tuple[str, Converters]]] = WeakKeyDictionary()


def plain_table(data: Any, schema: Schema) -> DenseTable | None:
    """The table for a few dicts of ordinary values, each of a category that the model knows. Otherwise None."""
    records = [data] if type(data) is dict else data
    if schema.names is None or type(records) is not list or len(records) > FEW_RECORDS:
        return None
    if len(records) > 1 and schema.time_kinds:  # a column may not mix dates with text
        return None
    if not all(type(record) is dict for record in records):  # a `defaultdict` would make up what it lacks
        return None
    if (plan := _PLANS.get(schema)) is None:
        plan = _PLANS[schema] = [
            (name, _converters(schema, index)) for index, name in enumerate(schema.names)
        ]
    try:
        rows = [[by_type[type(value := record[name])](value) for name, by_type in plan] for record in records]
    except KeyError, OverflowError:
        return None
    return DenseTable(np.array(rows, np.float64), len(rows), schema.missing)


def _converters(schema: Schema, index: int) -> Converters:
    categories, time_kind = schema.categories.get(index), (schema.time_kinds or {}).get(index)
    absent: Converters = {type(None): lambda _: nan, float: _only_nan}
    if index in schema.blank or (categories and (time_kind or categories.open_ended or categories.coded)):
        return {}
    if categories:
        position = {value: place for place, value in enumerate(categories.values.tolist())}.__getitem__
        kind = {"O": str, "i": int, "b": bool}.get(categories.values.dtype.kind)
        return absent | ({kind: position} if kind is str or (kind and np.isnan(schema.missing)) else {})
    if time_kind:
        kinds = (dt.datetime, dt.date) if time_kind == "date" else (dt.timedelta, dt.time)
        return absent | dict.fromkeys(kinds, seconds_of) | {str: partial(_parsed, time_kind)}
    return absent | dict.fromkeys((float, bool, np.float64, np.float32), float) | {int: _exactly}


def _only_nan(value: float) -> float:
    if value == value:
        raise KeyError(value)
    return value


def _exactly(number: int) -> int:
    if abs(number) > 2**53:
        raise KeyError(number)
    return number


def _parsed(kind: str, text: str) -> float:
    if (seconds := parse_time(text, kind)) is None:
        raise KeyError(text)
    return seconds
