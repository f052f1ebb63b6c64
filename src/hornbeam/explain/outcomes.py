"""A model's predictions beside what really happened."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import Floats, RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.explain.subject import Subject, own_fields


class Outcomes(NamedTuple):
    predicted: Floats  # (rows, outputs)
    actual: Floats  # the same shape; for a class, 1 if the row is of it and otherwise 0
    weight: Floats
    exposure: Floats | None  # what each prediction is proportional to

    def as_rates(self) -> Outcomes:
        """For one unit of any exposure, which then counts as weight."""
        if self.exposure is None:
            return self
        units = self.exposure[:, None]
        return Outcomes(self.predicted / units, self.actual / units, self.weight * self.exposure, None)


def outcomes_of(subject: Subject, X: Any, y: Any, sample_weight: Any, base_margin: Any) -> Outcomes:
    """Rows of no weight are left out."""
    features, (sample_weight, base_margin) = subject.read(X), own_fields(X, sample_weight, base_margin)
    outputs, n_rows = subject.outputs, features.n_rows
    if not outputs.predicts_label:
        raise XGBoostError(
            "This model's predictions are no estimates of its labels, so they cannot be set beside them."
        )
    label = y if outputs.classes is None else _codes(np.asarray(y).reshape(-1), outputs.classes)
    info = RowInfo().updated(n_rows, features.n_features, label=label, weight=sample_weight)
    info.check_trainable(n_rows)
    assert info.label is not None
    actual, predicted = np.asarray(info.label, np.float64), subject.predictions(features, base_margin)
    if outputs.classes is not None and outputs.size > 1:
        actual = (actual == np.arange(outputs.size)).astype(np.float64)
    if actual.shape != predicted.shape:
        raise XGBoostError(
            f"`y` has {actual.shape[1]} column(s), but the model predicts {predicted.shape[1]}."
        )
    weight = np.ones(n_rows) if info.weight is None else np.asarray(info.weight, np.float64)
    kept, exposure = weight > 0, subject.exposures(features, base_margin)
    return Outcomes(predicted[kept], actual[kept], weight[kept], None if exposure is None else exposure[kept])


def _codes(labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    matches = labels[:, None] == classes
    if not (known := matches.any(axis=1)).all():
        stray = labels[~known][:1].tolist()[0]
        raise XGBoostError(
            f"`y` holds {stray!r}, which is not among the model's classes {classes.tolist()[:20]}."
        )
    return matches.argmax(axis=1)


class Groups(NamedTuple):
    """Rows in groups of about equal weight, from the lowest predictions up."""

    predicted: Floats  # each group's mean, as is the next
    actual: Floats
    error: Floats  # the standard error of `actual`
    weight: Floats


def grouped(outcomes: Outcomes, output: int, n_groups: int) -> Groups:
    """Rows with equal predictions stay together."""
    predicted, actual, weight = outcomes.predicted[:, output], outcomes.actual[:, output], outcomes.weight
    bounds = np.quantile(predicted, np.arange(1, n_groups) / n_groups, weights=weight, method="inverted_cdf")
    groups = np.unique(bounds.searchsorted(predicted), return_inverse=True)[1]
    totals = np.bincount(groups, weight)
    mean_predicted, mean_actual = (
        np.bincount(groups, weight * each) / totals for each in (predicted, actual)
    )
    error = np.sqrt(np.bincount(groups, (weight * (actual - mean_actual[groups])) ** 2)) / totals
    return Groups(mean_predicted, mean_actual, error, totals)
