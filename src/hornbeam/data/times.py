"""Checks and parses columns of dates and durations. They are held as seconds, so a bare number cannot stand for one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hornbeam.data.columns import CategoryColumn, ColumnError, count_present
from hornbeam.data.features import Features
from hornbeam.data.iso_text import parse_time
from hornbeam.data.table import SparseTable
from hornbeam.model.schema import Schema

_EXAMPLES = {"date": "2024-03-30T12:00:00", "duration": "P1DT12H"}


def with_model_times(features: Features, schema: Schema, first_row: int = 0) -> Features:
    """Parses text in the model's date and duration columns, and refuses any other mismatch of dates or durations."""
    expected, given = schema.time_kinds, features.time_kinds
    if expected is None or expected == given or isinstance(features.values, SparseTable):
        return features
    parsed: dict[int, CategoryColumn] = {}
    for index in sorted(expected.keys() | (given or {}).keys()):
        wanted, found, column = expected.get(index), (given or {}).get(index), features.column(index)
        is_category = isinstance(column, CategoryColumn)
        is_codes = not is_category and features.types is not None and features.types[index] == "c"
        try:
            if wanted and isinstance(column, CategoryColumn) and column.is_text:
                parsed[index] = _parsed(column, wanted, first_row)
            elif wanted == found or given is None or (is_codes and index in schema.categories):
                continue
            elif not schema.is_untyped(index) and not is_empty(features, index, schema.missing):
                raise _mismatch(found, wanted, schema, index)
        except ColumnError as error:
            raise error.naming(index, features.names or schema.names) from None
    if not parsed:
        return features
    return replace(features, values=[parsed.get(i, features.column(i)) for i in range(features.n_features)])


def is_empty(features: Features, index: int, missing: float = np.nan) -> bool:
    missing = missing if features.missing is None else features.missing
    return not count_present(features.column(index), missing)


def joined_time_kinds[Part: (Features, Schema)](
    parts: Sequence[Part], says_nothing: Callable[[Part, int], bool]
) -> dict[int, str] | None:
    """Merges the batches' `time_kinds`, which must agree. A batch `says_nothing` of a column that it has empty."""
    known = [(part, part.time_kinds) for part in parts if part.time_kinds is not None]
    joined = {}
    for index in sorted({index for _, kinds in known for index in kinds}):
        found = {kinds.get(index) for _, kinds in known}
        if len(found) > 1:
            found = {kinds.get(index) for part, kinds in known if not says_nothing(part, index)}
        if len(found) > 1:
            one, other, *_ = (f"{kind}s" if kind else "numbers or text" for kind in sorted(found, key=str))
            error = ColumnError(f"holds {one} in one batch of rows and {other} in another. Give it one type.")
            raise error.naming(index, parts[0].names)
        if found and (kind := found.pop()):
            joined[index] = kind
    return joined if known else None


def _parsed(column: CategoryColumn, kind: str, first_row: int) -> CategoryColumn:
    seconds, used = np.full(len(column.values), np.nan), np.flatnonzero(column.used())
    found = [parse_time(text, kind) for text in column.values[used].tolist()]
    if None in found:
        unread = used[[each is None for each in found]]
        row = int(np.isin(column.codes, unread).argmax())
        raise ColumnError(
            f"held {kind}s in training, but row {first_row + row} holds {column.values[column.codes[row]]!r}, "
            f"which is not an ISO 8601 {kind} such as {_EXAMPLES[kind]!r}. Convert the column to {kind}s."
        )
    seconds[used] = found
    return CategoryColumn(column.codes, seconds)


def _mismatch(found: str | None, wanted: str | None, schema: Schema, index: int) -> ColumnError:
    holds = f"{found}s" if found else "numbers"
    if wanted:
        return ColumnError(
            f"holds {holds}, but held {wanted}s in training. Convert it to {wanted}s, or to ISO 8601 text."
        )
    is_text = index in schema.categories and schema.categories[index].values.dtype.kind == "O"
    return ColumnError(
        f"holds {holds}, but held {'text' if is_text else 'numbers'} in training. Convert it as it was then."
    )
