"""One worker's copy of the booster, which learns from that worker's rows in step with the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.core import Booster, DMatrix
from hornbeam.data.info import RowInfo
from hornbeam.distributed.collective import ClusterCommunicator, Span, Transport
from hornbeam.distributed.shards import Shard, joined_shard
from hornbeam.errors import XGBoostError
from hornbeam.matrix.pages import MatrixCache
from hornbeam.model.model import LOSS_STATE, Forest, Model

Scores = list[tuple[str, str, float]]


@dataclass(frozen=True)
class Placement:
    """Where a matrix's partitions are, by rank."""

    spans: list[list[Span]]
    fingerprints: list[list[tuple[int, int]]]
    empty: Shard
    max_bin: int | None
    ref: int | None  # the index of its `ref` among the run's matrices


@dataclass(frozen=True)
class RoundSettings:
    """The evaluation sets and custom functions of a run's rounds. The run's first matrix is the training set."""

    evals: list[tuple[int, str]]
    obj: Callable[..., Any] | None
    custom_metric: Callable[..., Any] | None


@dataclass(frozen=True)
class Round:
    forest: Forest  # with the last round's trees and outputs only
    loss_state: dict[str, Any] | None
    scores: Scores


class ShardMatrix(DMatrix):
    """A worker's rows of a matrix. Through `comm`, its schema and cuts are those of the whole."""

    def __init__(self, shards: list[Shard], layout: Placement, transport: Transport) -> None:
        if [shard.fingerprint() for shard in shards] != layout.fingerprints[transport.rank]:
            raise XGBoostError(
                "A partition holds other rows than when the DaskDMatrix was made, so training cannot go on. "
                "Dask computes lost partitions again: make the tasks that load them give the same rows."
            )
        shard = joined_shard(shards or [layout.empty])
        self.features, self.nthread, self.cache = shard.features, None, MatrixCache()
        self.info = replace(shard.info, feature_weights=layout.empty.info.feature_weights)
        self.comm, self.max_bin = ClusterCommunicator(transport, layout.spans), layout.max_bin

    @cached_property
    def whole_labels(self) -> DMatrix:
        """A matrix of all the workers' rows with every field but the features."""
        info, comm = self.info, self.comm
        fields = replace(info, weight=info.row_weight(), group_starts=None, feature_weights=None).arrays()
        whole = RowInfo(
            **{name: np.ascontiguousarray(comm.allgather_rows(own.T).T) for name, own in fields.items()}
        )
        if any(comm.allgather(info.group_starts is not None)):
            opens = np.isin(np.arange(self.num_row()), [] if info.group_starts is None else info.group_starts)
            whole = replace(whole, group_starts=np.flatnonzero(np.append(comm.allgather_rows(opens), True)))
            if any(comm.allgather(info.weight is not None and len(info.weight) != self.num_row())):
                whole = replace(whole, weight=whole.group_weight())
        matrix = DMatrix.borrowing(np.empty((sum(comm.allgather(self.num_row())), 0)))
        matrix.info = whole
        return matrix


class Replica:
    """A worker's booster and matrices. Every replica gets the same calls, and the first one answers the client."""

    def __init__(self, shards: list[list[Shard]], layouts: list[Placement], transport: Transport) -> None:
        self._matrices = [
            ShardMatrix(own, layout, transport) for own, layout in zip(shards, layouts, strict=True)
        ]
        for own, layout in zip(self._matrices, layouts, strict=True):
            own.ref = None if layout.ref is None else self._matrices[layout.ref]

    def start(self, settings: RoundSettings, model: Model | None, params: dict[str, Any]) -> Model:
        """Makes a model for the data, or adapts `model` to it, and returns it as it stands before the next round."""
        self._settings, train = settings, self._matrices[0]
        weight, comm = train.info.weight, train.comm
        weighs = any(comm.allgather(weight is not None and bool(weight.any())))
        info = replace(train.info, weight=None if weight is None else np.array([float(weighs)]))
        info.check_trainable(sum(comm.allgather(train.num_row())), needs_labels=settings.obj is None)
        source = Booster.from_model(model, params)
        self._booster = Booster(None, [train], source, custom_objective=settings.obj is not None)
        return self._booster.model

    def add_round(self, epoch: int, changes: dict[str, Any]) -> Round:
        booster, settings = self._booster, self._settings
        if changes:
            booster.set_param(changes)
        with booster.working():
            booster.update(self._matrices[0], epoch, settings.obj)
            evals = [(self._matrices[index], name) for index, name in settings.evals]
            scores = booster.evaluate(
                evals, settings.custom_metric and self._score_whole, settings.obj is not None
            )
        forest = booster.model.forest("A cluster")
        first = forest.round_starts[-2]
        last_round = replace(forest, trees=forest.trees[first:], outputs=forest.outputs[first:])
        return Round(last_round, booster.model.extras.get(LOSS_STATE), scores)

    def _score_whole(self, outputs: NDArray[Any], own: ShardMatrix) -> Any:
        """Runs the custom metric on the first worker, over all workers' rows, since it may not be a sum over rows."""
        matrix, whole = own.whole_labels, np.ascontiguousarray(own.comm.allgather_rows(outputs.T).T)
        assert self._settings.custom_metric
        return [] if own.comm.rank else self._settings.custom_metric(whole, matrix)
