"""Learns a schema from data: each batch of rows is summarised, and the summaries are merged.

Data in memory is one batch, and a cluster's workers each bring their own. The schema is the same either way.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import absent_is_code_zero, categorical_columns, check_columns, declares_codes
from hornbeam.data.category_codes import (
    checked_categories,
    comparable,
    distinct_values,
    extended_categories,
    lookup,
    with_declared_codes,
)
from hornbeam.data.columns import (
    CategoryColumn,
    Column,
    ColumnError,
    is_missing,
    joined_values,
    naming_column,
)
from hornbeam.data.features import Features, sliced
from hornbeam.data.joining import joined_types
from hornbeam.data.table import SparseTable, entries_by_column, rows_of, with_stored_zeros
from hornbeam.data.times import joined_time_kinds, with_model_times
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import ABSENT_IS_ZERO, ZERO_AS_GIVEN, ZERO_IS_MISSING, ColumnCategories, Schema
from hornbeam.parallel.communicator import LOCAL, Communicator

RowMask = NDArray[np.bool_] | None  # the rows of non-zero weight; None for all
_GLANCE = 256  # the first rows are checked alone, since they show that most columns are not blank
_BLOCK = 2**18  # values at a time, which bounds the temporaries


@dataclass(frozen=True, eq=False)
class Summary:
    """What the rows of non-zero weight show of each column."""

    schema: Schema  # of these rows alone, without zero rules
    n_rows: int
    is_sparse: bool
    # By column:
    has_absent: NDArray[np.bool_]  # sparse data stores nothing for some row
    has_zero: NDArray[np.bool_]  # sparse data stores a zero
    has_missing: NDArray[np.bool_]  # some stored value is missing


def learn_schema(
    features: Features,
    weight: NDArray[Any] | None = None,
    previous: Schema | None = None,
    comm: Communicator = LOCAL,
) -> Schema:
    """The schema of a model that is trained on all the workers' features. Rows of zero weight leave no trace in it.

    If training continues from a `previous` schema, new categories follow the old. If nothing is new, the result is
    `previous` itself.
    """
    own = [summarise(batch, sliced(weight, rows), previous, rows.start) for rows, batch in features.batches()]
    return to_schema(merge([each for summaries in comm.allgather(own) for each in summaries]), previous)


def summarise(
    features: Features, weight: NDArray[Any] | None = None, previous: Schema | None = None, first_row: int = 0
) -> Summary:
    """Summarises one batch. Columns to which `previous` gives a type are read as that model reads them."""
    rows, known = _counted_rows(features, weight), {}
    open_columns: Collection[int] = range(features.n_features)  # those whose type is not yet settled
    missing = features.missing if features.missing is not None else previous.missing if previous else np.nan
    if previous:
        check_columns(features, previous)
        features = with_model_times(features, previous, first_row)
        known = {index: each for index, each in previous.categories.items() if not previous.is_untyped(index)}
        open_columns = previous.blank | (previous.categories.keys() - known.keys())
    features = features.with_numbers(but=known)
    zeros = _survey_zeros(features, previous, rows, missing)
    if previous and isinstance(features.values, SparseTable):
        features = replace(features, values=with_stored_zeros(features.values, absent_is_code_zero(previous)))

    categories = {}
    fresh = [index for index in categorical_columns(features) if index in open_columns]
    for index, column, counted in _columns(features, [*known, *fresh], rows):
        with naming_column(index, features.names or (previous.names if previous else None)):
            if index in known:
                declared = declares_codes(features, index)
                column = comparable(column, known[index], missing, declared, features.from_frame)
                categories[index] = ColumnCategories(distinct_values(column, counted, missing))
            else:
                coded = not isinstance(column, CategoryColumn)
                found = checked_categories(distinct_values(column, counted, missing), coded)
                categories[index] = with_declared_codes(found, column)

    types, width = features.types, previous.n_features if previous else features.n_features
    if types is None and categories and not previous:
        types = tuple("c" if index in categories else "q" for index in range(width))
    blank = _blank_columns(features, open_columns, rows, missing).difference(categories)
    schema = Schema(width, features.names, types, categories, missing, None, blank)
    if features.time_kinds is not None:
        kinds = {
            index: kind
            for index, kind in features.time_kinds.items()
            if index in open_columns and not schema.is_untyped(index)
        }
        schema = replace(schema, time_kinds=kinds)
    n_rows = features.n_rows if rows is None else int(rows.sum())
    return Summary(schema, n_rows, isinstance(features.values, SparseTable), *zeros)


def merge(summaries: Sequence[Summary]) -> Summary:
    """The summary of all the batches' rows together."""
    summaries = [summary for summary in summaries if summary.n_rows] or summaries[:1]
    first, schemas = summaries[0], [summary.schema for summary in summaries]
    if len(summaries) == 1:
        return first
    for summary in summaries[1:]:
        check_alike(first, summary)
    time_kinds, categories = joined_time_kinds(schemas, Schema.is_untyped), {}
    for index in sorted({index for schema in schemas for index in schema.categories}):
        with naming_column(index, first.schema.names):
            if (found := _merged_categories(index, schemas)) is not None:
                categories[index] = found
    schema = replace(
        first.schema,
        types=joined_types([schema.types for schema in schemas], categories),
        categories=categories,
        blank=first.schema.blank.intersection(*(schema.blank for schema in schemas)),
        time_kinds=time_kinds,
    )
    zeros = np.any([(each.has_absent, each.has_zero, each.has_missing) for each in summaries], axis=0)
    return Summary(schema, sum(each.n_rows for each in summaries), first.is_sparse, *zeros)


