"""All that is kept between rounds: margins, the bound loss and metrics, and the booster's working memory.

It is only a cache. A new session on the same model gives the same bits, so after any change or error the
owner simply drops it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.gbtree import GBTree
from hornbeam.boosting.gradient_booster import GradientBooster, PredictionCache, TrainingContext
from hornbeam.errors import XGBoostError
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.metrics import make_metric
from hornbeam.model.model import LOSS_STATE, Model
from hornbeam.objectives import Objective
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.predict.scoring import Scoring
from hornbeam.tree.engine import Gradients
from hornbeam.tree.fixed_point import NotFiniteError

# Given the margins, it fills the gradients, and may return narrower ones to choose the splits with.
CustomLoss = Callable[[NDArray[np.float64], Gradients], Gradients | None]


class Session:
    def __init__(
        self, model: Model, params: Params, objective: Objective, pool: ThreadPool, comm: Communicator
    ) -> None:
        # Rounds are added to a copy, so that readers of `model` never see one half done.
        self.model = replace(model, learner=model.learner.first_rounds(model.learner.n_rounds))
        self._params, self._objective, self.pool, self._comm = params, objective, pool, comm
        self._intercept = objective.to_margin(model.base_score)
        self.scoring = Scoring(self.model, self._intercept)
        self._caches: list[PredictionCache] = []
        self._booster: GradientBooster | None = None
        self._loss: Objective | None = None

    def set_eta(self, params: Params) -> None:
        self._params = params
        if self._booster:
            self._booster.context.params = params

    def trains_on(self, matrix: DMatrix, custom: bool) -> bool:
        """Whether it is set up for another round on this matrix, with this kind of loss."""
        booster = self._booster
        return (
            booster is not None and booster.context.train.describes(matrix) and custom == (self._loss is None)
        )

    def _find_cache(self, matrix: DMatrix) -> PredictionCache | None:
        for each in self._caches:
            if each.describes(matrix):
                return each
        return None

    def cache_for(self, matrix: DMatrix) -> PredictionCache:
        if found := self._find_cache(matrix):
            return found
        cache = PredictionCache(matrix, self.scoring, self._params.unseen_categories)
        self._caches = [each for each in self._caches if each.matrix() not in (None, matrix)] + [cache]
        return cache

    def known_margins(self, matrix: DMatrix) -> NDArray[np.float64] | None:
        """The margins, if they are at hand."""
        cache = self._find_cache(matrix)
        return cache.margins if cache and cache.is_current(self.model) else None

    def margins(self, matrix: DMatrix) -> NDArray[np.float64]:
        """The matrix's margins, as (outputs, rows). They must not be written to."""
        return self.cache_for(matrix).update(self.scoring, self.pool)

    def add_rounds(
        self, matrix: DMatrix, custom: CustomLoss | None, extras: dict[str, Any], most: int
    ) -> Model:
        """Returns the model with up to `most` new rounds and these `extras`. Later rounds only append to its lists."""
        model = self.model
        model.extras = dict(extras)
        train = self.cache_for(matrix)
        if self._booster is None:
            objective, constant = self._objective, self._objective.constant_hessian and custom is None
            context = TrainingContext(
                model, self.scoring, self._params, objective, train, self.pool, self._comm, constant
            )
            self._booster = _make_booster(context)
            self._gradients = np.empty((model.n_outputs, 2 * train.n_rows), np.float32)
        booster, gradients = self._booster, self._gradients

        def gradients_at(
            margins: NDArray[np.float64], round_index: int
        ) -> tuple[Gradients, Gradients | None]:
            self._round_index = round_index
            if custom:
                return gradients, custom(margins, gradients)
            self._loss = self._loss or self._bind_loss(booster)
            self._loss.gradients(margins, gradients, round_index)
            return gradients, None

        try:
            booster.add_rounds(gradients_at, self._caches, most)
        except NotFiniteError as error:
            raise _not_finite(gradients, self._round_index + error.rounds_ahead, custom is not None) from None
        if self._loss and self._loss.state:
            self.model.extras[LOSS_STATE] = dict(self._loss.state)
        self.scoring = booster.context.scoring = Scoring(model, self._intercept)
        # This runs every round, and `dataclasses.replace` would take several times as long.
        grown = Model(**vars(model))
        grown.learner = type(model.learner)(**vars(model.learner))
        return grown

    def _bind_loss(self, booster: GradientBooster) -> Objective:
        train, comm = booster.context.train, self._comm
        state = self.model.extras.get(LOSS_STATE)
        loss = self._objective.bind(train.info, train.n_rows, self.pool, comm, state)
        # Rounding a weighted gradient to float32 would break ties that repeating its row keeps. So the booster
        # applies whole weights itself, where the loss allows that.
        weight = np.empty(0) if loss.weight is None else loss.weight
        single = weight.astype(np.float32)
        whole = loss.weights_only_scale and np.array_equal(np.floor(single), weight)
        wanted = all(comm.allgather(whole)) and max(comm.allgather(weight.max(initial=0))) > 1
        if wanted and booster.take_row_weights(single):
            loss.leave_out_weights()
        booster.context.loss_step = loss.step()
        return loss

    def evaluate(self, matrix: DMatrix) -> list[tuple[str, float]]:
        cache, params = self.cache_for(matrix), self._params
        if cache.scorers is None:
            default = [] if params.disable_default_eval_metric else [self._objective.default_metric]
            metrics = [make_metric(name, params, self._objective) for name in params.eval_metric or default]
            comm = matrix.comm
            cache.scorers = [(m.name, m.bind(cache.info, cache.n_rows, self.pool, comm)) for m in metrics]
        margins = cache.update(self.scoring, self.pool)
        return [(name, scorer(margins)) for name, scorer in cache.scorers]


def _make_booster(context: TrainingContext) -> GradientBooster:
    params = context.params
    if params.booster == "gblinear":
        from hornbeam.boosting.gblinear import GBLinear

        return GBLinear(context)
    if params.process_type == "update":
        from hornbeam.boosting.updaters import TreeUpdater

        return TreeUpdater(context)
    if "grow" not in params.updater:
        raise XGBoostError(
            f"`updater`={params.updater} grows no trees. Set `process_type`=update to revise a model's."
        )
    return GBTree(context)


def _not_finite(gradients: Gradients, index: int, custom: bool) -> XGBoostError:
    rows = np.flatnonzero(~np.isfinite(gradients).all(axis=0)) // 2
    if custom and len(rows):
        return XGBoostError(
            f"In round {index} the custom objective gave row {rows[0]} a gradient or hessian that is NaN, "
            "infinite or beyond the float32 range."
        )
    return XGBoostError(
        f"Training diverged in round {index}: its values left the float32 range. "
        "Lower `learning_rate`, or scale down the labels or weights."
    )
