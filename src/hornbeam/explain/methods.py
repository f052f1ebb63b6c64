"""The methods that explain a model, which every estimator and `Booster` has."""

from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.explain.dependence import PartialDependence, partial_dependence
from hornbeam.explain.explanation import Explanation
from hornbeam.explain.subject import Subject, own_fields


class Explainable:
    """Gives a model `explain` and `partial_dependence`."""

    def _subject(self) -> Subject:
        """The model as it is now."""
        raise NotImplementedError

    def explain(self, X: Any, X_background: Any = None, *, base_margin: Any = None) -> Explanation:
        """SHAP values for the rows of `X`, with the features' names and values.

        Parameters
        ----------
        X
            Any data that `predict` takes.
        X_background
            Rows from which an unknown feature takes its value, which gives interventional values. The base value is
            then their mean margin. Without them, the training rows count, as the trees' covers record them.
        base_margin
            Each row's starting margin, for a Booster or an XGB estimator. It goes into the base value, as an Auto
            estimator's offset or exposure does.

        Returns
        -------
        An `Explanation`, on the scale of the margin.
        """
        return explanation_of(self._subject(), X, X_background, base_margin)

    def partial_dependence(self, X: Any, features: Any, *, max_points: int = 50) -> PartialDependence:
        """The mean margin of the rows of `X`, as a feature takes each of its values in all of them. It is exact.

        `features` is a name or a position, or a list of two. Their values come from `X`: at most `max_points` quantiles
        or commonest categories, and then a missing value if there is any.
        """
        subject = self._subject()
        return partial_dependence(subject, subject.read(X), features, max_points)


def subject_of(model: Any) -> Subject:
    """What plots and reports need of a trained estimator or Booster."""
    if not isinstance(model, Explainable):
        raise ValueError(f"Expected a trained Booster or estimator, not {type(model).__name__}.")
    return model._subject()  # noqa: SLF001 (a public name could clash with a user's attribute)


def explanation_of(
    subject: Subject, X: Any, X_background: Any = None, base_margin: Any = None
) -> Explanation:
    features, background = subject.read(X), None if X_background is None else subject.read(X_background)
    if background is not None and not background.n_rows:
        raise XGBoostError("`X_background` has no rows.")
    _, base_margin = own_fields(X, None, base_margin)
    values, positions = subject.shap_values(features, background, base_margin), np.arange(features.n_rows)
    if (offset := subject.offset_column) is not None:
        values[:, :, -1] += values[:, :, offset]
        values[:, :, offset] = 0
    values = values[:, 0] if values.shape[1] == 1 else values.transpose(0, 2, 1)
    index = X.index if type(X).__module__.startswith("pandas") else positions
    rows = subject.rows(features.copy())  # so that later changes to `X` do not reach it
    return Explanation(values[:, :-1], values[:, -1], index, rows, positions, subject.outputs)
