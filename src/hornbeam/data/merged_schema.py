"""The schema that the whole data would give, from a small summary of each batch of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import extend_schema, learn_schema
from hornbeam.data.category_codes import NO_CATEGORIES, checked_categories, extended_categories, lookup
from hornbeam.data.columns import ColumnError, joined_values
from hornbeam.data.features import Features
from hornbeam.data.sparse_codes import rows_of
from hornbeam.data.table import SparseTable
from hornbeam.data.times import joined_time_kinds
from hornbeam.errors import XGBoostError
from hornbeam.model.schema import ABSENT_IS_ZERO, ZERO_AS_GIVEN, ZERO_IS_MISSING, ColumnCategories, Schema
from hornbeam.parallel.communicator import Communicator


@dataclass(frozen=True, eq=False)
class Summary:
    schema: Schema  # of the batch alone
    n_rows: int  # of those that have weight
    stored_zeros: NDArray[np.int32] | None  # the columns that store one; None for dense data


def summarise(
    features: Features, weight: NDArray[Any] | None = None, previous: Schema | None = None, first_row: int = 0
) -> Summary:
    """`previous` is the schema of the model that training continues from."""
    schema = (
        learn_schema(features, weight)
        if previous is None
        else extend_schema(previous, features, weight, first_row)
    )
    values, stored_zeros = features.values, None
    if isinstance(values, SparseTable):
        entries = np.flatnonzero(values.values == 0)
        counted = entries if weight is None else entries[weight[rows_of(values, entries)] != 0]
        stored_zeros = np.unique(values.columns[counted])
    n_rows = features.n_rows if weight is None else int(np.count_nonzero(weight))
    return Summary(schema, n_rows, stored_zeros)


def cluster_schema(
    features: Features, weight: NDArray[Any] | None, previous: Schema | None, comm: Communicator
) -> Schema:
    """The schema of all the workers' rows."""
    return merged_schema(comm.allgather(summarise(features, weight, previous)), previous)


def merged_schema(summaries: Sequence[Summary], previous: Schema | None = None) -> Schema:
    """Give the same `previous` as to `summarise`. It is itself the result if the data has nothing new."""
    summaries = [summary for summary in summaries if summary.n_rows] or summaries[:1]
    for summary in summaries[1:]:
        check_alike(summaries[0], summary)
    if previous is not None:
        return _extended(previous, [summary.schema for summary in summaries])
    first, categories = summaries[0].schema, {}
    time_kinds = joined_time_kinds([summary.schema for summary in summaries], Schema.is_untyped)
    for index in sorted({index for summary in summaries for index in summary.schema.categories}):
        try:
            if (found := _categories(index, summaries)) is not None:
                categories[index] = found
        except ColumnError as error:
            raise error.naming(index, first.names) from None
    blank = first.blank.intersection(*(summary.schema.blank for summary in summaries))
    return replace(
        first,
        types=_types(summaries, categories),
        categories=categories,
        zero_rules=_zero_rules(summaries),
        blank=blank,
        time_kinds=time_kinds,
    )


def check_alike(first: Summary, other: Summary) -> None:
    a, b = first.schema, other.schema
    if a.n_features != b.n_features:
        raise XGBoostError(f"One batch of rows has {a.n_features} columns and another has {b.n_features}.")
    if a.names != b.names:
        pairs = zip(a.names or [None] * a.n_features, b.names or [None] * b.n_features, strict=True)
        one, another = next(pair for pair in pairs if pair[0] != pair[1])
        raise XGBoostError(
            f"feature_names mismatch: one batch of rows has the column {one!r} where another has {another!r}."
        )
    if (first.stored_zeros is None) != (other.stored_zeros is None):
        raise XGBoostError("Some batches of rows are sparse and others dense. Give them all in one form.")
    if not np.array_equal(a.missing, b.missing, equal_nan=True):
        raise XGBoostError(f"`missing` is {a.missing} in one batch of rows and {b.missing} in another.")


def _categories(index: int, summaries: Sequence[Summary]) -> ColumnCategories | None:
    """None if the column turns out to hold numbers, having seemed categorical only where it was empty."""
    found = [summary.schema.categories[index] for summary in summaries if index in summary.schema.categories]
    held = [categories for categories in found if len(categories.values) or categories.coded]
    has_numbers = any(index not in s.schema.categories and index not in s.schema.blank for s in summaries)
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


def _types(summaries: Sequence[Summary], categories: dict[int, ColumnCategories]) -> tuple[str, ...] | None:
    spellings = {summary.schema.types for summary in summaries} - {None}
    kinds = [set(column) - {"c"} for column in zip(*filter(None, spellings), strict=True)]
    merged = (
        "c" if i in categories else kind.pop() if len(kind) == 1 else "float" for i, kind in enumerate(kinds)
    )
    return tuple(merged) or None


def _zero_rules(summaries: Sequence[Summary]) -> NDArray[np.uint8] | None:
    complete, gappy, has_zero = np.zeros((3, summaries[0].schema.n_features), bool)
    complete[:] = True
    for summary in summaries:
        own = ZERO_AS_GIVEN if summary.schema.zero_rules is None else summary.schema.zero_rules
        complete &= own == ABSENT_IS_ZERO
        gappy |= own == ZERO_IS_MISSING
        if summary.stored_zeros is not None:
            has_zero[summary.stored_zeros] = True
    rules = np.select([complete, gappy & ~has_zero], [ABSENT_IS_ZERO, ZERO_IS_MISSING], ZERO_AS_GIVEN)
    return rules.astype(np.uint8) if rules.any() else None


def _extended(previous: Schema, schemas: list[Schema]) -> Schema:
    categories, types, rules = {}, previous.types, previous.zero_rules
    time_kinds = joined_time_kinds(schemas, Schema.is_untyped)
    for index in sorted(set(previous.categories).union(*(schema.categories for schema in schemas))):
        old = previous.categories.get(index, NO_CATEGORIES)
        found = [schema.categories[index] for schema in schemas if index in schema.categories]
        try:
            new = _union([old.values[:0], *(own.values[len(old.values) :] for own in found)])
            if all(index in schema.categories or index in schema.blank for schema in schemas):
                if old is NO_CATEGORIES:
                    types = types and (*types[:index], "c", *types[index + 1 :])
                coded = any(own.coded for own in found)
                categories[index] = extended_categories(
                    old if coded == old.coded else replace(old, coded=True), new
                )
            elif len(new):
                raise ColumnError("holds categories in one batch of rows and numbers in another.")
            else:
                types = types and (*types[:index], "float", *types[index + 1 :])
        except ColumnError as error:
            raise error.naming(index, previous.names) from None
    for schema in schemas:
        if rules is not None and np.any(changed := schema.zero_rules != previous.zero_rules):
            rules = np.where(changed, schema.zero_rules, rules)  # type: ignore[arg-type]
    blank = previous.blank.intersection(*(schema.blank for schema in schemas))
    if categories == previous.categories and rules is previous.zero_rules and blank == previous.blank:
        return previous
    return replace(
        previous, types=types, categories=categories, zero_rules=rules, blank=blank, time_kinds=time_kinds
    )
