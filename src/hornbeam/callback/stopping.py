"""Callbacks that end training, and whether a larger score is better."""

import math
import time
from dataclasses import dataclass
from typing import Any

from hornbeam.boosting.dart import Dropout
from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.errors import XGBoostError
from hornbeam.metrics import is_maximised
from hornbeam.model.model import Linear
from hornbeam.params.kinds import NUMBER, checked_count

# Listed by name, so that training need not import scikit-learn. Its other metrics are losses.
SKLEARN_SCORES = frozenset(
    """accuracy_score adjusted_mutual_info_score adjusted_rand_score average_precision_score
    balanced_accuracy_score cohen_kappa_score completeness_score d2_absolute_error_score d2_brier_score
    d2_log_loss_score d2_pinball_score d2_tweedie_score dcg_score explained_variance_score f1_score
    fbeta_score fowlkes_mallows_score homogeneity_score jaccard_score
    label_ranking_average_precision_score matthews_corrcoef mutual_info_score ndcg_score
    normalized_mutual_info_score precision_score r2_score rand_score recall_score roc_auc_score
    top_k_accuracy_score v_measure_score""".split()
)


def larger_is_better(metric: str) -> bool:
    """Whether the metric is maximised. A name that is neither built in nor scikit-learn's is taken for a loss."""
    return metric in SKLEARN_SCORES or bool(is_maximised(metric))


NO_EVALUATION_DATA = (
    "Must have at least 1 validation dataset for early stopping: pass `evals` to `train`, or give an "
    "estimator `eval_set` or `validation_fraction`. If the default metric is disabled, set `eval_metric`."
)


def latest_score(evals_log: EvalsLog, data: str | None, metric: str | None) -> tuple[str, str, float]:
    """The watched data set, metric and score. Unless named, they are the last of each."""
    if not evals_log:
        raise XGBoostError(NO_EVALUATION_DATA)
    data = data or next(reversed(evals_log))
    if data not in evals_log:
        raise XGBoostError(f"No dataset named: {data}. Set `data_name` to one of {list(evals_log)}.")
    metrics = evals_log[data]
    metric = metric or next(reversed(metrics))
    if metric not in metrics:
        raise XGBoostError(f"No metric named: {metric}. Set `metric_name` to one of {list(metrics)}.")
    score = metrics[metric][-1]
    if isinstance(score, tuple):
        score = score[0]
    if math.isnan(score):
        raise _undefined(data, metric, score)
    return data, metric, float(score)


def rewrites_earlier_rounds(booster: Any) -> bool:
    """Whether new rounds change earlier weights, as in gblinear and dropout. Then no slice gives an earlier model."""
    learner = booster.snapshot.source.learner
    return isinstance(learner, Linear) or Dropout.applies(booster.params, learner)


def _undefined(data: str, metric: str, score: float) -> XGBoostError:
    return XGBoostError(
        f"Cannot stop on `{metric}`, which is undefined ({score}) on `{data}`. AUC, for one, needs every "
        "class to be present. Use another metric or other evaluation data."
    )


@dataclass
class Patience:
    """The rule of early stopping: stop after `rounds` rounds that fail to beat the best loss by `min_delta`."""

    rounds: int
    min_delta: float = 0.0
    best: float | None = None
    waited: int = 0  # rounds since the best

    def improves(self, loss: float, n_rounds: int = 1) -> bool:
        """Notes the loss after `n_rounds` more rounds, and says whether it is the new best."""
        if self.best is not None and not self.best - loss > self.min_delta:
            self.waited += n_rounds
            return False
        self.best, self.waited = loss, 0
        return True

    @property
    def is_spent(self) -> bool:
        return self.waited >= max(self.rounds, 1)


