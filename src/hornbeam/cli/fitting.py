"""One fit, as `train` does it and as `cv` does it for each fold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.callback import EarlyStopping, EvalsLog, TrainingCallback
from hornbeam.cli.dataset import Dataset
from hornbeam.cli.options import Task
from hornbeam.cli.recipe import Recipe, choose_estimator
from hornbeam.cli.scoring import classes_by_output
from hornbeam.cli.terminal import Update, figure, progress
from hornbeam.core import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels
from hornbeam.sklearn import XGBModel
from hornbeam.tabular.messages import note
from hornbeam.training.splits import hold_out, units_of_groups

_REPORTED = {
    "reg:squarederror": ["rmse", "mae"],
    "binary:logistic": ["logloss", "error", "auc"],
    "multi:softprob": ["mlogloss", "merror"],
}


class Fit(NamedTuple):
    estimator: XGBModel
    held: Dataset | None
    rounds_run: int


class Scores(NamedTuple):
    by_metric: dict[str, float]
    n_rows: int


class _Watch(TrainingCallback):
    def __init__(self, update: Update) -> None:
        self.update, self.rounds = update, 0

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        self.rounds = epoch + 1
        scores = [f", {name} {figure(log[-1])}" for logs in evals_log.values() for name, log in logs.items()]
        self.update(self.rounds, f"round {self.rounds:,}{''.join(scores)}")
        return False


def prepared(data: Dataset, task: Task) -> Dataset:
    """A ranker needs each query's rows together, and a classifier's whole numbers are integers."""
    if task == "ranking" and data.groups is not None and (np.diff(data.groups) < 0).any():
        return data.take(np.argsort(data.groups, kind="stable"))
    label = data.label
    if task == "classification" and label.dtype != object:
        if len(fractions := label[label != np.floor(label)]):
            raise XGBoostError(
                f"The target holds {fractions[0]}. To use such numbers as classes, name it in --categorical."
            )
        return replace(data, label=label.astype(np.int64))
    return data


def class_codes(data: Dataset) -> NDArray[Any]:
    return ClassLabels.fit(data.label).encode(data.label)


def fit(data: Dataset, task: Task, recipe: Recipe, title: str = "Training") -> Fit:
    """The model ends at its best round, so every reader of its file predicts alike."""
    training, held = _split(data, task, recipe)
    patience = recipe.patience if held else 0
    estimator = choose_estimator(task, replace(recipe, patience=patience))
    arguments = {"sample_weight": _weight(training, task)}
    if task == "ranking":
        arguments["qid"] = training.groups
    if held:
        watched: dict[str, Any] = {"eval_set": [(held.features, held.label)]}
        watched["sample_weight_eval_set"] = [_weight(held, task)]
        arguments |= watched | ({"eval_qid": [held.groups]} if task == "ranking" else {})
    with watching(estimator, patience, title) as watch:
        estimator.fit(training.features, training.label, verbose=False, **arguments)
    data.columns.save_in(estimator.get_booster().model)
    return Fit(estimator, held, watch.rounds)


@contextmanager
def watching(estimator: XGBModel, patience: int, title: str) -> Iterator[_Watch]:
    """Gives the estimator its progress bar and early stopping, for one fit."""
    with progress(title, estimator.get_num_boosting_rounds()) as update:
        watch = _Watch(update)
        estimator.callbacks = [watch, *([EarlyStopping(patience, save_best=True)] if patience else [])]
        yield watch
    estimator.callbacks = None


def _split(data: Dataset, task: Task, recipe: Recipe) -> tuple[Dataset, Dataset | None]:
    """Holds out a share of the groups, of each class, or of the rows."""
    if not recipe.validation:
        return data, None
    stratified = task == "classification" and data.groups is None
    n_rows = len(data.label)
    units = np.arange(n_rows) if data.groups is None else units_of_groups(data.groups, n_rows)
    is_held = np.zeros(n_rows, bool)
    try:
        is_held[
            hold_out(units, recipe.validation, recipe.seed, class_codes(data) if stratified else None)[1]
        ] = True
    except XGBoostError:
        raise XGBoostError("There are too few rows or groups to hold any out. Pass --validation 0.") from None
    if task == "classification" and data.groups is not None:
        codes = class_codes(data)
        if (unseen := ~np.isin(codes, codes[~is_held])).any():
            note("Some groups were not held out, as training needs their classes.")
            is_held &= ~np.isin(units, units[unseen])
    held = np.flatnonzero(is_held)
    return data.take(np.flatnonzero(~is_held)), data.take(held) if len(held) else None


def _weight(data: Dataset, task: Task) -> Any:
    """For ranking, one for each query."""
    if task != "ranking" or data.weight is None or data.groups is None:
        return data.weight
    _, firsts, queries = np.unique(data.groups, return_index=True, return_inverse=True)
    if (data.weight != data.weight[firsts][queries]).any():
        raise XGBoostError(f"For ranking, {data.columns.weight!r} must be the same in all rows of a group.")
    return data.weight[firsts]


def score(estimator: Any, data: Dataset, task: Task) -> dict[str, float]:
    label = (
        ClassLabels(classes_by_output(estimator)).encode(data.label)
        if task == "classification"
        else data.label
    )
    qid = data.groups if task == "ranking" else None
    return score_matrix(
        estimator, DMatrix.borrowing(data.features, label, weight=_weight(data, task), qid=qid)
    )


def score_matrix(estimator: Any, matrix: DMatrix) -> dict[str, float]:
    """The metrics that training watched, and if the user named none, some that are easier to read."""
    booster = estimator.get_booster().copy()
    objective = booster.params.objective
    if not estimator.eval_metric and objective in _REPORTED:
        booster.set_param("eval_metric", _REPORTED[objective])
    return {metric: float(value) for _, metric, value in booster.evaluate([(matrix, "held")])}
