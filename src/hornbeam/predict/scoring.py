"""A model's margins and leaves for a table, over any range of its rounds."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Linear, Model
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.forest import ForestPredictor

Rounds = tuple[int, int]
ALL_ROUNDS = (0, 0)


class Scoring:
    """Computes a model's margins and leaves. It is valid only for the model as it stood when this was made."""

    def __init__(self, model: Model, intercept: NDArray[np.float64]) -> None:
        self.model, self.intercept = model, intercept
        self._column = intercept[:, None]
        self._last_range: tuple[Rounds, NDArray[np.int64] | None] = (ALL_ROUNDS, None)

    @cached_property
    def predictor(self) -> ForestPredictor:
        forest = self.model.forest("This prediction")
        predictor = ForestPredictor(forest.trees, forest.outputs, self.model.schema)
        if forest.scales is not None:
            predictor.scales = np.array(forest.scales, np.float64)
        return predictor

    def start(self, n_rows: int, base_margin: NDArray[np.float64] | None) -> NDArray[np.float64]:
        """The (outputs, rows) margins before any round: `base_margin`, or else the intercept."""
        margins = np.empty((len(self.intercept), n_rows))
        if base_margin is None:
            margins[:] = self._column
        elif base_margin.shape == margins.shape[::-1]:
            margins[:] = base_margin.T
        else:
            raise XGBoostError(
                f"base_margin has shape {base_margin.shape}, but needs a value for each row and output: "
                f"{margins.shape[::-1]}."
            )
        return margins

    def margins(
        self,
        table: Table,
        base_margin: NDArray[np.float64] | None,
        threads: ThreadPool | int,
        rounds: Rounds = ALL_ROUNDS,
    ) -> NDArray[np.float64]:
        margins, learner = self.start(table.n_rows, base_margin), self.model.learner
        if isinstance(learner, Linear):
            from hornbeam.predict.linear import add_linear_margins

            if tuple(rounds) not in (ALL_ROUNDS, (0, learner.n_rounds)):
                raise XGBoostError("`iteration_range` needs trees: gblinear keeps only its latest weights.")
            add_linear_margins(learner, self.model.schema, table, margins, threads)
        elif (trees := self.trees_in(rounds)) is not None or learner.trees:
            self.predictor.add_margins(table, margins, threads, trees)
        return margins

    def leaves(
        self, table: Table, threads: ThreadPool | int, rounds: Rounds = ALL_ROUNDS
    ) -> NDArray[np.int32]:
        self.model.forest("`pred_leaf`")
        return self.predictor.leaves(table, threads, self.trees_in(rounds))

    def trees_in(self, rounds: Rounds) -> NDArray[np.int64] | None:
        """The trees of a half-open range of rounds, where an end of 0 means the last. None stands for all."""
        known, trees = self._last_range
        if type(rounds) is tuple and rounds == known:
            return trees
        forest = self.model.forest("`iteration_range`")
        if np.shape(rounds) != (2,) or not all(isinstance(bound, int | np.integer) for bound in rounds):
            raise XGBoostError(f"`iteration_range` must be a pair of integers, not {rounds!r}.")
        first, stop = rounds[0], rounds[1] or forest.n_rounds
        if not 0 <= first <= stop <= forest.n_rounds:
            raise XGBoostError(
                f"`iteration_range`={rounds} is out of range: the model has {forest.n_rounds} rounds."
            )
        whole = stop - first == forest.n_rounds
        starts = forest.round_starts
        trees = None if whole else np.arange(starts[first], starts[stop], dtype=np.int64)
        self._last_range = (rounds[0], rounds[1]), trees
        return trees
