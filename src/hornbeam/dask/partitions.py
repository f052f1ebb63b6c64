"""Dask's arrays and frames as lists of partitions, which are matched by position and hold whole queries."""

from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, Future
from numpy.typing import NDArray

from hornbeam.dask.waiting import results
from hornbeam.distributed.shards import Shard, joined_shard
from hornbeam.errors import XGBoostError


class Partitions(list[Any]):
    """Delayed values or futures, one for each run of rows."""


def is_frame(data: Any) -> bool:
    return isinstance(data, dd.DataFrame | dd.Series)


def matched_partitions(**fields: Any) -> dict[str, Partitions]:
    """The partitions of each field that is given. Arrays are rechunked to match `data`, if their chunks are known."""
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
        elif name != "weight":  # weights may be given per group
            raise XGBoostError(f"`{name}` has {len(value)} rows, but the data has {len(data)}.")
    return Partitions((value.rechunk(chunks) if chunks else value).to_delayed().ravel())


MARKS = 32


class _QueryEnds(NamedTuple):
    ascending: bool
    marks: NDArray[Any]  # ids at even ranks, from the least to the greatest; none if there are no rows


def with_whole_queries(client: Client, parts: list[Future], may_sort: bool) -> list[Future]:
    """Repartitions by ranges of `qid`, so no query is split. With `may_sort`, unordered rows are sorted stably."""
    surveys = results(client, client.map(_survey, parts, pure=False))
    filled = [(part, survey.marks) for part, survey in zip(parts, surveys, strict=True) if len(survey.marks)]
    if not filled:
        return parts
    in_order = all(survey.ascending for survey in surveys) and all(
        before[-1] <= after[0] for (_, before), (_, after) in pairwise(filled)
    )
    if in_order:
        ends = [marks[-1] for _, marks in filled]
    elif may_sort:
        ends = list(np.sort(np.concatenate([marks for _, marks in filled]))[MARKS - 1 :: MARKS])
    else:
        raise XGBoostError(
            "qid must be sorted in non-decreasing order along with the data, within and across partitions."
        )
    whole = []
    for low, high in pairwise([None, *sorted(set(ends))]):
        # A piece is cut where its partition lies, and the pieces are joined where the largest lies.
        touched = [part for part, marks in filled if marks[0] <= high and (low is None or marks[-1] > low)]
        pieces = [client.submit(_between, part, low, high, pure=False) for part in touched]
        whole.append(client.submit(_grouped, pieces, pure=False))
    return whole


def _survey(part: Shard) -> _QueryEnds:
    ids = part.qid
    assert ids is not None
    ascending = bool((ids[1:] >= ids[:-1]).all())
    ranks = np.linspace(0, len(ids) - 1, MARKS if len(ids) else 0).astype(np.intp)
    return _QueryEnds(ascending, (ids if ascending else np.sort(ids))[ranks])


def _between(part: Shard, low: Any, high: Any) -> Shard:
    inside = (part.qid <= high) & (low is None or part.qid > low)
    return part if inside.all() else part.take(np.flatnonzero(inside))


def _grouped(pieces: list[Shard]) -> Shard:
    part = joined_shard([piece for piece in pieces if piece.features.n_rows])
    assert part.qid is not None
    if (part.qid[1:] < part.qid[:-1]).any():
        part = part.take(np.argsort(part.qid, kind="stable"))
    features = part.features
    return Shard(features, part.info.updated(features.n_rows, features.n_features, qid=part.qid))
