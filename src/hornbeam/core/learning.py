"""A Booster's training and evaluation, one round at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.gradient_booster import Gradients
from hornbeam.boosting.session import CustomLoss, Session
from hornbeam.boosting.starting import adapt_model, fit_intercept, new_model, outputs_for
from hornbeam.core.prediction import BoosterPrediction, require_matrix
from hornbeam.core.snapshot import Snapshot
from hornbeam.data.matrix import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.objective import Objective, TreeObjective
from hornbeam.objectives.custom import pack_gradients
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads

BEST_ROUND = ("best_iteration", "best_score")  # the attributes that a new round makes stale
Evals = Sequence[tuple[DMatrix, str]]


class BoosterLearning(BoosterPrediction):
    def __init__(self) -> None:
        super().__init__()
        self.comm = LOCAL
        self._pool = ThreadPool(1)

    def working(self) -> ThreadPool:
        """Its threads stay alive from call to call inside `with booster.working():`."""
        with self._lock:
            if self._pool.size != (size := resolve_threads(self.params.nthread)):
                self._pool, self._session = ThreadPool(size), None
            return self._pool

    def share_threads(self, pool: ThreadPool) -> None:
        """Works on these threads from now on, for boosters that take turns."""
        with self._lock:
            self._pool, self._session = pool, None

    def _prepare(self, dtrain: DMatrix, custom_objective: bool | None) -> None:
        """Readies the model to learn from this matrix. With None, whether to fit the intercept is left open."""
        require_matrix(dtrain)
        if custom_objective is not None and self.comm.size == 1:
            dtrain.info.check_trainable(dtrain.num_row(), needs_labels=not custom_objective)
        now = self.snapshot
        params, objective = now.params, now.objective
        if now.is_trained:
            model = adapt_model(now.model, dtrain)
            if custom_objective is False and outputs_for(dtrain, params, objective) != model.n_outputs:
                raise XGBoostError(
                    f"The model has {model.n_outputs} output(s), which these labels do not fit."
                )
        else:
            model = new_model(dtrain, params, objective)
            model.attributes, model.extras = now.attributes, now.source.extras if now.source else {}
            if custom_objective is False:
                with self.working() as pool:
                    fit_intercept(model, dtrain, params, objective, pool, self.comm)
        self._adopt(model, params.given, unfitted=custom_objective is None and not now.is_trained)

    def _open_session(self) -> Session:
        if self._session is None:
            pool, now = self.working(), self.snapshot
            self._session = Session(now.model, now.params, now.objective, pool, self.comm)
        return self._session

    def _add_round(self, dtrain: DMatrix, custom: CustomLoss | None) -> None:
        with self._lock:
            before = self.snapshot
            try:
                if not (self._session and self._session.trains_on(dtrain, custom is not None)):
                    self._prepare(dtrain, custom is not None)
                session = self._open_session()
                assert self.snapshot.source is not None
                with session.pool:
                    model = session.add_round(dtrain, custom, self.snapshot.source.extras)
                now = self.snapshot
                attributes = {key: text for key, text in now.attributes.items() if key not in BEST_ROUND}
                self.snapshot = Snapshot(now.params, now.objective, model, attributes)
            except BaseException:
                self._restart_from(before)
                raise

    def update(self, dtrain: DMatrix, iteration: int, fobj: Callable[..., Any] | None = None) -> None:
        """Adds a round. `fobj(margins, dtrain) -> (gradient, hessian)` replaces the objective's own."""

        def custom(margins: NDArray[np.float64], out: Gradients) -> Gradients | None:
            assert fobj is not None
            shown = self.snapshot.shaped(margins.T, strict=False)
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
        with self._lock, (session := self._open_session()).pool:
            for matrix, name in evals:
                require_matrix(matrix)
                built_in, custom = session.evaluate(matrix), []
                if custom_metric is not None:
                    outputs = self.snapshot.outputs(
                        session.margins(matrix).copy(), output_margin, strict=False
                    )
                    result = custom_metric(outputs, matrix)
                    custom = result if isinstance(result, list) else [result]
                    if not self.params.eval_metric:  # a metric that nobody asked for yields its name
                        built_in = [pair for pair in built_in if pair[0] not in dict(custom)]
                scores += [(name, metric, float(score)) for metric, score in (*built_in, *custom)]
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
