"""Parquet files and Arrow datasets as a `DataIter`."""

import glob
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hornbeam.errors import XGBoostError
from hornbeam.external.iterator import DataIter

_READ_BYTES = 1 << 18  # read from a column at a time, however large its row group is


def is_dataset(data: Any) -> bool:
    """Whether `data` is an Arrow dataset, a path, or a list of paths."""
    if (module := sys.modules.get("pyarrow.dataset")) and isinstance(data, module.Dataset):
        return True
    paths = data if isinstance(data, list | tuple) else [data]
    return bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)


class DatasetIter(DataIter):
    """Reads a dataset in batches. `fields` names the columns of the label, weight and so on; the rest are features."""

    def __init__(
        self, source: Any, fields: dict[str, Any], columns: Sequence[str] | None, batch_bytes: int
    ) -> None:
        super().__init__()
        self._dataset = _opened(source)
        schema = self._dataset.schema
        self._fields = {field: _known(field, names, schema.names) for field, names in fields.items()}
        taken = [name for names in self._fields.values() for name in names]
        # pandas stores an index that is not a plain range as columns, which are not features.
        left = [n for n in schema.names if n not in taken and not n.startswith("__index_level_")]
        self._features = left if columns is None else _known("columns", columns, schema.names)
        self._columns = list(dict.fromkeys(self._features + taken))
        self._batch_rows = max(batch_bytes // (4 * max(len(self._columns), 4)), 1)
        self._batches: Iterator[Any] | None = None

    def reset(self) -> None:
        self._batches = None

    def next(self, input_data: Callable[..., None]) -> bool:
        import pyarrow as pa

        self._batches = self._batches or self._read_ahead()
        try:
            batch = next(self._batches, None)
        except (pa.ArrowException, OSError) as error:
            raise XGBoostError(f"Cannot read the dataset: {error}") from None
        if batch is None:
            pa.default_memory_pool().release_unused()
            return False
        fields = {
            field: batch.select(names) if len(names) > 1 else batch[names[0]]
            for field, names in self._fields.items()
        }
        input_data(data=batch.select(self._features), **fields)
        return True

    def _read_ahead(self) -> Iterator[Any]:
        """Yields the batches while a thread reads the next one. Arrow's own read-ahead has no such bound."""
        batches = self._scan()
        with ThreadPoolExecutor(1, "hornbeam-read-ahead") as reader:
            coming = reader.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = reader.submit(next, batches, None)
                yield batch

    def _scan(self) -> Iterator[Any]:
        if fragments := _parquet_fragments(self._dataset):
            for fragment in fragments:
                yield from self._stream(fragment)
        else:
            yield from self._dataset.to_batches(
                columns=self._columns,
                batch_size=self._batch_rows,
                batch_readahead=0,
                fragment_readahead=0,
                use_threads=False,
            )

    def _stream(self, fragment: Any) -> Iterator[Any]:
        """Yields one Parquet file's batches. Arrow's scanner would hold two whole row groups, however large."""
        import pyarrow as pa
        import pyarrow.dataset as ds
        import pyarrow.parquet as pq

        keys, schema = ds.get_partition_keys(fragment.partition_expression), self._dataset.schema
        with fragment.open() as source:
            file = pq.ParquetFile(source, buffer_size=_READ_BYTES, pre_buffer=False)
            stored = set(file.schema_arrow.names).intersection(self._columns)
            groups = [group.id for group in fragment.row_groups]
            for batch in file.iter_batches(self._batch_rows, groups, sorted(stored), use_threads=False):
                arrays = [
                    batch[name] if name in stored else pa.repeat(keys.get(name), batch.num_rows)
                    for name in self._columns
                ]
                types = [schema.field(name).type for name in self._columns]
                # Integers beyond 2**53 may round when another file makes their column fractions.
                arrays = [
                    a.cast(t, safe=not pa.types.is_floating(t)) for a, t in zip(arrays, types, strict=True)
                ]
                yield pa.record_batch(arrays, self._columns)


def _parquet_fragments(dataset: Any) -> list[Any]:
    """The dataset's Parquet files, or an empty list if it has a filter or holds anything else."""
    import pyarrow.dataset as ds

    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # it has a filter
        return []
    return fragments if all(isinstance(each, ds.ParquetFileFragment) for each in fragments) else []


def _known(argument: str, names: Any, present: list[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not (isinstance(listed, list | tuple) and listed and all(isinstance(name, str) for name in listed)):
        raise XGBoostError(f"`{argument}` must name columns of the dataset, not be a {type(names).__name__}.")
    for name in listed:
        if present.count(name) != 1:
            raise XGBoostError(
                f"`{argument}` names the column {name!r}, which the data "
                f"{'has twice' if name in present else 'does not have'}. Its columns are {present[:20]}."
            )
    return list(listed)


def _opened(source: Any) -> Any:
    try:
        import pyarrow as pa
        import pyarrow.dataset as ds
    except ImportError:
        raise ImportError("Reading Parquet files needs pyarrow: pip install pyarrow") from None
    if isinstance(source, ds.Dataset):
        return source
    patterns = source if isinstance(source, list | tuple) else [source]
    paths = [path for each in patterns for path in _found(each)]
    try:
        folder = len(paths) == 1 and os.path.isdir(paths[0])
        dataset = ds.dataset(paths[0], partitioning="hive") if folder else ds.dataset(paths)
        fragments = list(dataset.get_fragments())
        schemas = {fragment.path: fragment.physical_schema for fragment in fragments}
        _require_same_columns(schemas, source)
        # Arrow takes the first file's types, which may be too narrow for a later one.
        schema = pa.unify_schemas([dataset.schema, *schemas.values()], promote_options="permissive")
    except pa.ArrowException as error:
        raise XGBoostError(f"Cannot read {source} as Parquet: {error}") from None
    return ds.FileSystemDataset(fragments, schema, dataset.format, dataset.filesystem)


def _found(path: str | os.PathLike[str]) -> list[str]:
    """The path itself, or the sorted matches of a pattern."""
    text = os.path.abspath(os.path.expanduser(path))
    found = [text] if os.path.exists(text) else sorted(glob.glob(text, recursive=True))
    if not found:
        raise FileNotFoundError(f"No file matches {os.fspath(path)}.")
    return found


def _require_same_columns(schemas: dict[str, Any], source: Any) -> None:
    """Refuses files whose columns differ. Arrow would fill absent columns with nulls, and drop extra ones."""
    if not schemas:
        raise XGBoostError(f"There are no Parquet files in {source}.")
    (first_path, first), *others = schemas.items()
    for path, schema in others:
        odd = {name for name in {*first.names} ^ {*schema.names} if not name.startswith("__index_level_")}
        if odd:
            raise XGBoostError(f"{path} and {first_path} differ in these columns: {sorted(odd)[:20]}.")
