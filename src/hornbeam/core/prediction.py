"""A Booster's predictions."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosters.dropout import Dropout
from hornbeam.core.state import BoosterState
from hornbeam.data.align import align
from hornbeam.data.features import read_features
from hornbeam.data.info import RowInfo
from hornbeam.data.matrix import DMatrix
from hornbeam.data.paged.batches import BatchedTable, by_batch, tables_of
from hornbeam.data.table import Table
from hornbeam.errors import XGBoostError
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds, Scoring

Floats = NDArray[np.floating[Any]]


def require_matrix(data: Any) -> None:
    if not isinstance(data, DMatrix):
        raise TypeError(f"Expecting data to be a DMatrix object, got: {type(data)}")


class BoosterPrediction(BoosterState):
    def _scorer(self) -> Scoring:
        scoring = self._scoring
        if scoring is None:
            scoring = self._scoring = Scoring(self.model, self._objective.to_margin(self.model.base_score))
        return scoring

    def _shaped(self, values: NDArray[Any], strict: bool) -> Floats:
        """From (rows, columns), in the type that users get."""
        values = values if strict or values.shape[1] != 1 else values[:, 0]
        return values.astype(np.float64 if self.model.float64_output else np.float32, order="C")

    def _outputs(self, margins: NDArray[np.float64], output_margin: bool, strict: bool) -> Floats:
        """From (outputs, rows), which it may overwrite."""
        return self._shaped(margins.T if output_margin else self._objective.transform(margins.T), strict)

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
        scoring, threads, base_margin = self._scorer(), self.params.nthread, data.info.base_margin
        plain = not (pred_leaf or pred_contribs or pred_interactions)
        if plain and tuple(iteration_range) == ALL_ROUNDS:
            session = self._session
            if training and Dropout.applies(self.params, self.model.learner):
                table = self._table(data, validate_features)
                dropout = Dropout(self.params, self._forest("Dropout"))
                margins = by_batch(
                    table, base_margin, partial(dropout.margins, scoring, threads=threads), axis=1
                )
                return self._outputs(margins, output_margin, strict_shape)
            if session and (known := session.known_margins(data)) is not None:
                return self._outputs(known.copy(), output_margin, strict_shape)

        def predicted(table: Table, base_margin: NDArray[np.float64] | None) -> Floats:
            if plain:
                return self._outputs(
                    scoring.margins(table, base_margin, threads, iteration_range), output_margin, strict_shape
                )
            if pred_leaf:
                return self._leaves(table, iteration_range, strict_shape)

            from hornbeam.predict.explain import explain

            values = explain(
                scoring, table, base_margin, threads, iteration_range, pred_interactions, approx_contribs
            )
            return values if strict_shape or self.model.n_outputs > 1 else values[:, 0]

        return by_batch(self._table(data, validate_features), base_margin, predicted)

    def _table(self, matrix: DMatrix, validate: bool) -> Table | BatchedTable:
        return tables_of(
            matrix.features, self.model.schema, validate=validate, unseen=self.params.unseen_categories
        )

    def _leaves(self, table: Table, rounds: Rounds, strict: bool) -> Floats:
        forest = self._forest("`pred_leaf`")
        leaves = self._scorer().leaves(table, self.params.nthread, rounds).astype(np.float32)
        if not strict:
            return leaves[:, 0] if leaves.shape[1] == 1 else leaves
        n_rounds, n_parallel = (rounds[1] or forest.n_rounds) - rounds[0], forest.num_parallel_tree
        if len(set(np.diff(forest.round_starts[rounds[0] : rounds[0] + n_rounds + 1]))) > 1:
            raise XGBoostError("`strict_shape` cannot lay out vector leaf trees together with other trees.")
        return leaves.reshape(
            table.n_rows, n_rounds, leaves.shape[1] // max(n_rounds * n_parallel, 1), n_parallel
        )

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
        """Predicts straight from an array, sparse matrix or frame. Threads may call it at the same time."""
        if predict_type != "value" and predict_type != "margin":
            raise XGBoostError(f"`predict_type` must be 'value' or 'margin', not {predict_type!r}.")
        scoring = self._scorer()
        if scoring.model.schema.n_features == 1 and isinstance(data, np.ndarray) and data.ndim == 1:
            data = data if data.dtype.names else data[:, None]  # it can only be that one column
        features = read_features(data, missing=missing, feature_types=feature_types)
        table = align(
            features, scoring.model.schema, validate=validate_features, unseen=self.params.unseen_categories
        )
        if base_margin is not None:
            base_margin = (
                RowInfo().updated(features.n_rows, features.n_features, base_margin=base_margin).base_margin
            )
        margins = scoring.margins(table, base_margin, self.params.nthread, iteration_range)
        return self._outputs(margins, predict_type == "margin", strict_shape)
