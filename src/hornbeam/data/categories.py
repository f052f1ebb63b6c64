"""What `get_categories` returns."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from hornbeam.model.schema import Schema
from hornbeam.pickles import PickledByName


@dataclass(frozen=True, eq=False)
class Categories(PickledByName):
    """Each feature's categories in the order of their codes; None for numbers and for bare codes."""

    names: tuple[str, ...]
    values: tuple[NDArray[Any] | None, ...]

    @classmethod
    def of(cls, schema: Schema) -> "Categories":
        columns = range(schema.n_features)
        named = {
            index: categories.values.copy()
            for index, categories in schema.categories.items()
            if not categories.coded
        }
        return cls(schema.names or tuple(map(str, columns)), tuple(map(named.get, columns)))

    def empty(self) -> bool:
        return all(values is None for values in self.values)

    def to_arrow(self) -> list[tuple[str, Any]]:
        """A (feature name, Arrow array or None) pair for each feature."""
        import pyarrow as pa

        arrays = (None if values is None else pa.array(values) for values in self.values)
        return list(zip(self.names, arrays, strict=True))
