"""Training one model."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hornbeam.callback import EvalsLog, TrainingCallback
from hornbeam.core import Booster, DMatrix
from hornbeam.training.loop import DEFAULT_ROUNDS, Loop, Parameters, read_parameters

ModelSource = Booster | str | os.PathLike[str] | bytes | bytearray


def train(
    params: Parameters,
    dtrain: DMatrix,
    num_boost_round: int = DEFAULT_ROUNDS,
    evals: Iterable[tuple[DMatrix, str]] | None = None,
    obj: Callable[..., Any] | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: EvalsLog | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: ModelSource | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Callable[..., Any] | None = None,
    *,
    time_budget: float | None = None,
) -> Booster:
    """Train a booster. On Ctrl-C, the `KeyboardInterrupt` carries the finished rounds as `.booster`.

    Parameters
    ----------
    params
        Booster parameters, as a mapping or a list of pairs.
    dtrain
        The training data.
    num_boost_round
        Rounds to add. Left out, it is `params["n_estimators"]`, or else 10.
    evals
        `(matrix, name)` pairs to score after each round.
    obj
        `obj(margins, dtrain) -> (gradient, hessian)`, in place of a built-in objective.
    maximize
        Whether early stopping seeks a larger score. Left out, the metric's name decides.
    early_stopping_rounds
        Stop after this many rounds in which the last metric on the last of `evals` did not improve.
        The booster keeps every round, and its `best_iteration` names the best.
    evals_result
        A dictionary that receives the scores, as `[name][metric][round]`.
    verbose_eval
        Print the scores every round, or every so many rounds. False also hides the progress bar.
    xgb_model
        A booster, file or buffer to continue from. It is copied.
    custom_metric
        `custom_metric(predictions, matrix) -> (name, score)`. It gets margins if `obj` is given.
    callbacks
        `TrainingCallback` objects, which run before and after each round.
    time_budget
        Seconds after which no further round starts.

    Returns
    -------
    The trained `Booster`.

    Examples
    --------
    >>> import hornbeam as hb
    >>> data, scores = hb.DMatrix([[0], [1], [2], [3]], label=[0, 0, 8, 8]), {}
    >>> booster = hb.train({"eta": 0.5, "lambda": 0}, data, 3, [(data, "own")], evals_result=scores, verbose_eval=False)
    >>> scores["own"]["rmse"]
    [2.0, 1.0, 0.5]
    """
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
    if not isinstance(dtrain, DMatrix):
        raise TypeError(f"`dtrain` must be a DMatrix, not {type(dtrain).__name__}: use DMatrix(X, label=y).")
    watched = loop.checked_evals(evals, DMatrix)
    matrices = [dtrain, *(matrix for matrix, _ in watched)]
    booster = Booster(settings, matrices, xgb_model, custom_objective=obj is not None)
    outcome = loop.run(booster, dtrain, watched)
    if evals_result is not None:
        evals_result.update(outcome.history)
    return outcome.model.reset()
