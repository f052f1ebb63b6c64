"""The usual scores for a kind of model."""

import numpy as np
from sklearn import metrics

from hornbeam.explain.outcomes import Outcomes
from hornbeam.explain.subject import Outputs


def scores_of(outcomes: Outcomes, outputs: Outputs, threshold: float) -> dict[str, float]:
    predicted, actual, weight, _ = outcomes
    if outputs.classes is None:
        scores = {
            "RMSE": metrics.root_mean_squared_error(actual, predicted, sample_weight=weight),
            "MAE": metrics.mean_absolute_error(actual, predicted, sample_weight=weight),
            "R²": metrics.r2_score(actual, predicted, sample_weight=weight) if len(actual) > 1 else np.nan,
        }
        power = outputs.deviance_power
        if power and outputs.size == 1 and (actual > 0 if power == 2 else actual >= 0).all() and actual.any():
            rates = outcomes.as_rates()
            flat = np.average(rates.actual[:, 0], weights=rates.weight) * (
                np.ones(len(weight)) if outcomes.exposure is None else outcomes.exposure
            )
            for name, each in {"Deviance": predicted[:, 0], "Deviance with no features": flat}.items():
                scores[name] = metrics.mean_tweedie_deviance(
                    actual[:, 0], each, sample_weight=weight, power=power
                )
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
        scores["Accuracy"] = np.average((chances >= threshold) == labels, weights=weight)
        for name, score in {"Precision": metrics.precision_score, "Recall": metrics.recall_score}.items():
            found = score(labels == 1, chances >= threshold, sample_weight=weight, zero_division=np.nan)
            scores[f"{name} at a threshold of {threshold:g}"] = found
    if outputs.size == 1:
        scores["Mean prediction"], scores["Mean label"] = (
            np.average(each[:, 0], weights=weight) for each in (predicted, actual)
        )
    return {name: float(score) for name, score in scores.items()}


def _log_loss(chances: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(-np.log(chances.clip(1e-15)), weights=weight))