def to_schema(summary: Summary, previous: Schema | None = None) -> Schema:
    """The schema for the summarised rows. `previous` must be the one that `summarise` was given."""
    if previous:
        return _extended(previous, summary)
    schema = summary.schema
    if schema.missing == 0:  # a zero and an absent entry already mean the same
        return schema
    rules = np.full(schema.n_features, ZERO_AS_GIVEN, np.uint8)
    rules[summary.has_absent & ~summary.has_zero] = ZERO_IS_MISSING
    # A categorical column needs no such rule: a code of zero that training never met is missing in any case.
    rules[list(schema.categories)] = ZERO_AS_GIVEN
    rules[~summary.has_absent & ~summary.has_missing] = ABSENT_IS_ZERO
    return replace(schema, zero_rules=rules) if rules.any() else schema


def _extended(previous: Schema, summary: Summary) -> Schema:
    """`previous`, with any new categories, and a type for each column that was empty until now."""
    learnt, categories = summary.schema, dict(previous.categories)
    untyped = filter(previous.is_untyped, (*previous.blank, *categories))
    empty = learnt.blank | {index for index, each in learnt.categories.items() if not len(each.values)}
    filled = set(untyped) - empty
    for index in sorted(filled | learnt.categories.keys()):
        with naming_column(index, learnt.names or previous.names):
            if not previous.is_untyped(index):
                categories[index] = extended_categories(categories[index], learnt.categories[index].values)
            elif index in filled and index in learnt.categories:
                categories[index] = learnt.categories[index]
            elif index in filled:
                categories.pop(index, None)
    rules = previous.zero_rules
    stored = summary.has_zero & (rules == ZERO_IS_MISSING)
    if rules is not None and learnt.missing != 0 and stored.any():
        # Zero has meant missing so far, but is now a value.
        rules = np.where(stored, np.uint8(ZERO_AS_GIVEN), rules)
    if not filled and categories == previous.categories and rules is previous.zero_rules:
        return previous
    times = {index: kind for index, kind in (learnt.time_kinds or {}).items() if index in filled}
    return replace(
        previous,
        types=joined_types([previous.types], categories),
        categories=categories,
        zero_rules=rules,
        blank=previous.blank - filled,
        time_kinds=None if previous.time_kinds is None else previous.time_kinds | times,
    )


def check_alike(first: Summary, other: Summary) -> None:
    """Refuses two batches that cannot be parts of one data set."""
    a, b = first.schema, other.schema
    if a.n_features != b.n_features:
        raise XGBoostError(f"One batch of rows has {a.n_features} columns and another has {b.n_features}.")
    if a.names != b.names:
        pairs = zip(a.names or [None] * a.n_features, b.names or [None] * b.n_features, strict=True)
        one, another = next(pair for pair in pairs if pair[0] != pair[1])
        raise XGBoostError(
            f"feature_names mismatch: one batch of rows has the column {one!r} where another has {another!r}."
        )
    if first.is_sparse != other.is_sparse:
        raise XGBoostError("Some batches of rows are sparse and others dense. Give them all in one form.")
    if not np.array_equal(a.missing, b.missing, equal_nan=True):
        raise XGBoostError(f"`missing` is {a.missing} in one batch of rows and {b.missing} in another.")


def _merged_categories(index: int, schemas: Sequence[Schema]) -> ColumnCategories | None:
    """A column's categories over all batches. None if it holds numbers, and was categorical only where empty."""
    found = [schema.categories[index] for schema in schemas if index in schema.categories]
    held = [categories for categories in found if len(categories.values) or categories.coded]
    has_numbers = any(index not in schema.categories and index not in schema.blank for schema in schemas)
    if not held:
        return None if has_numbers else found[0]
    if has_numbers or len({categories.coded for categories in held}) > 1:
        raise ColumnError("holds categories in one batch of rows and numbers in another. Give it one type.")
    merged = checked_categories(_union([categories.values for categories in held]), held[0].coded)
    numbered = [(lookup(merged).find(own.values), own.declared) for own in held if own.declared is not None]
    return merged if all(np.array_equal(*pair) for pair in numbered) else merged.as_recoded()


