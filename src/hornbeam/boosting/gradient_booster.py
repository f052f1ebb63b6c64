"""The base class of the boosters, the context that they train in, and the cached margins that they keep current."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import Tables, check_columns
from hornbeam.data.features import sliced
from hornbeam.data.table import Table
from hornbeam.external.cache_file import check_labels
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.model.model import Forest, Model
from hornbeam.objectives import Objective
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.steps import Step
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.predict.forest import ForestPredictor
from hornbeam.predict.scoring import Scoring
from hornbeam.tree.engine import Gradients

if TYPE_CHECKING:
    from hornbeam.metrics import Scorer

INVALID = -1


def _size(model: Model) -> int:
    """The number of trees. A linear model counts as one."""
    return len(model.learner.trees) if isinstance(model.learner, Forest) else 1


class PredictionCache:
    """A matrix's margins under the model in training. Trees are added in order, so they equal a fresh prediction's."""

    def __init__(self, matrix: DMatrix, scoring: Scoring, unseen: str) -> None:
        check_columns(matrix.features, scoring.model.schema)
        self.matrix = weakref.ref(matrix)
        self.features, self.info, self.n_rows = matrix.features, matrix.info, matrix.num_row()
        self.margins = scoring.start(self.n_rows, self.info.base_margin)  # (outputs, rows)
        self._n_trees = 0  # how many trees the margins include, or INVALID
        self.scorers: list[tuple[str, Scorer]] | None = None
        self._schema, self._unseen = scoring.model.schema, unseen

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.features, self._schema, unseen=self._unseen)

    @cached_property
    def table(self) -> Table:
        """All the rows at once, for the boosters that cannot work batch by batch."""
        return self.tables.whole("Training with gblinear or `process_type`=update")

    def describes(self, matrix: DMatrix) -> bool:
        """Whether this is the cache's matrix, with none of its fields set since."""
        return self.matrix() is matrix and matrix.features is self.features and matrix.info is self.info

    def is_current(self, model: Model) -> bool:
        return self._n_trees == _size(model)

    def mark_current(self, model: Model) -> None:
        """Notes that a booster has brought `margins` up to date itself."""
        self._n_trees = _size(model)

    def invalidate(self) -> None:
        """Notes that the model has changed in some other way than by gaining trees."""
        self._n_trees = INVALID

    def update(self, scoring: Scoring, pool: ThreadPool) -> NDArray[np.float64]:
        """The margins under the present model, after scoring any trees that they lack."""
        check_labels(self.info.label, only_if_changed=True)
        learner, n_trees = scoring.model.learner, _size(scoring.model)
        if self._n_trees == n_trees:
            return self.margins
        done, self._n_trees = self._n_trees, INVALID
        if done > 0 and isinstance(learner, Forest) and learner.scales is None:
            predictor = ForestPredictor(learner.trees[done:], learner.outputs[done:], self._schema)
            for rows, table in self.tables:
                # This copies only if the batch is part of the rows and there are several outputs.
                margins = np.ascontiguousarray(self.margins[:, rows])
                predictor.add_margins(table, margins, pool)
                self.margins[:, rows] = margins
        else:
            for rows, table in self.tables:
                self.margins[:, rows] = scoring.margins(table, sliced(self.info.base_margin, rows), pool)
        self._n_trees = n_trees
        return self.margins


# From the margins and the round's number to the loss's gradients, which the booster may overwrite. A custom
# objective may also give narrower gradients that choose the splits; otherwise the second result is None.
GradientFunction = Callable[[NDArray[np.float64], int], tuple[Gradients, Gradients | None]]


@dataclass
class TrainingContext:
    """The model and the data of a fit, and where it runs. If `params` is replaced, only `eta` may differ."""

    model: Model
    scoring: Scoring  # of the model as it was after the last round
    params: Params
    objective: Objective
    train: PredictionCache
    pool: ThreadPool
    comm: Communicator
    constant_hessian: bool
    loss_step: Step | None = None  # works out the gradients again, at the training margins, with no Python


class GradientBooster(ABC):
    def __init__(self, context: TrainingContext) -> None:
        self.context = context

    @abstractmethod
    def add_rounds(self, gradients_at: GradientFunction, caches: list[PredictionCache], most: int) -> None:
        """Adds from one to `most` whole rounds to the model or, on an error, nothing.

        Each of the `caches` is brought up to date, left for its own `update` to finish, or invalidated.
        """

    def take_row_weights(self, weights: NDArray[np.float32]) -> bool:
        """Offers the row weights to the booster. Returns True if it will apply them exactly, in place of the loss."""
        return False
