"""`train` on a cluster. The workers grow each round, and the client's booster takes it as soon as it is finished.

Callbacks therefore run once, on the client, with an ordinary model. A run that loses a worker resumes from it.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from distributed import Client

from hornbeam.callback import TrainingCallback
from hornbeam.core import Booster
from hornbeam.core.booster import BEST_ROUND
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.member import WorkerLostError
from hornbeam.dask.waiting import POLL_SECONDS, call, client_or_default, logger
from hornbeam.dask.worker_group import WorkerGroup
from hornbeam.distributed.replica import Round, RoundSettings, Scores
from hornbeam.errors import XGBoostError
from hornbeam.model.model import LOSS_STATE
from hornbeam.training.loop import DEFAULT_ROUNDS, Loop, ModelSource, Parameters, read_parameters

MOST_ATTEMPTS = 5  # the tries at one round before training gives up


class ClusterBooster(Booster):
    """A booster on the client whose rounds are grown by the workers. Its copies and pickles are plain boosters."""

    _workers: WorkerGroup | None = None

    def attach(self, client: Client, matrices: list[DaskDMatrix], job: RoundSettings) -> None:
        """Makes the model for the first of the matrices, or adapts it to that."""
        self._client, self._matrices, self._job = client, matrices, job
        self._scores: Scores = []
        self._start_again()
        self._retrying(lambda _: None)

    def detach(self) -> None:
        if self._workers is not None:
            self._workers.stop()
        self._workers = None

    def copy(self) -> Any:
        return Booster(model_file=self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Booster, (), self.__getstate__()

    def load_model(self, fname: Any) -> None:
        """Loads another model, as a callback may do. The workers then start again from it."""
        super().load_model(fname)
        self._start_again()

    def update(self, dtrain: Any, iteration: int, fobj: Callable[..., Any] | None = None) -> None:
        if dtrain is not self._matrices[0]:
            raise XGBoostError("A booster that is training on a cluster cannot learn from other data.")
        params = self.params.given
        self._take(self._retrying(lambda workers: self._ask_for_round(workers, iteration, params)))
        if self.params.process_type == "update":
            self._revisions.append((iteration, params))

    def evaluate(self, evals: Any, custom_metric: Any = None, output_margin: bool = False) -> Scores:
        """Returns the scores that came with the last round. Matrices that are not on the cluster are scored here."""
        if any(isinstance(matrix, DaskDMatrix) for matrix, _ in evals):
            asked = [(self._matrices.index(m) if m in self._matrices else None, name) for m, name in evals]
            if asked != self._job.evals or custom_metric is not self._job.custom_metric:
                raise XGBoostError("To score a DaskDMatrix during training, list it in `evals`.")
            return self._scores
        return super().evaluate(evals, custom_metric, output_margin)

    def _start_again(self) -> None:
        self.detach()
        # A model whose rounds are being revised holds only those done so far, so a resume repeats them.
        self._original = self.copy()
        self._revisions: list[tuple[int, dict[str, Any]]] = []

    def _retrying[Result](self, work: Callable[[WorkerGroup], Result]) -> Result:
        """Runs `work` on the workers. Whenever one is lost, it reconnects to those that are left and tries again."""
        for attempt in range(1, MOST_ATTEMPTS + 1):
            try:
                return work(self._workers or self._connect())
            except WorkerLostError as error:
                self.detach()
                reason = str(error)
            logger.warning("%s Training resumes after round %d.", reason, self.num_boosted_rounds())
            time.sleep(attempt * POLL_SECONDS)  # the scheduler may not have noticed yet
        raise XGBoostError(
            f"Training lost a worker {MOST_ATTEMPTS} times without finishing a round. {reason} "
            "Check the workers' logs and memory limits, and that they can reach one another."
        )

    def _connect(self) -> WorkerGroup:
        self._workers = workers = WorkerGroup(self._client)
        workers.start(self._matrices)
        source = self._original if self._revisions else self
        self._workers_params = source.params.given
        threads = {"nthread": source.params.nthread if source.params.nthread > 0 else workers.n_threads()}
        model = source.model if source.snapshot.is_trained else None
        model = workers.command("start", self._job, model, self._workers_params | threads)
        for iteration, params in self._revisions:
            self._ask_for_round(workers, iteration, params)
        if not self._revisions:
            self._adopt(replace(model, attributes=self.attributes()), self.params.given)
        return workers

    def _ask_for_round(self, workers: WorkerGroup, iteration: int, params: dict[str, Any]) -> Round:
        known, self._workers_params = self._workers_params, params
        changes = {name: value for name, value in params.items() if known.get(name) != value}
        return workers.command("add_round", iteration, changes)

    def _take(self, finished: Round) -> None:
        model, new = self.model, finished.forest
        forest, first = model.forest("A cluster"), new.round_starts[-2]
        learner = replace(
            new, trees=forest.trees[:first] + new.trees, outputs=forest.outputs[:first] + new.outputs
        )
        extras = model.extras | ({LOSS_STATE: finished.loss_state} if finished.loss_state else {})
        attributes = {key: text for key, text in model.attributes.items() if key not in BEST_ROUND}
        self._adopt(replace(model, learner=learner, extras=extras, attributes=attributes), self.params.given)
        self._scores = finished.scores


def train(
    client: Client | None,
    params: Parameters,
    dtrain: DaskDMatrix,
    num_boost_round: int = DEFAULT_ROUNDS,
    *,
    evals: Iterable[tuple[DaskDMatrix, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    early_stopping_rounds: int | None = None,
    xgb_model: ModelSource | None = None,
    verbose_eval: bool | int | None = True,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Callable[..., Any] | None = None,
    coll_cfg: Any = None,
    maximize: bool | None = None,
    time_budget: float | None = None,
) -> Any:
    """As `hornbeam.train`, with the same model. Returns `{"booster": ..., "history": ...}`.

    Callbacks run in this process. `obj` runs on each worker, on that worker's rows. `custom_metric` runs on
    one worker, and gets the whole data's predictions and a matrix of its labels, weights and groups.
    `coll_cfg` configures XGBoost's tracker; there is none here, so it has no effect.

    If training is interrupted or fails, the exception carries the finished rounds as `.booster`.
    """
    cluster = client_or_default(client)
    settings, n_rounds = read_parameters(params, num_boost_round)
    loop = Loop(
        n_rounds=n_rounds,
        obj=obj,
        custom_metric=custom_metric,
        callbacks=callbacks,
        early_stopping_rounds=early_stopping_rounds,
        maximize=maximize,
        time_budget=time_budget,
        verbose_eval=verbose_eval,
        verbosity=settings.get("verbosity"),
    )
    if not isinstance(dtrain, DaskDMatrix):
        raise TypeError(f"`dtrain` must be a DaskDMatrix, not {type(dtrain).__name__}.")
    watched = loop.checked_evals(evals, DaskDMatrix)
    matrices = [dtrain]
    while matrices[-1].ref is not None:
        matrices.append(matrices[-1].ref)
    matrices = list(dict.fromkeys([*matrices, *(matrix for matrix, _ in watched)]))
    job = RoundSettings([(matrices.index(matrix), name) for matrix, name in watched], obj, custom_metric)
    booster = ClusterBooster(settings, None, xgb_model)
    for name, refused in ("booster", "gblinear"), ("tree_method", "exact"):
        if getattr(booster.params, name) == refused:
            raise XGBoostError(f"`{name}`={refused} trains in one process only, not on a cluster.")

    def run() -> dict[str, Any]:
        try:
            for matrix in matrices:
                matrix.num_row()  # waits for one that was not awaited
            booster.attach(cluster, matrices, job)
            outcome = loop.run(booster, dtrain, watched)
        except BaseException as error:
            error.booster = booster.copy()  # type: ignore[attr-defined]
            raise
        finally:
            booster.detach()
        return {"booster": Booster(model_file=outcome.model), "history": outcome.history}

    return call(cluster, run)
