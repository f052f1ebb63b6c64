"""Fits by the Auto estimators, which `train` and `cv` use unless an option asks for a single booster."""

from typing import Any

from hornbeam.auto import AutoClassifier, AutoModel, AutoRegressor
from hornbeam.cli.dataset import Dataset
from hornbeam.cli.options import Task
from hornbeam.cli.recipe import Recipe
from hornbeam.cli.terminal import Report, figure, progress
from hornbeam.errors import XGBoostError
from hornbeam.tabular.messages import counted


def fit_auto(data: Dataset, task: Task, recipe: Recipe, title: str = "Training") -> AutoModel:
    settings: dict[str, Any] = dict(recipe.automatic or {})
    if recipe.positive is not None:
        settings["pos_label"] = recipe.positive
    estimator = (AutoClassifier if task == "classification" else AutoRegressor)(**settings)
    if len(data.label) < 2 or (data.groups is not None and data.groups.min() == data.groups.max()):
        raise XGBoostError("There are too few rows or groups to hold any out. Pass --validation 0.")
    with progress(title):
        estimator.fit(data.features, data.label, data.weight, groups=data.groups)
    data.columns.save_in(estimator.header_)
    return estimator


def rounds_of(estimator: AutoModel) -> int:
    return sum(member["rounds"] for member in estimator.members_ if member["weight"])


def report_auto(report: Report, estimator: AutoModel) -> None:
    used = [f"{each['name']} ({each['weight']:.2f})" for each in estimator.members_ if each["weight"]]
    report.line(
        "Blend",
        f"{', '.join(used)}; for a file that XGBoost opens, pass --rounds",
        members=estimator.members_,
        classes=estimator.classes_.tolist() if isinstance(estimator, AutoClassifier) else None,
    )
    scores, n_held = estimator.validation_scores_, estimator.n_validation_rows_
    text = ", ".join(f"{metric} {figure(value)}" for metric, value in scores.items())
    report.line(
        "Score", f"{text} on {counted(n_held, 'held-out row')}", scores=scores, validation_rows=n_held
    )
