"""A matrix whose margins are kept from round to round."""

import weakref
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.align import align, check_columns
from hornbeam.data.matrix import DMatrix
from hornbeam.data.table import Table
from hornbeam.model.model import Forest, Model
from hornbeam.predict.forest import ForestPredictor
from hornbeam.predict.scoring import Scoring
from hornbeam.runtime.threads import Team

if TYPE_CHECKING:
    from hornbeam.metrics import Scorer


def _size(model: Model) -> int:
    """In trees; a linear model counts as one."""
    return len(model.learner.trees) if isinstance(model.learner, Forest) else 1


class Tracked:
    """Trees are added one at a time and in order, by whatever route, so the margins equal a fresh prediction's."""

    def __init__(self, matrix: DMatrix, scoring: Scoring, unseen: str) -> None:
        check_columns(matrix.features, scoring.model.schema)
        self.matrix = weakref.ref(matrix)
        self.features, self.info, self.n_rows = matrix.features, matrix.info, matrix.num_row()
        self.margins = scoring.start(self.n_rows, self.info.base_margin)  # (outputs, rows)
        self.n_trees = 0  # in the margins; -1 once the model has changed in some other way than by growing
        self.scorers: list[tuple[str, Scorer]] | None = None
        self._schema, self._unseen = scoring.model.schema, unseen

    @cached_property
    def table(self) -> Table:
        return align(self.features, self._schema, unseen=self._unseen)

    def describes(self, matrix: DMatrix) -> bool:
        return self.matrix() is matrix and matrix.features is self.features and matrix.info is self.info

    def is_current(self, model: Model) -> bool:
        return self.n_trees == _size(model)

    def catch_up(self, scoring: Scoring, team: Team) -> NDArray[np.float64]:
        learner, n_trees = scoring.model.learner, _size(scoring.model)
        if self.n_trees == n_trees:
            return self.margins
        done, self.n_trees = self.n_trees, -1
        if done > 0 and isinstance(learner, Forest) and learner.scales is None:
            predictor = ForestPredictor(learner.trees[done:], learner.outputs[done:], self._schema)
            predictor.add_margins(self.table, self.margins, team)
        else:
            self.margins[:] = scoring.margins(self.table, self.info.base_margin, team)
        self.n_trees = n_trees
        return self.margins
