"""The usual scores for a kind of model."""

import numpy as np
from sklearn import metrics

from hornbeam.explain.outcomes import Outcomes
from hornbeam.explain.subject import Outputs


def scores_of(outcomes: Outcomes, outputs: Outputs) -> dict[str, float]:
    predicted, actual, weight = outcomes
    if outputs.classes is None:
        scores = {
            "RMSE": metrics.root_mean_squared_error(actual, predicted, sample_weight=weight),
            "MAE": metrics.mean_absolute_error(actual, predicted, sample_weight=weight),
            "R²": metrics.r2_score(actual, predicted, sample_weight=weight) if len(actual) > 1 else np.nan,
        }
    elif outputs.size > 1:
        own = (predicted * actual).sum(axis=1)
        right = predicted.argmax(axis=1) == actual.argmax(axis=1)
        return {"Log loss": _log_loss(own, weight), "Accuracy": float(np.average(right, weights=weight))}
    else:
        chances, labels = predicted[:, 0], actual[:, 0]
        scores = {"Log loss": _log_loss(np.where(labels == 1, chances, 1 - chances), weight)}
        if 0 < labels.sum() < len(labels):
            scores["ROC AUC"] = metrics.roc_auc_score(labels, chances, sample_weight=weight)
            scores["Average precision"] = metrics.average_precision_score(
                labels, chances, sample_weight=weight
            )
        scores["Accuracy"] = np.average((chances > 0.5) == labels, weights=weight)
    if outputs.size == 1:
        scores["Mean prediction"], scores["Mean label"] = (
            np.average(each[:, 0], weights=weight) for each in (predicted, actual)
        )
    return {name: float(score) for name, score in scores.items()}


def _log_loss(chances: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(-np.log(chances.clip(1e-15)), weights=weight))
