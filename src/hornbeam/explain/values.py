"""Features' values as people know them: categories by name, and dates as dates."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.category_codes import lookup
from hornbeam.data.columns import CategoryColumn, is_missing
from hornbeam.data.features import Features
from hornbeam.data.info import Floats
from hornbeam.data.table import SparseTable, Table, rows_of
from hornbeam.model.schema import ABSENT_IS_ZERO, Schema

_TIME_TYPES = {"date": "datetime64[us]", "duration": "timedelta64[us]"}
_LAST_SECOND = 2.5e11  # about the end of the year 9999


@dataclass(frozen=True)
class FeatureValues:
    """One feature's values. `numbers` holds seconds for times, places among the `categories`, and NaN for none."""

    name: str
    numbers: Floats
    categories: NDArray[Any] | None = None
    time_kind: str | None = None

    def take(self, rows: Any) -> FeatureValues:
        return FeatureValues(self.name, self.numbers[rows], self.categories, self.time_kind)

    def shown(self) -> NDArray[Any]:
        """Numbers with NaN, times with NaT, or categories with None."""
        if self.categories is not None:
            by_place = np.array([*_as_times(self.categories, self.time_kind).tolist(), None], object)
            return by_place[np.nan_to_num(self.numbers, nan=-1).astype(np.intp)]
        return _as_times(self.numbers, self.time_kind)

    def objects(self) -> list[Any]:
        """Plain Python values, with None for a missing one."""
        return [None if value != value else value for value in self.shown().tolist()]


def _as_times(numbers: NDArray[Any], kind: str | None) -> NDArray[Any]:
    if kind is None or numbers.dtype == object:
        return numbers
    return (numbers.clip(-_LAST_SECOND / 4, _LAST_SECOND) * 1e6).round().astype(_TIME_TYPES[kind])


def as_text(value: Any) -> str:
    """A value of `FeatureValues.objects`, written briefly."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
    return "missing" if value is None else str(value).removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Rows:
    """Some rows, both as they were given and as a model reads them."""

    features: Features
    table: Table
    schema: Schema

    @property
    def names(self) -> tuple[str, ...]:
        schema, given = self.schema, self.features.names
        return schema.names or given or tuple(f"f{column}" for column in range(schema.n_features))

    def values(self, column: int) -> FeatureValues:
        schema, table, name = self.schema, self.table, self.names[column]
        categories, time_kind = schema.categories.get(column), (schema.time_kinds or {}).get(column)
        if isinstance(table, SparseTable):
            is_zero = schema.zero_rules is not None and schema.zero_rules[column] & ABSENT_IS_ZERO
            numbers = np.full(table.n_rows, 0.0 if is_zero else np.nan)
            entries = np.flatnonzero(table.columns == column)
            numbers[rows_of(table, entries)] = table.values[entries]
        else:
            given = self.features.column(column)
            if categories and isinstance(given, CategoryColumn) and not time_kind:  # with any that are unseen
                distinct, places = np.unique(given.values, return_inverse=True)
                return FeatureValues(name, np.append(places, np.nan)[given.codes], distinct)
            read = table.values[column] if isinstance(table.values, list) else table.values[:, column]
            numbers = read.astype(np.float64)
        if categories is None:
            numbers[is_missing(numbers, table.missing)] = np.nan
            is_flag = (
                schema.types
                and schema.types[column] == "i"
                and np.isin(numbers[numbers == numbers], (0, 1)).all()
            )
            return FeatureValues(name, numbers, np.array([False, True]) if is_flag else None, time_kind)
        numbers[numbers >= len(categories.values)] = np.nan
        return FeatureValues(name, numbers, categories.values, time_kind)


def unseen_categories(features: Features, schema: Schema) -> dict[int, Counter[Any]]:
    """By column: how often each category comes that training did not see. Bare codes are not looked at."""
    found: dict[int, Counter[Any]] = {}
    for column, categories in schema.categories.items() if features.from_frame else ():
        given = features.column(column)
        if isinstance(given, CategoryColumn):
            values = given.values
            counts = np.bincount(given.codes.astype(np.intp) + 1, minlength=len(given.values) + 1)[1:]
        else:
            values, counts = np.unique(given[~is_missing(given, schema.missing)], return_counts=True)
        index = lookup(categories)
        if len(categories.values) and not categories.open_ended and index.is_text == (values.dtype == object):
            lost = np.isnan(index.find(values)) & (counts > 0)
            for value, count in zip(values[lost].tolist(), counts[lost].tolist(), strict=True):
                found.setdefault(column, Counter())[value] += count
    return found
