"""One fit, as `train` does it and as `cv` does it for each fold: of a single booster, or of an Auto estimator."""

from dataclasses import replace
from typing import Any, NamedTuple

from hornbeam.auto.estimators import AutoClassifier, AutoModel, AutoRegressor
from hornbeam.callback import EarlyStopping
from hornbeam.callback.progress import Progress
from hornbeam.cli.dataset import TOO_FEW_ROWS, Dataset, TrainingData
from hornbeam.cli.recipe import Recipe, choose_estimator
from hornbeam.cli.scoring import classes_by_output
from hornbeam.cli.terminal import progress
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels
from hornbeam.objectives.base import Task
from hornbeam.sklearn import XGBModel
from hornbeam.sklearn.samples import Sample


class Fit(NamedTuple):
    estimator: XGBModel
    held: Sample | None
    rounds_run: int


def fit(data: TrainingData, task: Task, recipe: Recipe, title: str = "Training") -> Fit:
    """The model ends at its best round, so every reader of its file predicts alike."""
    training, held = data.split(task, recipe.validation, recipe.seed)
    patience = recipe.patience if held else 0
    estimator = choose_estimator(task, replace(recipe, patience=patience))
    with progress(title, estimator.get_num_boosting_rounds()) as show:
        shown = Progress(lambda rounds, score: show(rounds, f"round {rounds:,}  {score}"))
        estimator.callbacks = [shown, *([EarlyStopping(patience, save_best=True)] if patience else [])]
        estimator.fit(training, None, eval_set=[(held, None)] if held else None, verbose=False)
    estimator.callbacks = None
    data.columns.save_in(estimator.get_booster().model)
    return Fit(estimator, held, shown.rounds)


def score(estimator: XGBModel, rows: Sample, task: Task) -> tuple[dict[str, float], int]:
    """The scores and the number of rows. If the user named no metric, they are of some that are easy to read."""
    if task == "classification":
        rows = rows.encoded(ClassLabels(classes_by_output(estimator)), "y")
    booster, matrix = estimator.get_booster().copy(), rows.matrix()
    if not estimator.eval_metric and (readable := booster.snapshot.objective.readable_metrics):
        booster.set_param("eval_metric", list(readable))
    return {
        metric: float(value) for _, metric, value in booster.evaluate([(matrix, "held")])
    }, matrix.num_row()


def fit_auto(data: Dataset, task: Task, recipe: Recipe, title: str = "Training") -> AutoModel:
    settings: dict[str, Any] = dict(recipe.automatic or {})
    if recipe.positive is not None:
        settings["pos_label"] = recipe.positive
    estimator = (AutoClassifier if task == "classification" else AutoRegressor)(**settings)
    if len(data.label) < 2 or (data.groups is not None and data.groups.min() == data.groups.max()):
        raise XGBoostError(TOO_FEW_ROWS)
    with progress(title):
        estimator.fit(data.features, data.label, data.weight, groups=data.groups)
    data.columns.save_in(estimator.header_)
    return estimator


def rounds_of(estimator: AutoModel) -> int:
    return sum(member["rounds"] for member in estimator.members_ if member["weight"])