class EarlyStopping(TrainingCallback):
    """Stop after `rounds` rounds that fail to beat the best score by more than `min_delta`.

    Sets the model's `best_iteration` and `best_score`. The later rounds stay in the model unless `save_best`.
    It watches the last metric of the last evaluation set, unless `metric_name` or `data_name` names another.
    `maximize` says whether a larger score is better; left out, the metric's name decides.
    """

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool = False,
        min_delta: float = 0.0,
    ) -> None:
        if not min_delta >= 0:
            raise XGBoostError(f"`min_delta` must be greater or equal to 0, not {min_delta!r}.")
        self.rounds = checked_count("rounds", rounds, 0)
        self.metric_name = metric_name
        self.data = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.min_delta = min_delta
        self._forget()

    def _forget(self) -> None:
        self.stopping_history: EvalsLog = {}
        self.best_scores: EvalsLog = {}
        self.current_rounds = 0  # since the last improvement
        self._patience = Patience(self.rounds, self.min_delta)
        self._sign = 1.0  # turns a score into a loss
        self._best: tuple[int, float] | None = None
        self._best_model: Any = None

    def before_training(self, model: Any) -> Any:
        if self.save_best and hasattr(model, "cvfolds"):
            raise XGBoostError("`save_best` does not apply to `cv`; ask it to `return_models` instead.")
        self._forget()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        data, metric, score = latest_score(evals_log, self.data, self.metric_name)
        if self._best is None:
            maximize = larger_is_better(metric) if self.maximize is None else self.maximize
            self._sign = -1.0 if maximize else 1.0
            self.stopping_history, self.best_scores = {data: {metric: []}}, {data: {metric: []}}
        logged = evals_log[data][metric][-1]
        self.stopping_history[data][metric].append(logged)
        patience = self._patience
        # A subclass may have changed these two.
        patience.rounds, patience.waited = self.rounds, self.current_rounds
        improves = patience.improves(self._sign * score)
        self.current_rounds = patience.waited
        if not improves:
            return patience.is_spent
        self.best_scores[data][metric].append(logged)
        self._best = (model.num_boosted_rounds() - 1, score)
        self.mark_best(model)
        if self.save_best and rewrites_earlier_rounds(model):
            self._best_model = model.copy()
        return False

    def mark_best(self, model: Any) -> None:
        """Write the best round so far on the model, which forgets it whenever it gains a round."""
        if self._best is not None:
            model.set_attr(best_iteration=str(self._best[0]), best_score=str(self._best[1]))

    def after_training(self, model: Any) -> Any:
        if self._best is None:
            return model
        best_round, best_score = self._best
        if self._sign * best_score == math.inf:
            raise _undefined(*latest_score(self.best_scores, None, None))
        if self._best_model is not None:
            model, self._best_model = self._best_model, None
        elif self.save_best:
            model = model[: best_round + 1]
        self.mark_best(model)
        return model


class KeepBestWeights(TrainingCallback):
    """Ends a linear or dropout fit with the model of `best_iteration`, which no slice of a later one gives."""

    def __init__(self) -> None:
        self._best: Any = None

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        if epoch and _ends_at_best(model) and rewrites_earlier_rounds(model):
            self._best = model.copy()
        return False

    def after_training(self, model: Any) -> Any:
        best, self._best = self._best, None
        return model if best is None or _ends_at_best(model) else best


def _ends_at_best(model: Any) -> bool:
    return bool(model.attr("best_iteration") == str(model.num_boosted_rounds() - 1))


class LossThreshold(TrainingCallback):
    """Stop once the loss falls below `threshold`, or a score such as AUC rises above it.

    It watches the last metric of the last evaluation set, unless `metric_name` or `data_name` names another.
    `maximize` says whether a larger score is better; left out, the metric's name decides.
    """

    def __init__(
        self,
        threshold: float,
        *,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
    ) -> None:
        if not isinstance(threshold, NUMBER) or math.isnan(threshold):
            raise XGBoostError(f"`threshold` must be a number, not {threshold!r}.")
        self.threshold = float(threshold)
        self.metric_name = metric_name
        self.data_name = data_name
        self.maximize = maximize

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        _, metric, score = latest_score(evals_log, self.data_name, self.metric_name)
        maximize = larger_is_better(metric) if self.maximize is None else self.maximize
        return score > self.threshold if maximize else score < self.threshold


class TimeBudget(TrainingCallback):
    """Stop after the first round that ends `seconds` or more after training began."""

    def __init__(self, seconds: float) -> None:
        if not isinstance(seconds, NUMBER) or not float(seconds) > 0:
            raise XGBoostError(f"`time_budget` must be a positive number of seconds, not {seconds!r}.")
        self.seconds = float(seconds)
        self._deadline = math.inf

    def before_training(self, model: Any) -> Any:
        self._deadline = time.monotonic() + self.seconds
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        return time.monotonic() >= self._deadline
