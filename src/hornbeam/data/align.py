"""Lays features out as a model's schema says, so that each column means what it did in training."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.category_codes import (
    NO_CATEGORIES,
    comparable,
    positions,
)
from hornbeam.data.columns import CategoryColumn, Column, ColumnError, as_numbers, is_missing
from hornbeam.data.features import Features, sliced
from hornbeam.data.table import DenseTable, SparseTable, Table, entries_by_column, with_stored_zeros
from hornbeam.data.times import with_model_times
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import ABSENT_IS_ZERO, ColumnCategories, Schema

# Up to this many rows, one small matrix is cheaper for a reader to take than a list of columns.
_STACKED_ROWS = 256


def align(
    features: Features, schema: Schema, *, validate: bool = True, unseen: str = "missing", first_row: int = 0
) -> Table:
    """Lays the features out as the model's table. `validate=False` skips the check of names, but not of width.

    Errors count a batch's rows from `first_row`.
    """
    if unseen != "missing" and unseen != "error":
        raise XGBoostError(f"Unseen categories are treated as 'missing' or 'error', not {unseen!r}.")
    if features.n_features != schema.n_features or features.names is not None:
        check_columns(features, schema, validate)
    if schema.time_kinds or features.time_kinds:
        features = with_model_times(features, schema, first_row)
    missing = schema.missing if features.missing is None else features.missing
    values = features.values
    if isinstance(values, np.ndarray) and not schema.categories and "c" not in (features.types or ()):
        return DenseTable(values, features.n_rows, missing)

    def lay_out(index: int, column: Column) -> NDArray[Any]:
        declared = declares_codes(features, index)
        try:
            if (
                categories := schema.categories.get(index, NO_CATEGORIES if index in schema.blank else None)
            ) is None:
                return _numeric(column, declared, missing)
            column = comparable(column, categories, missing, declared, features.from_frame)
            return positions(column, categories, missing, unseen == "error")
        except ColumnError as error:
            raise error.naming(index, features.names or schema.names) from None

    affected = sorted({*schema.categories, *categorical_columns(features, or_waiting=True)})
    if isinstance(values, SparseTable):
        if not affected:
            return SparseTable(values.row_starts, values.columns, values.values, values.n_rows, missing)
        table = with_stored_zeros(values, absent_is_code_zero(schema))
        stored = table.values.copy()
        for index, entries in entries_by_column(table, affected):
            stored[entries] = lay_out(index, stored[entries])
        return SparseTable(table.row_starts, table.columns, stored, table.n_rows, missing)
    columns: list[Any] = list(values if isinstance(values, list) else values.T)
    for index in affected:
        columns[index] = lay_out(index, columns[index])
    if columns and features.n_rows <= _STACKED_ROWS:
        return DenseTable(np.array(columns, np.float64).T, features.n_rows, missing)
    return DenseTable(columns, features.n_rows, missing)


class Tables:
    """Features as aligned tables, one for each batch. Data in memory is aligned only once."""

    def __init__(
        self, features: Features, schema: Schema, *, validate: bool = True, unseen: str = "missing"
    ) -> None:
        check_columns(features, schema, validate)
        self.features, self.schema, self.unseen = features, schema, unseen
        self._held = list(self._aligned()) if features.in_memory else None

    def _aligned(self) -> Iterator[tuple[slice, Table]]:
        for rows, batch in self.features.batches():
            yield rows, align(batch, self.schema, validate=False, unseen=self.unseen, first_row=rows.start)
            del batch

    def __iter__(self) -> Iterator[tuple[slice, Table]]:
        return iter(self._held or self._aligned())

    def whole(self, user: str | None = None) -> Table:
        """All the rows as one table. `user` is passed on to `Features.whole`."""
        if self._held:
            return self._held[0][1]
        return align(self.features.whole(user), self.schema, unseen=self.unseen)

    def map(
        self, work: Callable[[Table, Any], NDArray[Any]], base_margin: NDArray[Any] | None, axis: int = 0
    ) -> NDArray[Any]:
        """Runs `work(table, base_margin)` on each batch, and joins the results along `axis`."""
        for rows, table in self:
            part = work(table, sliced(base_margin, rows))
            if self._held:
                return part
            if not rows.start:
                shape = *part.shape[:axis], self.features.n_rows, *part.shape[axis + 1 :]
                result = np.empty(shape, part.dtype)
            result.swapaxes(0, axis)[rows] = part.swapaxes(0, axis)
        return result


def same_layout(a: Schema, b: Schema) -> bool:
    """Whether two schemas align and read any data in the same way, so that a page made for one serves both."""
    if a is b:
        return True
    rules_a, rules_b = (np.uint8(0) if s.zero_rules is None else s.zero_rules for s in (a, b))
    return (
        (a.n_features, a.names, a.categories.keys(), a.blank)
        == (b.n_features, b.names, b.categories.keys(), b.blank)
        and a.time_kinds == b.time_kinds
        and np.array_equal(a.missing, b.missing, equal_nan=True)
        and bool(np.all(rules_a == rules_b))
        and all(
            _same_categories(categories, b.categories[index]) for index, categories in a.categories.items()
        )
    )


def check_columns(features: Features, schema: Schema, by_name: bool = True) -> None:
    given, expected = features.names, schema.names
    if by_name and given is not None and expected is not None and given != expected:
        raise XGBoostError(f"feature_names mismatch: {_name_differences(given, expected)}")
    # Sparse input may be narrower, since its last columns may simply be empty.
    padded = isinstance(features.values, SparseTable) and features.n_features < schema.n_features
    if features.n_features != schema.n_features and not padded:
        raise XGBoostError(
            f"Feature shape mismatch, expected: {schema.n_features}, got {features.n_features}. "
            "Pass the columns that the model was trained on."
        )


def _name_differences(given: tuple[str, ...], expected: tuple[str, ...]) -> str:
    def some(names: list[str]) -> str:
        return f"{names[:20]}" + (f" and {len(names) - 20} more" if len(names) > 20 else "")

    has, wants = set(given), set(expected)
    if has == wants:
        moved = [pair for pair in zip(given, expected, strict=True) if pair[0] != pair[1]]
        return (
            f"the data has {some([pair[0] for pair in moved])} where the model expects "
            f"{some([pair[1] for pair in moved])}. Put the columns in the order used in training."
        )
    lacking, extra = [n for n in expected if n not in has], [n for n in given if n not in wants]
    faults = [f"lacks {some(lacking)}"] if lacking else []
    faults += [f"has {some(extra)}, which training did not"] if extra else []
    return f"the data {' and '.join(faults)}. Pass the columns that the model was trained on."


def _same_categories(a: ColumnCategories, b: ColumnCategories) -> bool:
    alike = (a.coded, a.open_ended) == (b.coded, b.open_ended)
    return a is b or (alike and np.array_equal(a.values, b.values))


def categorical_columns(features: Features, or_waiting: bool = False) -> list[int]:
    """The columns of type "c". `or_waiting` adds those that only a model can turn into numbers: see `must_wait`."""
    types, columns = features.types, features.values if isinstance(features.values, list) else ()
    if types is None:
        return [index for index, column in enumerate(columns) if type(column) is CategoryColumn]
    if or_waiting and columns:
        return [i for i, column in enumerate(columns) if type(column) is CategoryColumn or types[i] == "c"]
    return [index for index, kind in enumerate(types) if kind == "c"] if "c" in types else []


def declares_codes(features: Features, index: int) -> bool:
    return features.types is not None and index < features.n_features and features.types[index] == "c"


def absent_is_code_zero(schema: Schema) -> list[int]:
    rules = schema.zero_rules
    return [] if rules is None else [index for index in schema.categories if rules[index] == ABSENT_IS_ZERO]


def _numeric(column: Column, declared: bool, missing: float) -> NDArray[Any]:
    if declared and not isinstance(column, CategoryColumn) and not is_missing(column, missing).all():
        raise ColumnError("has type 'c', but was numeric in training. Correct feature_types.")
    return as_numbers(column)
