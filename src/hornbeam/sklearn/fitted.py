"""What a fitted estimator predicts and tells about its model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from hornbeam.callback import EvalsLog
from hornbeam.core import Booster, DMatrix
from hornbeam.core.snapshot import Snapshot
from hornbeam.errors import XGBoostError
from hornbeam.model.model import Linear
from hornbeam.sklearn.parameters import Parameters
from hornbeam.sklearn.whole import pinned

Rounds = tuple[int, int]


class Fitted(Parameters):
    """Everything here is read from the booster at each call, so it follows changes to `get_booster()`."""

    _Booster: Booster
    evals_result_: EvalsLog

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_Booster")

    def get_booster(self) -> Booster:
        try:
            return self._Booster
        except AttributeError:
            raise NotFittedError("need to call fit or load_model beforehand") from None

    def _features(self, X: Any) -> Any:
        """The part of `X` that the model sees."""
        return X

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> NDArray[Any]:
        """Predict with the rounds in `iteration_range`: by default all, or up to `best_iteration`."""
        fitted = pinned(self)
        snapshot = fitted.get_booster().snapshot
        return fitted._predict(snapshot, X, output_margin, validate_features, base_margin, iteration_range)

    def _predict(
        self,
        snapshot: Snapshot,
        X: Any,
        output_margin: bool,
        validate: bool,
        base_margin: Any,
        rounds: Rounds | None,
    ) -> NDArray[Any]:
        rounds = up_to_best(snapshot, rounds)
        return snapshot.predict_rows(
            self._features(X),
            rounds,
            output_margin,
            self.missing,
            validate,
            base_margin,
            False,
            self.feature_types,
        )

    def apply(self, X: Any, iteration_range: Rounds | None = None) -> NDArray[Any]:
        """The leaf that each row reaches in each tree that `predict` uses."""
        snapshot, matrix = self._snapshot_and_matrix(X)
        return snapshot.leaves(matrix, up_to_best(snapshot, iteration_range))

    def shap_values(
        self, X: Any, *, base_margin: Any = None, iteration_range: Rounds | None = None
    ) -> NDArray[Any]:
        """Each feature's part in each row's margin, then the bias, for the trees that `predict` uses.

        The shape is (rows, features + 1), or (rows, outputs, features + 1) for several outputs.
        """
        snapshot, matrix = self._snapshot_and_matrix(X, base_margin)
        return snapshot.contributions(matrix, up_to_best(snapshot, iteration_range))

    def _snapshot_and_matrix(self, X: Any, base_margin: Any = None) -> tuple[Snapshot, DMatrix]:
        """The model of this moment, and the rows as it reads them."""
        fitted = pinned(self)
        return fitted.get_booster().snapshot, fitted._matrix(fitted._features(X), base_margin=base_margin)

    def _matrix(self, data: Any, label: Any = None, **fields: Any) -> DMatrix:
        return DMatrix.borrowing(
            data,
            label,
            missing=self.missing,
            feature_types=self.feature_types,
            enable_categorical=self.enable_categorical,
            nthread=self.n_jobs,
            **fields,
        )

    def evals_result(self) -> EvalsLog:
        """The scores of the last fit, as `["validation_0"][metric][round]`."""
        if (history := getattr(self, "evals_result_", None)) is None:
            raise XGBoostError("No evaluation result, `eval_set` is not used during training.")
        return history

    @property
    def best_iteration(self) -> int:
        """The best round that early stopping saw, counted from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        names = self.get_booster().feature_names
        if names is None:
            raise AttributeError("`feature_names_in_` is defined only when `X` has named columns.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> NDArray[np.float32]:
        """Each feature's share of `importance_type`: by default gain, or a linear model's coefficients."""
        booster = self.get_booster().copy()
        learner = booster.model.learner
        default = "weight" if isinstance(learner, Linear) else "gain"
        by_name = booster.get_score(importance_type=self.importance_type or default)
        names = booster.feature_names or [f"f{column}" for column in range(booster.num_features())]
        scores = np.array([by_name.get(name, 0.0) for name in names], np.float64)
        return (scores / (scores.sum() or 1.0)).astype(np.float32)

    @property
    def coef_(self) -> NDArray[np.float64]:
        """A linear model's coefficients: (features,), or (outputs, features)."""
        learner = self.get_booster().model.learner
        if not isinstance(learner, Linear):
            raise AttributeError('Coefficients are defined only for `booster="gblinear"`.')
        by_output = learner.coefficients.T.astype(np.float64)
        return by_output[0] if len(by_output) == 1 else by_output

    @property
    def intercept_(self) -> NDArray[np.float32]:
        """The `base_score` of trees. For a linear model it is the bias, which adds to `base_score`."""
        model = self.get_booster().model
        if isinstance(model.learner, Linear):
            return model.learner.bias.copy()
        return model.base_score.astype(np.float64 if model.float64_output else np.float32)


def up_to_best(snapshot: Snapshot, iteration_range: Rounds | None) -> Rounds:
    """A range that is absent or ends in 0 ends at the best round, if early stopping found one."""
    if iteration_range is not None and iteration_range[1]:
        return iteration_range
    best = snapshot.attributes.get("best_iteration")
    end = 0 if best is None or isinstance(snapshot.model.learner, Linear) else int(best) + 1
    return (0 if iteration_range is None else iteration_range[0], end)


def name_by_position(matrix: DMatrix, names: list[str] | None) -> None:
    """Estimators match a bare array to named columns by position; a `Booster` wants the names."""
    if names is not None and matrix.feature_names is None and matrix.num_col() == len(names):
        matrix.feature_names = names