def _union(parts: list[NDArray[Any]]) -> NDArray[Any]:
    parts = [part for part in parts if len(part)] or parts[:1]
    if len({part.dtype.kind == "O" for part in parts}) > 1:
        raise ColumnError("holds text in one batch of rows and numbers in another. Give it one type.")
    if parts[0].dtype.kind == "O":
        return np.array(sorted(set().union(*(part.tolist() for part in parts))), object)
    return np.unique(joined_values(parts))


def _survey_zeros(
    features: Features, previous: Schema | None, rows: RowMask, missing: float
) -> NDArray[np.bool_]:
    """Finds `has_absent`, `has_zero` and `has_missing`. Dense data is skipped if there is a `previous` schema."""
    values, width = features.values, previous.n_features if previous else features.n_features
    if isinstance(values, SparseTable):
        return np.array(_survey_sparse(values, width, rows, missing))
    found = np.zeros((3, width), bool)
    if isinstance(values, np.ndarray) and not previous:
        found[2] = _has_missing(values, rows, missing)
    elif isinstance(values, list) and not previous:
        found[2] = [
            isinstance(c, CategoryColumn) or _has_missing(c[:, None], rows, missing)[0] for c in values
        ]
    return found


def _has_missing(matrix: NDArray[Any], rows: RowMask, missing: float) -> NDArray[np.bool_]:
    found = np.zeros(matrix.shape[1], bool)
    only_nan = missing != missing
    if only_nan and matrix.dtype.kind != "f":
        return found
    step = max(_BLOCK // max(matrix.shape[1], 1), 64)
    for start in range(0, len(matrix), step):
        flags = is_missing(matrix[start : start + step], missing)
        if flags.any():
            found |= (flags if rows is None else flags[rows[start : start + step]]).any(axis=0)
            if found.all():
                break
    return found


def _survey_sparse(
    table: SparseTable, n_features: int, rows: RowMask, missing: float
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    """Which columns have an absent entry, a stored zero, and a stored missing value."""
    zero, stored_missing = np.zeros((2, n_features), bool)
    counts = np.zeros(n_features, np.int64)
    for columns, values in _entries(table, rows, max(_BLOCK, n_features)):
        counts += np.bincount(columns, minlength=n_features)
        zero[columns[values == 0]] = True
        stored_missing[columns[is_missing(values, missing)]] = True
    return counts < (table.n_rows if rows is None else rows.sum()), zero, stored_missing


def _entries(
    table: SparseTable, rows: RowMask, step: int
) -> Iterator[tuple[NDArray[np.int32], NDArray[Any]]]:
    counted = None if rows is None else np.repeat(rows, np.diff(table.row_starts))
    for start in range(0, len(table.columns), step):
        block = slice(start, start + step)
        kept = slice(None) if counted is None else counted[block]
        yield table.columns[block][kept], table.values[block][kept]


def _blank_columns(
    features: Features, suspects: Collection[int], rows: RowMask, missing: float
) -> frozenset[int]:
    """The dense columns among `suspects` that have no value in any row of non-zero weight."""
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

    if isinstance(values, np.ndarray):
        first = 0 if rows is None else int(rows.argmax())
        first_is_missing = is_missing(values[first : first + 1], missing).all(axis=0)
        suspects = [i for i in np.flatnonzero(first_is_missing).tolist() if i in suspects]
    parts = slice(_GLANCE), slice(_GLANCE, None)
    return frozenset(i for i in suspects if all(is_blank(features.column(i), part) for part in parts))


def _counted_rows(features: Features, weight: NDArray[Any] | None) -> RowMask:
    if weight is not None and len(weight) != features.n_rows:
        raise XGBoostError(f"There are {len(weight)} weights for {features.n_rows} rows.")
    return None if weight is None or weight.all() else weight != 0


def _columns(
    features: Features, wanted: Collection[int], rows: RowMask
) -> Iterator[tuple[int, Column, RowMask]]:
    """Yields each wanted column's index, its values (if sparse, those stored) and a mask of those with weight."""
    table = features.values
    if not isinstance(table, SparseTable):
        yield from ((index, features.column(index), rows) for index in wanted)
    elif wanted:
        for index, entries in entries_by_column(table, wanted):
            yield index, table.values[entries], None if rows is None else rows[rows_of(table, entries)]
