"""Reads Arrow tables, and the Arrow arrays that back pandas columns."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hornbeam.data.columns import (
    FEW_ROWS,
    CategoryColumn,
    Typed,
    categorical,
    is_large,
    readable,
    unrounded,
    unsupported,
    without_unused,
)
from hornbeam.data.containers import Contents, read_columns
from hornbeam.data.containers.objects import read_objects, read_strings

_TEXT = {pa.string().id, pa.large_string().id}
_VIEWS = {pa.string_view().id, pa.binary_view().id}  # few of Arrow's kernels take them


def read_arrow(table: Any) -> Contents:
    if isinstance(table, pa.Array | pa.ChunkedArray):
        return read_columns([table], read_arrow_column, len(table), None)
    # pandas stores an index that is not a plain range as columns, which are not features.
    if table.schema.metadata and (about := table.schema.pandas_metadata):
        unnamed = [name for name in about["index_columns"] if str(name).startswith("__index_level_")]
        table = table.drop_columns([name for name in unnamed if name in table.schema.names])
    return read_columns(table.columns, read_arrow_column, table.num_rows, table.schema.names)


def read_arrow_column(array: Any) -> Typed:
    kind = array.type
    if kind.id in _TEXT:
        if len(array) <= FEW_ROWS:
            return read_strings(array.to_pylist()), "c"
        encoded = _one_chunk(array.dictionary_encode())
        return CategoryColumn(_codes(encoded), encoded.dictionary.to_numpy(zero_copy_only=False)), "c"
    if pa.types.is_floating(kind):
        return readable(_one_chunk(array).to_numpy(zero_copy_only=False)), "float"
    if pa.types.is_dictionary(kind):
        return _read_dictionary(array)
    array = _one_chunk(array)
    if pa.types.is_integer(kind):
        numbers = readable(array.to_numpy(zero_copy_only=False))
        return unrounded(numbers, lambda: array.drop_null().to_numpy()), "int"
    if pa.types.is_boolean(kind):
        return readable(array.cast(pa.float32() if array.null_count else kind).to_numpy(False)), "i"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return readable(array.to_numpy(zero_copy_only=False)), "date"
    if pa.types.is_duration(kind):
        return readable(array.to_numpy(zero_copy_only=False)), "duration"
    if pa.types.is_decimal(kind):
        # By way of text, which rounds correctly; Arrow's direct cast can be a bit off.
        numbers = array.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return read_objects(array.to_pylist()) if is_large(numbers) else (numbers, "float")
    if pa.types.is_string_view(kind):
        return read_arrow_column(array.cast(pa.large_string()))
    if pa.types.is_nested(kind):
        raise unsupported(kind)
    if getattr(kind, "extension_name", "").startswith("pandas."):
        return read_objects(kind.to_pandas_dtype().__from_arrow__(array).tolist())
    return read_objects(array.to_pylist())


def _read_dictionary(array: Any) -> Typed:
    if isinstance(array, pa.ChunkedArray) and array.num_chunks > 1:
        codes, dictionary = _unified(array.chunks)
    else:
        array = _one_chunk(array)
        codes, dictionary = _codes(array), array.dictionary
    declared = codes
    if len(dictionary) > len(codes):
        codes, used = without_unused(codes)
        if dictionary.type.id in _VIEWS:
            dictionary = pa.array([dictionary[code].as_py() for code in used.tolist()], dictionary.type)
        else:
            dictionary = dictionary.take(used)
    return categorical(codes, read_arrow_column(dictionary), declared)


def _unified(chunks: list[Any]) -> tuple[NDArray[Any], Any]:
    """Merges the chunks into codes and one dictionary. Arrow's own merge fails on nulls, and on index overflow."""
    dictionaries = [chunk.dictionary for chunk in chunks]
    if all(map(dictionaries[0].equals, dictionaries[1:])):
        return np.concatenate(list(map(_codes, chunks))), dictionaries[0]
    dictionary = pa.concat_arrays(dictionaries)
    if isinstance(dictionary, pa.ExtensionArray):  # it cannot be encoded, so its repeats stay
        places = np.arange(len(dictionary))
    else:
        encoded = dictionary.dictionary_encode()
        places, dictionary = _codes(encoded), encoded.dictionary
    own_places = np.split(places, np.cumsum(list(map(len, dictionaries)))[:-1])
    codes = [np.append(own, -1).take(_codes(chunk)) for own, chunk in zip(own_places, chunks, strict=True)]
    return np.concatenate(codes, dtype=np.int32), dictionary


def _one_chunk(array: Any) -> Any:
    if isinstance(array, pa.Array):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _codes(encoded: Any) -> NDArray[Any]:
    indices = encoded.indices
    if not indices.null_count:
        codes = indices.to_numpy()
        return codes if codes.dtype.kind == "i" else codes.astype(np.int64)
    # Null indices come out as NaN, which fmax drops. This is several times quicker than `fill_null`.
    return np.fmax(indices.to_numpy(zero_copy_only=False), -1).astype(np.int32)
