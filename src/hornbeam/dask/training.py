"""`train`, on a cluster."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from distributed import Client

from hornbeam.callback import TrainingCallback
from hornbeam.core import Booster
from hornbeam.dask.booster import ClusterBooster
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.waiting import call, client_or_default
from hornbeam.distributed.replica import RoundSettings
from hornbeam.errors import XGBoostError
from hornbeam.training.loop import DEFAULT_ROUNDS, Loop, Parameters, read_parameters
from hornbeam.training.single import ModelSource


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
