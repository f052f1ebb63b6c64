"""All that is kept between rounds: margins, the bound loss and metrics, and the booster's working memory.

It is only a cache. A new session on the same model gives the same bits, so after any change or error the
owner simply drops it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.gbtree import Trees
from hornbeam.boosting.gradient_booster import Gradients, Method, Setting
from hornbeam.boosting.prediction_cache import Tracked
from hornbeam.data.matrix import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.metrics import make_metric
from hornbeam.model.model import Model
from hornbeam.objectives import Loss, Objective
from hornbeam.parallel.communicator import Peers, peers_of
from hornbeam.parallel.thread_pool import Team
from hornbeam.params import Params
from hornbeam.predict.scoring import Scoring
from hornbeam.tree.fixed_point import NotFiniteError

# Given the margins, it fills the gradients, and may return narrower ones to choose the splits with.
CustomLoss = Callable[[NDArray[np.float64], Gradients], Gradients | None]


class Session:
    def __init__(self, model: Model, params: Params, objective: Objective, team: Team, peers: Peers) -> None:
        # Rounds are added to a copy, so that readers of `model` never see one half done.
        self.model = replace(model, learner=model.learner.first_rounds(model.learner.n_rounds))
        self._params, self._objective, self.team, self._peers = params, objective, team, peers
        self._intercept = objective.to_margin(model.base_score)
        self.scoring = Scoring(self.model, self._intercept)
        self._tracked: list[Tracked] = []
        self._method: Method | None = None
        self._loss: Loss | None = None

    def set_eta(self, params: Params) -> None:
        self._params = params
        if self._method:
            self._method.setting.params = params

    def trains_on(self, matrix: DMatrix, custom: bool) -> bool:
        """Whether it is set up for another round on this matrix, with this kind of loss."""
        method = self._method
        return (
            method is not None and method.setting.train.describes(matrix) and custom == (self._loss is None)
        )

    def find(self, matrix: DMatrix) -> Tracked | None:
        for each in self._tracked:
            if each.describes(matrix):
                return each
        return None

    def track(self, matrix: DMatrix) -> Tracked:
        if found := self.find(matrix):
            return found
        tracked = Tracked(matrix, self.scoring, self._params.unseen_categories)
        self._tracked = [each for each in self._tracked if each.matrix() not in (None, matrix)] + [tracked]
        return tracked

    def known_margins(self, matrix: DMatrix) -> NDArray[np.float64] | None:
        """The margins, if they are at hand."""
        tracked = self.find(matrix)
        return tracked.margins if tracked and tracked.is_current(self.model) else None

    def margins(self, matrix: DMatrix) -> NDArray[np.float64]:
        """(outputs, rows), not to be written to."""
        return self.track(matrix).catch_up(self.scoring, self.team)

    def add_round(self, matrix: DMatrix, custom: CustomLoss | None, extras: dict[str, Any]) -> Model:
        """Returns the model with the new round and these `extras`. Later rounds only append to its lists."""
        model = self.model
        model.extras = dict(extras)
        train = self.track(matrix)
        if self._method is None:
            constant = self._objective.constant_hessian and custom is None
            self._method = _method(Setting(self.model, self._params, train, self.team, self._peers, constant))
            self._gradients = np.empty((self.model.n_outputs, 2 * train.n_rows), np.float32)
        method, gradients, split_gradients = self._method, self._gradients, None
        index, margins = method.round_index(), method.margins_to_fit(self.scoring)
        if custom:
            split_gradients = custom(margins, gradients)
        else:
            self._loss = self._loss or self._bind_loss(method)
            self._loss.gradients(margins, gradients, index)
        try:
            method.add_round(gradients, self._tracked, split_gradients)
        except NotFiniteError:
            raise _not_finite(gradients, index, custom is not None) from None
        if self._loss and self._loss.state:
            self.model.extras["loss"] = dict(self._loss.state)
        self.scoring = Scoring(model, self._intercept)
        # This runs every round, and `dataclasses.replace` would take several times as long.
        grown = Model(**vars(model))
        grown.learner = type(model.learner)(**vars(model.learner))
        return grown

    def _bind_loss(self, method: Method) -> Loss:
        train, peers = method.setting.train, self._peers
        loss = self._objective.bind(train.info, train.n_rows, self.team, peers, self.model.extras.get("loss"))
        # Rounding a weighted gradient to float32 would break ties that repeating its row keeps.
        weight = np.empty(0) if loss.weight is None else loss.weight
        repeats = weight.astype(np.float32)
        whole = type(loss).compute is Loss.compute and np.array_equal(np.floor(repeats), weight)
        wanted = all(peers.gather(whole)) and max(peers.gather(weight.max(initial=0))) > 1
        if wanted and method.take_repeats(repeats):
            loss.job.weight = np.minimum(weight, 1)
        return loss

    def evaluate(self, matrix: DMatrix) -> list[tuple[str, float]]:
        tracked, params = self.track(matrix), self._params
        if tracked.scorers is None:
            default = [] if params.disable_default_eval_metric else [self._objective.default_metric]
            metrics = [make_metric(name, params, self._objective) for name in params.eval_metric or default]
            peers = peers_of(matrix, self._peers)
            tracked.scorers = [
                (m.name, m.bind(tracked.info, tracked.n_rows, self.team, peers)) for m in metrics
            ]
        margins = tracked.catch_up(self.scoring, self.team)
        return [(name, scorer(margins)) for name, scorer in tracked.scorers]


def _method(setting: Setting) -> Method:
    params = setting.params
    if params.booster == "gblinear":
        from hornbeam.boosting.gblinear import LinearMethod

        return LinearMethod(setting)
    if params.process_type == "update":
        from hornbeam.boosting.updaters import Revision

        return Revision(setting)
    if "grow" not in params.updater:
        raise XGBoostError(
            f"`updater`={params.updater} grows no trees. Set `process_type`=update to revise a model's."
        )
    return Trees(setting)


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
