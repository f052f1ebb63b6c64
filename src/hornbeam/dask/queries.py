"""Moves the fewest rows that put each query in one partition."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future
from numpy.typing import NDArray

from hornbeam.dask.waiting import results
from hornbeam.distributed.shards import Shard, joined_shard
from hornbeam.errors import XGBoostError

MARKS = 32


class _QueryEnds(NamedTuple):
    ascending: bool
    marks: NDArray[Any]  # ids at even ranks, from the least to the greatest; none if there are no rows


def with_whole_queries(client: Client, parts: list[Future], may_sort: bool) -> list[Future]:
    """Each new partition takes a range of ids. With `may_sort`, rows that are out of order are sorted stably."""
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
        pieces = [
            client.submit(_between, part, low, high, pure=False)
            for part, marks in filled
            if marks[0] <= high and (low is None or marks[-1] > low)
        ]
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
