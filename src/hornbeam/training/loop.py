"""`train`, and the boosting loop that it shares with `cv`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hornbeam.callback import (
    CallbackContainer,
    EarlyStopping,
    EvalsLog,
    EvaluationMonitor,
    TimeBudget,
    TrainingCallback,
    progress,
)
from hornbeam.callback.progress import Progress, progress_bar
from hornbeam.callback.stopping import NO_EVALUATION_DATA
from hornbeam.config import get_config
from hornbeam.core import Booster, DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.params import explicit
from hornbeam.params.kinds import checked_count

Parameters = Mapping[str, Any] | Iterable[tuple[str, Any]] | None


class _Default(int):
    """An int that marks the default number of rounds, to tell it from the same number given by the caller."""


DEFAULT_ROUNDS = _Default(10)


def read_parameters(params: Parameters, num_boost_round: int) -> tuple[dict[str, Any], int]:
    """The booster's parameters by canonical name, and the number of rounds, which `n_estimators` may give."""
    pairs = list(params.items() if isinstance(params, Mapping) else params or ())
    n_rounds = checked_count("num_boost_round", num_boost_round, 0)
    n_estimators = dict(pairs).get("n_estimators")
    if n_estimators is not None and isinstance(num_boost_round, _Default):
        n_rounds = checked_count("n_estimators", n_estimators, 0)
    return explicit([pair for pair in pairs if pair[0] != "n_estimators"]), n_rounds


@dataclass(frozen=True, kw_only=True)
class Outcome:
    model: Any
    history: EvalsLog
    stopped: bool  # by a callback


@dataclass(frozen=True, kw_only=True)
class Loop:
    """The arguments of `train` and `cv` that steer the rounds."""

    n_rounds: int
    obj: Callable[..., Any] | None
    custom_metric: Callable[..., Any] | None
    callbacks: Sequence[TrainingCallback] | None
    early_stopping_rounds: int | None
    maximize: bool | None
    time_budget: float | None
    verbose_eval: bool | int | None
    verbosity: int | None
    is_cv: bool = False
    show_stdv: bool = False

    def checked_evals(self, evals: Iterable[tuple[Any, str]] | None, kind: type) -> list[tuple[Any, str]]:
        """`evals` as a list of pairs, each with a matrix of this `kind`. Early stopping needs one."""
        watched = list(evals or ())
        for pair in watched:
            if not (isinstance(pair, Sequence) and len(pair) == 2 and isinstance(pair[0], kind)):
                raise TypeError(
                    f"Invalid type for the `evals`: it must be a list of ({kind.__name__}, name) pairs."
                )
        if self.early_stopping_rounds and not watched:
            raise XGBoostError(NO_EVALUATION_DATA)
        return watched

    def run(self, model: Any, dtrain: Any = None, evals: Sequence[tuple[Any, str]] = ()) -> Outcome:
        with progress_bar(self.n_rounds) as show:
            callbacks = self._callbacks()
            if self._wants_bar(callbacks, scored=bool(evals) or self.is_cv):
                callbacks.insert(0, Progress(show, progress.DELAY))
            container = CallbackContainer(callbacks, self.custom_metric, self.obj is not None, self.is_cv)
            return self._boost(container, model, dtrain, evals)

    def _boost(
        self, container: CallbackContainer, model: Any, dtrain: Any, evals: Sequence[tuple[Any, str]]
    ) -> Outcome:
        try:
            model = container.before_training(model)
            with model.working():
                stopped = self._add_rounds(container, model, dtrain, evals)
            model = container.after_training(model)
        except KeyboardInterrupt as interrupt:
            interrupt.booster = model.reset()  # type: ignore[attr-defined]
            raise
        return Outcome(model=model, history=container.history, stopped=stopped)

    def _add_rounds(
        self, container: CallbackContainer, model: Any, dtrain: Any, evals: Sequence[tuple[Any, str]]
    ) -> bool:
        """Says whether a callback stopped the loop.

        This must not be written inside the `with` block: CPython skips the block's exit, and any `except`, if Ctrl-C
        strikes as a loop jumps back from a closing `if`.
        """
        watched = self.obj is not None or container.watches_model()
        if type(model) is Booster and not (watched or evals):  # a cluster's model has its own `update`
            model.update_many(
                dtrain, self.n_rounds, lambda done: container.after_iteration(model, done - 1, dtrain, ())
            )
            return False
        for epoch in range(self.n_rounds):
            if container.before_iteration(model, epoch, dtrain, evals):
                return True
            if self.is_cv and not watched:
                model.run_ahead(container.rounds_assured(self.n_rounds - epoch))
            model.update(dtrain, epoch, self.obj)
            if container.after_iteration(model, epoch, dtrain, evals):
                return True
        return False

    def _callbacks(self) -> list[TrainingCallback]:
        if isinstance(self.callbacks, TrainingCallback):
            raise TypeError("`callbacks` must be a list; put the callback in brackets.")
        callbacks = list(self.callbacks or ())
        if self.verbose_eval:
            callbacks.append(EvaluationMonitor(period=int(self.verbose_eval), show_stdv=self.show_stdv))
        if self.early_stopping_rounds:
            rounds = checked_count("early_stopping_rounds", self.early_stopping_rounds, 0)
            callbacks.append(EarlyStopping(rounds, maximize=self.maximize))
        if self.time_budget is not None:
            callbacks.append(TimeBudget(self.time_budget))
        return callbacks

    def _wants_bar(self, callbacks: list[TrainingCallback], scored: bool) -> bool:
        verbosity = get_config()["verbosity"] if self.verbosity is None else self.verbosity
        silenced = verbosity == 0 or self.verbose_eval == 0
        prints = scored and any(isinstance(each, EvaluationMonitor) for each in callbacks)
        return not (silenced or prints)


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
