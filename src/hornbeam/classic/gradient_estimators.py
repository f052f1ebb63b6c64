"""Gradient boosting for regression and for classification, with scikit-learn's interface."""

from collections.abc import Iterator
from textwrap import dedent
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from hornbeam.classic import inputs
from hornbeam.classic.base import EnsembleClassifier
from hornbeam.classic.gradient_boosting import GradientBoosting
from hornbeam.classic.inputs import NONE, Allowed, one_of, real, with_methods
from hornbeam.classic.losses import FOR_REGRESSION, FOR_TWO_CLASSES, FriedmanLoss, MultinomialDeviance
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import on_snapshot, with_constructor
from hornbeam.estimators.labels import ClassLabels
from hornbeam.jit.arrays import Array

# Python removes a docstring's indentation, so this addition must have none either.
_COMMON = dedent("""
    learning_rate, n_estimators
        What each stage is multiplied by, and the most stages.
    subsample
        The share of rows that each stage draws. Below 1, the others give the `oob_*` attributes.
    init
        An estimator whose predictions the stages start from, "zero", or None for the best constant.
    max_depth, max_leaf_nodes, max_features, min_samples_split, min_samples_leaf, \
min_weight_fraction_leaf, min_impurity_decrease, ccp_alpha
        Limits on each tree, as in scikit-learn.
    criterion
        Has no effect: both criteria choose the same splits.
    n_iter_no_change, validation_fraction, tol
        Stop once the loss on this share of held-out rows has not fallen by `tol` in so many stages.
    warm_start
        `fit` keeps the stages that the model has, and adds more.
    verbose, random_state, n_jobs
        Progress lines, the seed of all draws, and threads (all cores if None).
""")


@with_constructor
class GradientBoostingRegressor(RegressorMixin, GradientBoosting):
    """Friedman's gradient boosting of exact regression trees.

    Parameters
    ----------
    loss, alpha
        "squared_error", "absolute_error", "huber" or "quantile", and the level of the last two."""

    __doc__ = (__doc__ or "") + _COMMON
    ALLOWED: ClassVar[Allowed] = GradientBoosting.ALLOWED | {
        "loss": [one_of(FOR_REGRESSION)],
        "init": [one_of({"zero"}), NONE, with_methods("fit", "predict")],
        "alpha": [real("()", 0.0, 1.0)],
    }

    alpha: float = 0.9

    def _read_labels(self, y: Any, n_rows: int, weights: Array | None) -> Array:
        self.n_trees_per_iteration_ = 1
        return inputs.read_targets(y, n_rows)

    def _loss_type(self) -> type[FriedmanLoss]:
        return FOR_REGRESSION[self._loss_name]

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """Each row's prediction."""
        return self._margins(X)[0]

    @on_snapshot
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each stage."""
        return (margins[0] for margins in self._staged_margins(X))

    @on_snapshot
    def apply(self, X: Any) -> Array:
        """The node that each row ends in: (row, stage)."""
        return super().apply(X)[:, :, 0]


@with_constructor
class GradientBoostingClassifier(EnsembleClassifier, GradientBoosting):
    """Friedman's gradient boosting of exact regression trees. With over two classes, each stage has one per class.

    Parameters
    ----------
    loss
        "log_loss" or, for two classes, "exponential"."""

    __doc__ = (__doc__ or "") + _COMMON
    ALLOWED: ClassVar[Allowed] = GradientBoosting.ALLOWED | {
        "loss": [one_of(FOR_TWO_CLASSES)],
        "init": [one_of({"zero"}), NONE, with_methods("fit", "predict_proba")],
    }

    loss: str = "log_loss"

    def _read_labels(self, y: Any, n_rows: int, weights: Array | None) -> Array:
        classes, codes = inputs.read_classes(y, n_rows)
        if self.__sklearn_is_fitted__():  # a warm start, whose rows may lack a class
            codes = ClassLabels(self.classes_).encode(classes[codes])
        elif np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise XGBoostError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, "
                "while a minimum of 2 classes are required."
            )
        else:
            self._hold_classes(classes)
        if self.loss == "exponential" and self.n_classes_ > 2:
            raise XGBoostError(
                f"loss='exponential' is only suitable for a binary classification; `y` has "
                f"{self.n_classes_} classes. Use loss='log_loss'."
            )
        return codes.astype(np.float64)

    def _hold_classes(self, classes: Array) -> None:
        self.classes_, self.n_classes_ = classes, len(classes)
        self.n_trees_per_iteration_ = len(classes) if len(classes) > 2 else 1

    def _loss_type(self) -> Any:
        return MultinomialDeviance if self.n_classes_ > 2 else FOR_TWO_CLASSES[self._loss_name]

    def _classes_of(self, margins: Array) -> Array:
        return self.classes_[
            margins.argmax(axis=1) if self.n_classes_ > 2 else (margins.ravel() >= 0).astype(np.intp)
        ]

    def _probabilities_of(self, margins: Array) -> Array:
        return self._loss_type().proba(np.atleast_2d(margins.T))

    @on_snapshot
    def decision_function(self, X: Any) -> Array:
        """The margins: (row,) for two classes, else (row, class)."""
        margins = self._margins(X)
        return margins[0] if len(margins) == 1 else margins.T.copy()

    @on_snapshot
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """The margins after each stage: (row, 1) for two classes, else (row, class)."""
        return (margins.T for margins in self._staged_margins(X))
