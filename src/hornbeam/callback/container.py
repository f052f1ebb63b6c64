"""Scoring each round and running the callbacks in order."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.callback.progress import EvaluationMonitor, Progress
from hornbeam.callback.stopping import EarlyStopping, LossThreshold, TimeBudget
from hornbeam.errors import XGBoostError


class CallbackContainer:
    """Runs `callbacks` in order, and keeps the `history` of scores. The first to ask to stop skips the rest.

    `metric` is a custom metric, which gets margins if `output_margin`. `is_cv` says that the model is a set of folds.
    """

    def __init__(
        self,
        callbacks: Iterable[TrainingCallback],
        metric: Callable[..., Any] | None = None,
        output_margin: bool = True,
        is_cv: bool = False,
    ) -> None:
        distinct = list({id(callback): callback for callback in callbacks}.values())
        for callback in distinct:
            if not isinstance(callback, TrainingCallback):
                raise TypeError(
                    f"callback must be an instance of `TrainingCallback`, not {callback!r}. To use one that "
                    "was written for XGBoost, call `hornbeam.alias_as_xgboost()` before importing it."
                )
        if metric is not None and not callable(metric):
            raise TypeError("`custom_metric` must be a function; name built-in metrics in `eval_metric`.")
        # Limits go last, so that the round which reaches one is still printed, saved and judged.
        self.callbacks = sorted(distinct, key=lambda each: isinstance(each, LossThreshold | TimeBudget))
        self.metric = metric
        self.is_cv = is_cv
        self.history: EvalsLog = {}
        self._output_margin = output_margin
        self._stoppers = [callback for callback in distinct if isinstance(callback, EarlyStopping)]

    def watches_model(self) -> bool:
        """Whether the user's own code has to see the model after every round."""
        return self.metric is not None or any(map(_needs_each_model, self.callbacks))

    def rounds_assured(self, most: int) -> int:
        """How many more rounds, up to `most`, must run before early stopping could end training."""
        return max(1, min([most, *(each.rounds - each.current_rounds for each in self._stoppers)]))

    def before_training(self, model: Any) -> Any:
        """Clears the history and passes the model through each callback."""
        self.history = {}
        return self._pass_along("before_training", model)

    def after_training(self, model: Any) -> Any:
        """Passes the model through each callback, and returns the last one's."""
        return self._pass_along("after_training", model)

    def _pass_along(self, hook: str, model: Any) -> Any:
        for callback in self.callbacks:
            model = getattr(callback, hook)(model)
            if not hasattr(model, "num_boosted_rounds"):
                raise TypeError(f"{type(callback).__name__}.{hook} should return the model, not {model!r}.")
        return model

    def before_iteration(self, model: Any, epoch: int, dtrain: Any, evals: Any) -> bool:
        """Says whether a callback asks to stop before round `epoch` of `model`. The data is not used."""
        return any(callback.before_iteration(model, epoch, self.history) for callback in self.callbacks)

    def after_iteration(
        self, model: Any, epoch: int, dtrain: Any, evals: Sequence[tuple[Any, str]] | None
    ) -> bool:
        """Scores `model` on `evals`, and says whether a callback asks to stop after round `epoch`."""
        for stopper in self._stoppers:
            stopper.mark_best(model)
        if evals or self.is_cv:
            self._record(model.evaluate(evals, self.metric, self._output_margin))
        return any(callback.after_iteration(model, epoch, self.history) for callback in self.callbacks)

    def _record(self, scores: list[tuple[str, str, Any]]) -> None:
        if not self.history and len({score[:2] for score in scores}) < len(scores):
            names = [f"{data}-{metric}" for data, metric, _ in scores]
            raise XGBoostError(f"Each evaluation set and each metric needs its own name, but got {names}.")
        for data, metric, score in scores:
            self.history.setdefault(data, {}).setdefault(metric, []).append(score)


def _needs_each_model(callback: TrainingCallback) -> bool:
    if type(callback) in (EarlyStopping, EvaluationMonitor, Progress):  # these read only the scores
        return False
    hooks = (
        getattr(hook, "__func__", None) for hook in (callback.before_iteration, callback.after_iteration)
    )
    return tuple(hooks) != (TrainingCallback.before_iteration, TrainingCallback.after_iteration)
