"""Between input and a model: learn a schema from features, and lay features out by a schema."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.category_codes import (
    NO_CATEGORIES,
    checked_categories,
    comparable,
    distinct_values,
    extended_categories,
    positions,
    with_declared_codes,
)
from hornbeam.data.columns import CategoryColumn, Column, ColumnError, as_numbers, is_missing
from hornbeam.data.features import Features
from hornbeam.data.sparse_codes import entries_by_column, rows_of, with_stored_zeros
from hornbeam.data.table import DenseTable, SparseTable, Table
from hornbeam.data.times import with_model_times
from hornbeam.data.zero_rules import RowMask, extend_zero_rules, learn_zero_rules
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import ABSENT_IS_ZERO, ColumnCategories, Schema

# Up to this many rows, one small matrix is cheaper for a reader to take than a list of columns.
_STACKED_ROWS = 256
_GLANCE = 256  # rows


def learn_schema(features: Features, weight: NDArray[Any] | None = None) -> Schema:
    """The schema of a model trained on these features. Rows of zero weight leave no trace in it."""
    features, rows = features.with_numbers(), _counted_rows(features, weight)
    missing = np.nan if features.missing is None else features.missing
    categorical = _categorical_columns(features)
    categories: dict[int, ColumnCategories] = {}
    for index, column, counted in _columns(features, categorical, rows):
        try:
            coded = not isinstance(column, CategoryColumn)
            found = checked_categories(distinct_values(column, counted, missing), coded)
            categories[index] = with_declared_codes(found, column)
        except ColumnError as error:
            raise error.naming(index, features.names) from None
    types = features.types
    if types is None and categories:
        types = tuple("c" if index in categories else "q" for index in range(features.n_features))
    zero_rules = learn_zero_rules(features, rows, missing, categories)
    blank = _blank_columns(features, rows, missing).difference(categories)
    schema = Schema(features.n_features, features.names, types, categories, missing, zero_rules, blank)
    if features.time_kinds is None:
        return schema
    kinds = {index: kind for index, kind in features.time_kinds.items() if not schema.is_untyped(index)}
    return replace(schema, time_kinds=kinds)


def extend_schema(
    schema: Schema, features: Features, weight: NDArray[Any] | None = None, first_row: int = 0
) -> Schema:
    """The schema for training further: new categories follow the old. `schema` itself if nothing is new."""
    check_columns(features, schema)
    held = [index for index in schema.categories if not schema.is_untyped(index)]
    features = with_model_times(features, schema, first_row).with_numbers(but=held)
    rows = _counted_rows(features, weight)
    missing = schema.missing if features.missing is None else features.missing
    categories, types = dict(schema.categories), schema.types
    blank = schema.blank and schema.blank & _blank_columns(features, rows, missing)
    for index in (schema.blank - blank).intersection(_categorical_columns(features)):
        categories[index] = NO_CATEGORIES  # only now does the column show that it holds categories
        types = types and (*types[:index], "c", *types[index + 1 :])
    for index, column, counted in _columns(_with_absent_codes(features, schema), list(categories), rows):
        old, declared = categories[index], _declares_codes(features, index)
        try:
            column = comparable(column, old, missing, declared, features.from_frame)
            values = distinct_values(column, counted, missing)
            if len(values) and not (len(old.values) or old.coded or isinstance(column, CategoryColumn)):
                # The column has been empty so far, and only now shows that it holds numbers.
                if declared:
                    categories[index] = checked_categories(values, coded=True)
                else:
                    del categories[index]
                    types = types and (*types[:index], "float", *types[index + 1 :])
            else:
                categories[index] = extended_categories(old, values)
        except ColumnError as error:
            raise error.naming(index, features.names or schema.names) from None
    zero_rules = extend_zero_rules(schema.zero_rules, features, rows, missing)
    if categories == schema.categories and zero_rules is schema.zero_rules and blank == schema.blank:
        return schema
    extended = replace(schema, types=types, categories=categories, zero_rules=zero_rules, blank=blank)
    if schema.time_kinds is None or not features.time_kinds:
        return extended
    filled = [
        index for index in features.time_kinds if schema.is_untyped(index) and not extended.is_untyped(index)
    ]
    return replace(extended, time_kinds=schema.time_kinds | {i: features.time_kinds[i] for i in filled})


def align(
    features: Features, schema: Schema, *, validate: bool = True, unseen: str = "missing", first_row: int = 0
) -> Table:
    """The features as the model reads them. `validate=False` skips the check of names, not of width.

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
        declared = _declares_codes(features, index)
        try:
            if (
                categories := schema.categories.get(index, NO_CATEGORIES if index in schema.blank else None)
            ) is None:
                return _numeric(column, declared, missing)
            column = comparable(column, categories, missing, declared, features.from_frame)
            return positions(column, categories, missing, unseen == "error")
        except ColumnError as error:
            raise error.naming(index, features.names or schema.names) from None

    affected = sorted({*schema.categories, *_categorical_columns(features, or_waiting=True)})
    if isinstance(values, SparseTable):
        if not affected:
            return SparseTable(values.row_starts, values.columns, values.values, values.n_rows, missing)
        table = with_stored_zeros(values, _absent_is_code_zero(schema))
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


