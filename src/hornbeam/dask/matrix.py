"""`DaskDMatrix`: a matrix whose partitions lie on the workers."""

import asyncio
from collections.abc import Generator, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import dask
import numpy as np
from distributed import Client, Future

from hornbeam.dask.partitions import matched_partitions, with_whole_queries
from hornbeam.dask.waiting import client_or_default, results
from hornbeam.data.summary import check_alike, summarise
from hornbeam.distributed.shards import Shard, ShardInfo, read_shard, shard_info
from hornbeam.errors import XGBoostError
from hornbeam.matrix.dmatrix import FeatureTypes
from hornbeam.params import explicit


class DaskDMatrix:
    """Dask arrays or frames, computed and checked on the workers. The arguments are those of `DMatrix`.

    Every field by row must be partitioned as `data` is. `qid` may run across partitions; `group` gives the
    sizes of each partition's own queries. With an asynchronous client, await the new matrix.
    """

    max_bin: int | None = None
    ref: DaskDMatrix | None = None
    _may_sort = False

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: FeatureTypes | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        if group is not None and qid is not None:
            raise XGBoostError("Give either group or qid, not both.")
        self._client = client = client_or_default(client)
        self._has_qid, self._feature_weights = qid is not None, feature_weights
        fields = matched_partitions(
            data=data,
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
        )
        reading: dict[str, Any] = {"missing": missing, "enable_categorical": enable_categorical}
        reading |= {"feature_names": feature_names, "feature_types": feature_types}
        self.parts: list[Future] = client.compute(
            [
                dask.delayed(partial(read_shard, number, reading))(**dict(zip(fields, values, strict=True)))
                for number, values in enumerate(zip(*fields.values(), strict=True))
            ]
        )
        if not client.asynchronous:
            self.num_row()

    def __await__(self) -> Generator[Any, None, Self]:
        yield from asyncio.to_thread(self.num_row).__await__()
        return self

    @cached_property
    def shard_infos(self) -> list[ShardInfo]:
        """Waits for `parts` and describes each. It first makes queries whole, and drops empty parts unless all are."""
        client, parts = self._client, self.parts
        if self._has_qid:
            parts = with_whole_queries(client, parts, self._may_sort)
        shard_infos = results(client, client.map(shard_info, parts, pure=False))
        kept = [number for number, each in enumerate(shard_infos) if each.n_rows] or [0]
        summaries = [summarise(shard_infos[number].empty.features) for number in kept]
        for summary in summaries[1:]:
            check_alike(summaries[0], summary)
        self.parts = [parts[number] for number in kept]
        return [shard_infos[number] for number in kept]

    @cached_property
    def empty(self) -> Shard:
        """A shard with no rows, for a worker that holds none. Every worker also takes `feature_weights` from it."""
        part, weights = self.shard_infos[0].empty, self._feature_weights
        if dask.is_dask_collection(weights):
            weights = np.asarray(self._client.compute(weights).result())
        return replace(part, info=part.info.updated(0, part.features.n_features, feature_weights=weights))

    def num_row(self) -> int:
        """The number of rows on all workers."""
        return sum(each.n_rows for each in self.shard_infos)

    def num_col(self) -> int:
        """The number of features."""
        return self.shard_infos[0].empty.features.n_features

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, or None."""
        return self.shard_infos[0].empty.matrix().feature_names


class DaskQuantileDMatrix(DaskDMatrix):
    """A `DaskDMatrix` that fixes `max_bin`, and that is trained on with the cuts of `ref` if that is given."""

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        **keywords: Any,
    ) -> None:
        if ref is not None and not isinstance(ref, DaskDMatrix):
            raise TypeError(f"ref must be the training DaskDMatrix, not a {type(ref).__name__}.")
        self.max_bin, self.ref = explicit({"max_bin": max_bin}).get("max_bin"), ref
        super().__init__(client, data, label, **keywords)


class SortingDaskDMatrix(DaskDMatrix):
    """A `DaskDMatrix` that sorts its rows by `qid`, if they are not in that order."""

    _may_sort = True
