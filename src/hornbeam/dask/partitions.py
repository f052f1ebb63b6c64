"""Dask's arrays and frames as lists of partitions, matched by position."""

from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np

from hornbeam.errors import XGBoostError


class Partitions(list[Any]):
    """Delayed values or futures, one for each run of rows."""


def is_frame(data: Any) -> bool:
    return isinstance(data, dd.DataFrame | dd.Series)


def matched_partitions(**fields: Any) -> dict[str, Partitions]:
    """Those of each field that is given. Arrays are rechunked to match `data`, where their chunks are known."""
    data = fields["data"]
    split = {name: _split(name, value, data) for name, value in fields.items() if value is not None}
    for name, partitions in split.items():
        if len(partitions) != len(split["data"]):
            raise XGBoostError(
                f"`{name}` has {len(partitions)} partitions and the data has {len(split['data'])}. "
                "Partition them alike, for instance by taking both from one frame."
            )
    return split


def _split(name: str, value: Any, data: Any) -> Partitions:
    if isinstance(value, Partitions):
        return value
    if is_frame(value):
        return Partitions(value.to_delayed())
    if not isinstance(value, da.Array):
        raise TypeError(
            f"`{name}` must be a Dask array, frame or series, not {type(value).__name__}. "
            "Use `dask.array.from_array` or `dask.dataframe.from_pandas`."
        )
    chunks: dict[int, Any] = {axis: -1 for axis in range(1, value.ndim) if value.numblocks[axis] > 1}
    if isinstance(data, da.Array) and name != "group" and not np.isnan([value.shape[0], data.shape[0]]).any():
        if len(value) == len(data):
            chunks[0] = data.chunks[0]
        elif name != "weight":  # which may be by group
            raise XGBoostError(f"`{name}` has {len(value)} rows, but the data has {len(data)}.")
    return Partitions((value.rechunk(chunks) if chunks else value).to_delayed().ravel())