def same_layout(a: Schema, b: Schema) -> bool:
    """Whether `align` gives the same tables under both, and they are read alike."""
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
    return a is b or (
        (a.coded, a.open_ended) == (b.coded, b.open_ended) and np.array_equal(a.values, b.values)
    )


def _counted_rows(features: Features, weight: NDArray[Any] | None) -> RowMask:
    if weight is not None and len(weight) != features.n_rows:
        raise XGBoostError(f"There are {len(weight)} weights for {features.n_rows} rows.")
    return None if weight is None or weight.all() else weight != 0


def _blank_columns(features: Features, rows: RowMask, missing: float) -> frozenset[int]:
    """The dense columns with no value in the rows that count. Most are ruled out by their first few rows."""
    values = features.values
    if isinstance(values, SparseTable):
        return frozenset()

    def is_blank(column: Column, part: slice) -> bool:
        counted = None if rows is None else rows[part]
        empty = (
            column.codes[part] < 0
            if isinstance(column, CategoryColumn)
            else is_missing(column[part], missing)
        )
        return bool((empty if counted is None else empty[counted]).all())

    suspects: Iterable[int] = range(features.n_features)
    if isinstance(values, np.ndarray):
        first = 0 if rows is None else int(rows.argmax())
        suspects = np.flatnonzero(is_missing(values[first : first + 1], missing).all(axis=0)).tolist()
    parts = slice(_GLANCE), slice(_GLANCE, None)
    return frozenset(i for i in suspects if all(is_blank(features.column(i), part) for part in parts))


def _categorical_columns(features: Features, or_waiting: bool = False) -> list[int]:
    """`or_waiting` adds the columns of other types that are held as categories until a model reads them."""
    types, columns = features.types, features.values if isinstance(features.values, list) else ()
    if types is None:
        return [index for index, column in enumerate(columns) if type(column) is CategoryColumn]
    if or_waiting and columns:
        return [i for i, column in enumerate(columns) if type(column) is CategoryColumn or types[i] == "c"]
    return [index for index, kind in enumerate(types) if kind == "c"] if "c" in types else []


def _declares_codes(features: Features, index: int) -> bool:
    return features.types is not None and index < features.n_features and features.types[index] == "c"


def _columns(
    features: Features, wanted: Collection[int], rows: RowMask
) -> Iterator[tuple[int, Column, RowMask]]:
    """Each wanted column (if sparse, its stored values) and which of its values count."""
    table = features.values
    if not isinstance(table, SparseTable):
        yield from ((index, features.column(index), rows) for index in wanted)
    elif wanted:
        for index, entries in entries_by_column(table, wanted):
            yield index, table.values[entries], None if rows is None else rows[rows_of(table, entries)]


def _absent_is_code_zero(schema: Schema) -> list[int]:
    rules = schema.zero_rules
    return [] if rules is None else [index for index in schema.categories if rules[index] == ABSENT_IS_ZERO]


def _with_absent_codes(features: Features, schema: Schema) -> Features:
    if not isinstance(features.values, SparseTable):
        return features
    return replace(features, values=with_stored_zeros(features.values, _absent_is_code_zero(schema)))


def _numeric(column: Column, declared: bool, missing: float) -> NDArray[Any]:
    if declared and not isinstance(column, CategoryColumn) and not is_missing(column, missing).all():
        raise ColumnError("has type 'c', but was numeric in training. Correct feature_types.")
    return as_numbers(column)
