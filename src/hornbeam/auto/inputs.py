"""Reads the user's columns as the rest of Auto takes them: numbers, positions of categories, and texts."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import align
from hornbeam.data.columns import CategoryColumn, Column, ColumnError, is_missing, naming_column
from hornbeam.data.features import Features
from hornbeam.data.iso_text import parse_time
from hornbeam.data.summary import learn_schema
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import ZERO_AS_GIVEN, ColumnCategories, Schema
from hornbeam.model.tree import MAX_FEATURE_VALUE
from hornbeam.numerics.exp_log import log_of

MOST_FILLED_COLUMNS = 256  # a sparse matrix with more columns than this stays sparse
# A column is an id or a free text if this many of its rows have a value of their own.
_ID_SHARE, _FEWEST_IDS = 0.5, 16


@dataclass(frozen=True)
class Inputs:
    """Some rows. In `features`, a category is its position in the schema, and NaN is the only missing value."""

    features: Features
    texts: dict[int, CategoryColumn] = field(default_factory=dict)  # by column, unseen ones included

    @property
    def n_rows(self) -> int:
        return self.features.n_rows

    def column(self, index: int) -> NDArray[Any]:
        return np.asarray(self.features.column(index))

    def numbers(self, columns: Collection[int]) -> NDArray[np.float64]:
        """These columns as a float64 (column, row) matrix, with infinities clipped as trees clip them."""
        values = np.array([self.column(index) for index in columns], np.float64).reshape(
            len(columns), self.n_rows
        )
        return values.clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE)

    def codes(self, index: int) -> NDArray[np.int64]:
        """A categorical column with 0 for a missing or unseen value, and otherwise its position plus 1."""
        return np.fmax(self.column(index) + 1, 0).astype(np.int64)


@dataclass(frozen=True)
class InputReader:
    """How a model reads any later rows, which is as it read its training rows."""

    schema: Schema
    sparse: bool  # it was trained on a wide sparse matrix, which stays one
    marked: tuple[int, ...] = ()  # the columns of numbers that were named as categories

    def read(self, features: Features) -> Inputs:
        if self.marked and features.n_features == self.schema.n_features:
            features = _with_categories(features, self.marked)
        table, schema = align(features, self.schema), self.schema
        if isinstance(table, SparseTable):
            values = table if self.sparse else _filled(table, schema)
            return Inputs(Features(values, table.n_rows, schema.n_features))
        given = {index: features.column(index) for index in schema.categories}
        texts = {
            index: each for index, each in given.items() if isinstance(each, CategoryColumn) and each.is_text
        }
        return Inputs(Features(table.values, table.n_rows, schema.n_features), texts)  # type: ignore[arg-type]


def learn_reader(features: Features, marked: Collection[int]) -> InputReader:
    """Takes the `marked` columns for categories, and text that is all ISO 8601 dates for dates."""
    if marked and isinstance(features.values, SparseTable):
        raise XGBoostError("`categorical` does not apply to a sparse matrix. Pass a frame or an array.")
    features = _with_dates(_with_categories(features, marked), but=marked)
    schema = learn_schema(features)
    sparse = isinstance(features.values, SparseTable) and features.n_features > MOST_FILLED_COLUMNS
    reader = InputReader(schema, sparse, tuple(sorted(marked)))
    if not schema.categories or isinstance(features.values, SparseTable):
        return reader
    return replace(reader, schema=_without_ids(schema, reader.read(features)))


def column_position(features: Features, name: Any, parameter: str) -> int:
    """The column that a parameter names, by name or by position."""
    if features.names is not None and isinstance(name, str) and name in features.names:
        return features.names.index(name)
    if isinstance(name, int | np.integer) and not isinstance(name, bool) and 0 <= name < features.n_features:
        if features.names and str(name) in features.names and features.names[name] != str(name):
            raise XGBoostError(
                f"`{parameter}`={name} could be a position or a name. For the column of that name, pass '{name}'."
            )
        return int(name)
    known = (
        f"{list(features.names[:20])}" if features.names else f"numbered from 0 to {features.n_features - 1}"
    )
    shown = repr(name) if np.ndim(name) == 0 else "an array"
    raise XGBoostError(
        f"`{parameter}` must name a column of `X`, but it is {shown}. The columns are {known}."
    )


def _with_categories(features: Features, marked: Collection[int]) -> Features:
    if not marked or isinstance(features.values, SparseTable):
        return features
    columns = [features.column(index) for index in range(features.n_features)]
    types = list(features.types or ["q"] * features.n_features)
    for index in marked:
        if not isinstance(column := columns[index], CategoryColumn):
            with naming_column(index, features.names):
                if np.isinf(column).any():
                    raise ColumnError("is named in `categorical`, but holds an infinite value.")
            values, codes = np.unique(column, return_inverse=True)
            absent = is_missing(values, np.nan)
            columns[index] = CategoryColumn(np.where(absent[codes], -1, codes), values[~absent])
        types[index] = "c"
    return replace(features, values=columns, types=tuple(types))


def _with_dates(features: Features, but: Collection[int]) -> Features:
    """The features with columns of ISO 8601 text as dates. Later rows are then parsed as they are aligned."""
    if not isinstance(features.values, list):
        return features
    parsed = {index: _as_dates(column) for index, column in enumerate(features.values) if index not in but}
    dates = {index: seconds for index, seconds in parsed.items() if seconds is not None}
    if not dates:
        return features
    return replace(
        features,
        values=[dates.get(index, column) for index, column in enumerate(features.values)],
        types=features.types
        and tuple("float" if i in dates else kind for i, kind in enumerate(features.types)),
        time_kinds=(features.time_kinds or {}) | dict.fromkeys(dates, "date"),
    )


def _as_dates(column: Column) -> NDArray[np.float64] | None:
    """The seconds of a column whose every text is a date. Bare digits may be codes, so a date needs a dash."""
    if not (isinstance(column, CategoryColumn) and column.is_text):
        return None
    seconds = np.full(len(column.values) + 1, np.nan)
    for code in np.flatnonzero(column.used()).tolist():
        text = column.values[code]
        found = parse_time(text, "date")
        if found is None or (found == found and "-" not in text):
            return None
        seconds[code] = found
    return None if np.isnan(seconds).all() else seconds[column.codes]


def _without_ids(schema: Schema, inputs: Inputs) -> Schema:
    """Keeps only the repeated values of an id or a free text, as the rest would only swell the model."""
    categories = dict(schema.categories)
    for index, known in schema.categories.items():
        counts = np.bincount(inputs.codes(index), minlength=len(known.values) + 1)[1:]
        if (counts == 1).sum() >= max(_ID_SHARE * counts.sum(), _FEWEST_IDS) and not known.coded:
            repeated = known.values[counts > 1]
            categories[index] = ColumnCategories(repeated if len(repeated) else np.empty(0, object))
    return replace(schema, categories=categories)


def _filled(table: SparseTable, schema: Schema) -> NDArray[Any]:
    """A sparse table as a matrix. An absent entry is 0, unless training told the two apart."""
    dense = np.full((table.n_rows, schema.n_features), np.nan, table.values.dtype)
    if schema.zero_rules is not None:
        zeros = np.flatnonzero(schema.zero_rules != ZERO_AS_GIVEN)
        dense[:, np.setdiff1d(zeros, list(schema.categories))] = 0
    dense[np.repeat(np.arange(table.n_rows), np.diff(table.row_starts)), table.columns] = table.values
    return dense


@dataclass(frozen=True)
class Offset:
    """A column that is added to the margin and not learnt from. An exposure's logarithm is."""

    column: int
    is_exposure: bool

    def values(self, inputs: Inputs) -> NDArray[np.float64]:
        values = inputs.column(self.column).astype(np.float64)
        good = np.isfinite(values) & (values > 0 if self.is_exposure else True)
        if not good.all():
            wanted = (
                "`exposure` must be finite and above 0" if self.is_exposure else "`offset` must be finite"
            )
            raise XGBoostError(f"The column that is named in {wanted}, but it holds {values[~good][0]}.")
        return log_of(values) if self.is_exposure else values
