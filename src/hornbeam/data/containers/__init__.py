"""One reader for each family of containers. A frame library is imported only when its data arrives."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hornbeam.data.columns import CategoryColumn, Column, ColumnError, Typed
from hornbeam.data.table import SparseTable
from hornbeam.model.schema import TIME_KINDS

Values = NDArray[Any] | list[Column] | SparseTable
_TIME_KINDS = frozenset(TIME_KINDS)


class Contents(NamedTuple):
    """What a container itself says, before the caller's names and types are applied."""

    values: Values
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    time_kinds: dict[int, str] | None = None  # None unless some column holds dates or durations


def read_columns(
    sources: Iterable[Any], read: Callable[[Any], Typed], n_rows: int, names: Sequence[str] | None
) -> Contents:
    columns: list[Column] = []
    types: list[str] = []
    try:
        for source in sources:
            column, feature_type = read(source)
            columns.append(column)
            types.append(feature_type)
    except ColumnError as error:
        raise error.naming(len(columns), names) from None
    return contents_of(columns, types, n_rows, None if names is None else tuple(names))


def contents_of(
    columns: list[Column], types: list[str], n_rows: int, names: tuple[str, ...] | None
) -> Contents:
    """Gathers columns as `Contents`. Dates and durations go into `time_kinds`, and get the type "float" or "c"."""
    time_kinds = None
    if not _TIME_KINDS.isdisjoint(types):
        time_kinds = {index: kind for index, kind in enumerate(types) if kind in _TIME_KINDS}
        for index in time_kinds:
            types[index] = "c" if isinstance(columns[index], CategoryColumn) else "float"
    return Contents(columns, (n_rows, len(columns)), names, tuple(types), time_kinds)
