"""The client's booster. Its rounds are grown on the cluster, and it keeps each as soon as it is finished.

So callbacks run here, once, on an ordinary model, and a run that loses a worker has all it needs to go on.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from distributed import Client

from hornbeam.core import Booster
from hornbeam.core.booster import BEST_ROUND
from hornbeam.dask.links import WorkerLostError
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.waiting import POLL_SECONDS, logger
from hornbeam.dask.worker_group import WorkerGroup
from hornbeam.distributed.replica import Round, RoundSettings, Scores
from hornbeam.errors import XGBoostError
from hornbeam.model.model import LOSS_STATE

MOST_ATTEMPTS = 5  # at one round

Result = TypeVar("Result")


class ClusterBooster(Booster):
    """Its copies and pickles are plain boosters."""

    _workers: WorkerGroup | None = None

    def attach(self, client: Client, matrices: list[DaskDMatrix], job: RoundSettings) -> None:
        """Makes the model for the first of the matrices, or adapts it to that."""
        self._client, self._matrices, self._job = client, matrices, job
        self._scores: Scores = []
        self._start_again()
        self._persist(lambda _: None)

    def detach(self) -> None:
        if self._workers is not None:
            self._workers.stop()
        self._workers = None

    def copy(self) -> Any:
        return Booster(model_file=self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Booster, (), self.__getstate__()

    def load_model(self, fname: Any) -> None:
        """A callback may load another model, from which the workers then start again."""
        super().load_model(fname)
        self._start_again()

    def update(self, dtrain: Any, iteration: int, fobj: Callable[..., Any] | None = None) -> None:
        if dtrain is not self._matrices[0]:
            raise XGBoostError("A booster that is training on a cluster cannot learn from other data.")
        params = self.params.given
        self._take(self._persist(lambda workers: self._ask_for_round(workers, iteration, params)))
        if self.params.process_type == "update":
            self._revisions.append((iteration, params))

    def evaluate(self, evals: Any, custom_metric: Any = None, output_margin: bool = False) -> Scores:
        """The run's own evaluation sets were scored with the last round."""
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

    def _persist(self, work: Callable[[WorkerGroup], Result]) -> Result:
        """Does the work with the workers that there are, starting it again whenever one is lost."""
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
