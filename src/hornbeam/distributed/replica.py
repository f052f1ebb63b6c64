"""One worker's copy of the booster, which learns from that worker's rows in step with the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.core import Booster, DMatrix
from hornbeam.data.info import RowInfo
from hornbeam.distributed.collective import ClusterPeers, Post, Span
from hornbeam.distributed.shards import Part, joined_part
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Forest, Model

Scores = list[tuple[str, str, float]]


@dataclass(frozen=True)
class Layout:
    """Where a matrix's partitions are, by rank."""

    spans: list[list[Span]]
    fingerprints: list[list[tuple[int, int]]]
    empty: Part
    max_bin: int | None
    ref: int | None  # among the run's matrices


@dataclass(frozen=True)
class Job:
    """What the rounds are to do. The run's first matrix is trained on."""

    evals: list[tuple[int, str]]
    obj: Callable[..., Any] | None
    custom_metric: Callable[..., Any] | None


@dataclass(frozen=True)
class Round:
    forest: Forest  # with the last round's trees and outputs only
    loss_state: dict[str, Any] | None
    scores: Scores


class Shard(DMatrix):
    """A worker's rows of a matrix. Through `peers`, its schema and cuts are those of the whole."""

    ref: "Shard | None" = None

    def __init__(self, parts: list[Part], layout: Layout, post: Post) -> None:
        if [part.fingerprint() for part in parts] != layout.fingerprints[post.rank]:
            raise XGBoostError(
                "A partition holds other rows than when the DaskDMatrix was made, so training cannot go on. "
                "Dask computes lost partitions again: make the tasks that load them give the same rows."
            )
        part = joined_part(parts or [layout.empty])
        self.features, self.nthread, self.cache = part.features, None, {}
        self.info = replace(part.info, feature_weights=layout.empty.info.feature_weights)
        self.peers, self.max_bin = ClusterPeers(post, layout.spans), layout.max_bin

    @cached_property
    def whole_labels(self) -> DMatrix:
        """A matrix of all the workers' rows with every field but the features."""
        info, peers = self.info, self.peers
        fields = replace(info, weight=info.row_weight(), group_starts=None, feature_weights=None).arrays()
        whole = RowInfo(**{name: np.ascontiguousarray(peers.whole(own.T).T) for name, own in fields.items()})
        if any(peers.gather(info.group_starts is not None)):
            opens = np.isin(np.arange(self.num_row()), [] if info.group_starts is None else info.group_starts)
            whole = replace(whole, group_starts=np.flatnonzero(np.append(peers.whole(opens), True)))
            if any(peers.gather(info.weight is not None and len(info.weight) != self.num_row())):
                whole = replace(whole, weight=whole.group_weight())
        matrix = DMatrix.borrowing(np.empty((sum(peers.gather(self.num_row())), 0)))
        matrix.info = whole
        return matrix


class Replica:
    """Every worker's gets the same calls, and the first one's results go to the client."""

    def __init__(self, parts: list[list[Part]], layouts: list[Layout], post: Post) -> None:
        self._shards = [Shard(own, layout, post) for own, layout in zip(parts, layouts, strict=True)]
        for shard, layout in zip(self._shards, layouts, strict=True):
            shard.ref = None if layout.ref is None else self._shards[layout.ref]

    def start(self, job: Job, model: Model | None, params: dict[str, Any]) -> Model:
        """The model as it stands before the next round: made for the data, or adapted to it."""
        self._job, self._booster, train = job, Booster(), self._shards[0]
        weight, peers = train.info.weight, train.peers
        weighs = any(peers.gather(weight is not None and bool(weight.any())))
        info = replace(train.info, weight=None if weight is None else np.array([float(weighs)]))
        info.check_trainable(sum(peers.gather(train.num_row())), needs_labels=job.obj is None)
        self._booster.peers = peers
        self._booster._adopt(model, params)
        self._booster._prepare(train, job.obj is not None)
        return self._booster.model

    def add_round(self, epoch: int, changes: dict[str, Any]) -> Round:
        booster, job = self._booster, self._job
        if changes:
            booster.set_param(changes)
        with booster.working():
            booster.update(self._shards[0], epoch, job.obj)
            evals = [(self._shards[index], name) for index, name in job.evals]
            scores = booster.evaluate(evals, job.custom_metric and self._score_whole, job.obj is not None)
        forest = booster.model.forest("A cluster")
        first = forest.round_starts[-2]
        last_round = replace(forest, trees=forest.trees[first:], outputs=forest.outputs[first:])
        return Round(last_round, booster.model.extras.get("loss"), scores)

    def _score_whole(self, outputs: NDArray[Any], shard: Shard) -> Any:
        """Any function of the rows is right only if it sees them all."""
        matrix, whole = shard.whole_labels, np.ascontiguousarray(shard.peers.whole(outputs.T).T)
        assert self._job.custom_metric
        return [] if shard.peers.rank else self._job.custom_metric(whole, matrix)
