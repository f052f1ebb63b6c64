"""A Booster's predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.dart import Dropout
from hornbeam.core.snapshot import Floats, Snapshot
from hornbeam.core.state import BoosterState
from hornbeam.data.matrix import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds


def require_matrix(data: Any) -> None:
    if not isinstance(data, DMatrix):
        raise TypeError(f"Expecting data to be a DMatrix object, got: {type(data)}")


class BoosterPrediction(BoosterState):
    def predict(
        self,
        data: DMatrix,
        output_margin: bool = False,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: Rounds = ALL_ROUNDS,
        strict_shape: bool = False,
    ) -> Floats:
        """Predicts with all rounds, whatever `best_iteration` is, or with those in `iteration_range`.

        `pred_leaf` gives each tree's leaf, `pred_contribs` SHAP values with the bias last, and
        `pred_interactions` their interaction matrix. `training` leaves out the trees that dropout would
        drop in the next round.
        """
        require_matrix(data)
        if sum(map(bool, (pred_leaf, pred_contribs, pred_interactions))) > 1:
            raise XGBoostError("Ask for only one of `pred_leaf`, `pred_contribs` and `pred_interactions`.")
        snapshot = self.snapshot
        if pred_leaf:
            return snapshot.leaves(data, iteration_range, validate_features, strict_shape)
        if pred_contribs or pred_interactions:
            return snapshot.contributions(
                data, iteration_range, validate_features, strict_shape, pred_interactions, approx_contribs
            )
        if tuple(iteration_range) == ALL_ROUNDS:
            if training and snapshot.source and Dropout.applies(snapshot.params, snapshot.source.learner):
                margins = snapshot.margins_after_dropout(data, validate_features)
                return snapshot.outputs(margins, output_margin, strict_shape)
            if (known := self._known_margins(snapshot, data)) is not None:
                return snapshot.outputs(known, output_margin, strict_shape)
        return snapshot.predict(data, iteration_range, output_margin, validate_features, strict_shape)

    def _known_margins(self, snapshot: Snapshot, matrix: DMatrix) -> NDArray[np.float64] | None:
        """A copy of the margins that training keeps for the matrix, unless another thread is working on them."""
        if self._session is None or not self._lock.acquire(blocking=False):
            return None
        try:
            if self._session is None or self.snapshot is not snapshot:
                return None
            known = self._session.known_margins(matrix)
            return None if known is None else known.copy()
        finally:
            self._lock.release()

    def inplace_predict(
        self,
        data: Any,
        iteration_range: Rounds = ALL_ROUNDS,
        predict_type: str = "value",
        missing: float | None = np.nan,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
        feature_types: Any = None,
    ) -> Floats:
        """Predicts straight from an array, sparse matrix or frame."""
        if predict_type != "value" and predict_type != "margin":
            raise XGBoostError(f"`predict_type` must be 'value' or 'margin', not {predict_type!r}.")
        output_margin = predict_type == "margin"
        return self.snapshot.predict_rows(
            data,
            iteration_range,
            output_margin,
            missing,
            validate_features,
            base_margin,
            strict_shape,
            feature_types,
        )
