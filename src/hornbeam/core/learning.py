"""A Booster's training and evaluation, one round at a time."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosters.base import Gradients
from hornbeam.boosters.session import CustomLoss, Session
from hornbeam.boosters.starting import adapt_model, fit_intercept, new_model, outputs_for
from hornbeam.core.prediction import BoosterPrediction, require_matrix
from hornbeam.data.matrix import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.objective import Objective, TreeObjective
from hornbeam.objectives.custom import pack_gradients
from hornbeam.runtime.peers import ALONE
from hornbeam.runtime.threads import Team, resolve_threads

Evals = Sequence[tuple[DMatrix, str]]


class BoosterLearning(BoosterPrediction):
    def __init__(self) -> None:
        super().__init__()
        self.peers = ALONE
        self._team = Team(1)
        self._turn = threading.RLock()  # a session and its team serve one caller at a time

    def working(self) -> Team:
        """Its threads stay alive from call to call inside `with booster.working():`."""
        if self._team.size != (size := resolve_threads(self.params.nthread)):
            self._team, self._session = Team(size), None
        return self._team

    def share_threads(self, team: Team) -> None:
        """Works on these threads from now on, for boosters that take turns."""
        self._team, self._session = team, None

    def _prepare(self, dtrain: DMatrix, custom_objective: bool | None) -> None:
        """Readies the model to learn from this matrix. With None, whether to fit the intercept is left open."""
        require_matrix(dtrain)
        if custom_objective is not None and self.peers.size == 1:
            dtrain.info.check_trainable(dtrain.num_row(), needs_labels=not custom_objective)
        if self._model is None or self._unfitted:
            model = new_model(dtrain, self.params, self._objective)
            model.attributes, model.extras = self._attributes, self._model.extras if self._model else {}
            if custom_objective is False:
                with self.working() as team:
                    fit_intercept(model, dtrain, self.params, self._objective, team, self.peers)
        else:
            model = adapt_model(self._model, dtrain)
            if (
                custom_objective is False
                and outputs_for(dtrain, self.params, self._objective) != model.n_outputs
            ):
                raise XGBoostError(
                    f"The model has {model.n_outputs} output(s), which these labels do not fit."
                )
        unfitted = custom_objective is None and (self._model is None or self._unfitted)
        self._adopt(model, self.params.given)
        self._unfitted = unfitted

    def _open_session(self) -> Session:
        if self._session is None:
            team = self.working()
            self._session = Session(self.model, self.params, self._objective, team, self.peers)
        return self._session

    def _add_round(self, dtrain: DMatrix, custom: CustomLoss | None) -> None:
        with self._turn:
            undo = self._undoer()
            try:
                if not (self._session and self._session.trains_on(dtrain, custom is not None)):
                    self._prepare(dtrain, custom is not None)
                session = self._open_session()
                with session.team:
                    session.add_round(dtrain, custom)
                self._scoring = None
                if self._attributes:
                    self.set_attr(best_iteration=None, best_score=None)
            except BaseException:
                undo()
                raise

    def _undoer(self) -> Callable[[], None]:
        """A function that takes back a round. It copies no trees, as a round only appends to their lists."""
        dicts, lists = [vars(self), self._attributes], []
        if self._model is not None:
            dicts += [self._model.extras, learner := vars(self._model.learner)]
            lists = [(items, len(items)) for items in learner.values() if isinstance(items, list)]
        copies = [(each, each.copy()) for each in dicts]

        def undo() -> None:
            for each, copy in copies:
                for key in each.keys() - copy.keys():
                    del each[key]
                each.update(copy)
            for items, length in lists:
                del items[length:]
            self._session = self._scoring = None

        return undo

    def update(self, dtrain: DMatrix, iteration: int, fobj: Callable[..., Any] | None = None) -> None:
        """Adds a round. `fobj(margins, dtrain) -> (gradient, hessian)` replaces the objective's own."""

        def custom(margins: NDArray[np.float64], out: Gradients) -> Gradients | None:
            assert fobj is not None
            shown = self._shaped(margins.T, strict=False)
            grad, hess = (
                fobj(iteration, shown, dtrain) if isinstance(fobj, Objective) else fobj(shown, dtrain)
            )
            pack_gradients(grad, hess, out)
            narrow = fobj.split_grad(iteration, grad, hess) if isinstance(fobj, TreeObjective) else None
            if narrow is None:
                return None
            split_gradients = np.empty(
                (np.size(narrow[0]) // max(dtrain.num_row(), 1), out.shape[1]), np.float32
            )
            pack_gradients(*narrow, split_gradients)
            return split_gradients

        self._add_round(dtrain, None if fobj is None else custom)

    def boost(
        self,
        dtrain: DMatrix,
        iteration: int,
        grad: Any = None,
        hess: Any = None,
        fobj: Callable[..., Any] | None = None,
    ) -> None:
        """Adds a round fitted to the given gradient and hessian, or to those from `fobj`."""
        if (fobj is None) == (grad is None or hess is None):
            raise XGBoostError("`boost` takes either `grad` and `hess`, or `fobj`.")
        if fobj is None:
            self._add_round(dtrain, lambda _, out: pack_gradients(grad, hess, out))
        else:
            self.update(dtrain, iteration, fobj)

    def evaluate(
        self, evals: Evals, custom_metric: Callable[..., Any] | None = None, output_margin: bool = False
    ) -> list[tuple[str, str, float]]:
        """Each matrix's name with each metric's name and score. `output_margin` is for the custom metric."""
        scores = []
        with self._turn, (session := self._open_session()).team:
            for matrix, name in evals:
                require_matrix(matrix)
                scores += [(name, metric, score) for metric, score in session.evaluate(matrix)]
                if custom_metric is not None:
                    outputs = self._outputs(session.margins(matrix).copy(), output_margin, strict=False)
                    result = custom_metric(outputs, matrix)
                    pairs = result if isinstance(result, list) else [result]
                    scores += [(name, metric, float(score)) for metric, score in pairs]
        return scores

    def eval_set(
        self,
        evals: Evals,
        iteration: int = 0,
        feval: Callable[..., Any] | None = None,
        output_margin: bool = True,
    ) -> str:
        scores = self.evaluate(evals, feval, output_margin)
        return "\t".join(
            [f"[{iteration}]", *(f"{name}-{metric}:{score!r}" for name, metric, score in scores)]
        )

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)
