"""One reader for each family of containers. A frame library is imported only when its data arrives."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hornbeam.data.columns import Column, ColumnError, Typed
from hornbeam.data.table import SparseTable

Values = NDArray[Any] | list[Column] | SparseTable


class Contents(NamedTuple):
    """What a container itself says, before the caller's names and types are applied."""

    values: Values
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None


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
    return Contents(columns, (n_rows, len(columns)), None if names is None else tuple(names), tuple(types))
