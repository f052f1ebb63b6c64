"""A booster's whole state at one moment, and the predictions that it gives.

A snapshot never changes. A booster moves from one to the next in a single assignment, so a call that takes the
present snapshot sees one whole model and needs no lock, whatever other threads do to the booster meanwhile.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.dart import Dropout
from hornbeam.data.align import Tables, align
from hornbeam.data.features import read_features
from hornbeam.data.info import RowInfo
from hornbeam.data.records import by_name, is_records, plain_table
from hornbeam.data.table import Table
from hornbeam.errors import XGBoostError
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.model.model import Model
from hornbeam.objectives import Objective, make_objective
from hornbeam.params import Params
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds, Scoring

Floats = NDArray[np.floating[Any]]


class Snapshot:
    """Parameters, attributes and, once there is one, a model.

    `source` may share its lists of trees with a training session, which only appends to them. The snapshot's own
    part is cut out when it is first read, so that finishing a round does not copy the forest.
    """

    def __init__(
        self,
        params: Params,
        objective: Objective,
        source: Model | None,
        attributes: dict[str, str],
        unfitted: bool = False,
    ) -> None:
        self.params, self.objective, self.source, self.attributes = params, objective, source, attributes
        self.n_rounds = source.learner.n_rounds if source else 0
        # An unfitted model only reflects some data's columns; its intercept awaits the first round.
        self.unfitted = unfitted

    @staticmethod
    def of(
        model: Model | None, given: Mapping[str, Any], attributes: dict[str, str], unfitted: bool = False
    ) -> Snapshot:
        """A snapshot of the model under these parameters. It raises if they do not go together."""
        params = Params(given)
        objective = make_objective(params)
        if model is not None:
            objective.to_margin(model.base_score)
        return Snapshot(params, objective, model, attributes, unfitted)

    def with_settings(self, params: Params, attributes: dict[str, str]) -> Snapshot:
        """The same model, with other attributes or with parameters that change none of its predictions."""
        source = vars(self).get("model", self.source)
        changed = Snapshot(params, self.objective, source, attributes, self.unfitted)
        changed.n_rounds = self.n_rounds
        if "scoring" in vars(self):
            changed.scoring = self.scoring
        return changed

    @property
    def is_trained(self) -> bool:
        return self.source is not None and not self.unfitted

    @cached_property
    def model(self) -> Model:
        if self.source is None:
            raise XGBoostError("The booster has no model yet: train it, or call `load_model`.")
        return replace(
            self.source,
            learner=self.source.learner.first_rounds(self.n_rounds),
            params={**self.params.given, "objective": self.objective.name},
            attributes=self.attributes,
        )

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring(self.model, self.objective.to_margin(self.model.base_score))

    def shaped(self, values: NDArray[Any], strict: bool) -> Floats:
        """Turns (rows, columns) values into the shape and type that users get."""
        assert self.source is not None
        values = values if strict or values.shape[1] != 1 else values[:, 0]
        return values.astype(np.float64 if self.source.float64_output else np.float32, order="C")

    def outputs(self, margins: NDArray[np.float64], output_margin: bool, strict: bool) -> Floats:
        """Turns (outputs, rows) margins, which it may overwrite, into predictions."""
        return self.shaped(margins.T if output_margin else self.objective.transform(margins.T), strict)

    def predict_rows(
        self,
        data: Any,
        rounds: Rounds = ALL_ROUNDS,
        output_margin: bool = False,
        missing: float | None = np.nan,
        validate: bool = True,
        base_margin: Any = None,
        strict: bool = False,
        feature_types: Any = None,
    ) -> Floats:
        """Predicts straight from an array, sparse matrix, frame or dicts."""
        scoring = self.scoring
        table: Table | None = None
        schema = scoring.model.schema
        if isinstance(data, np.ndarray):
            if schema.n_features == 1 and data.ndim == 1 and not data.dtype.names:
                data = data[:, None]  # it can only be that one column
        else:
            if is_records(data) and feature_types is None and (missing is None or missing != missing):
                table = plain_table(data, schema)
            data = data if table else by_name(data, schema.names)
        if table is None:
            features = read_features(data, missing=missing, feature_types=feature_types)
            table = align(features, schema, validate=validate, unseen=self.params.unseen_categories)
        if base_margin is not None:
            base_margin = (
                RowInfo().updated(table.n_rows, schema.n_features, base_margin=base_margin).base_margin
            )
        margins = scoring.margins(table, base_margin, self.params.nthread, rounds)
        return self.outputs(margins, output_margin, strict)

    def predict(
        self, matrix: DMatrix, rounds: Rounds, output_margin: bool, validate: bool, strict: bool
    ) -> Floats:
        def predicted(table: Table, base_margin: NDArray[np.float64] | None) -> Floats:
            margins = self.scoring.margins(table, base_margin, self.params.nthread, rounds)
            return self.outputs(margins, output_margin, strict)

        return self._tables(matrix, validate).map(predicted, matrix.info.base_margin)

    def margins_after_dropout(self, matrix: DMatrix, validate: bool) -> NDArray[np.float64]:
        """(outputs, rows) margins without the trees that the next round would drop."""
        dropout = Dropout(self.params, self.model.forest("Dropout"))
        margins = partial(dropout.margins, self.scoring, threads=self.params.nthread)
        return self._tables(matrix, validate).map(margins, matrix.info.base_margin, axis=1)

    def leaves(self, matrix: DMatrix, rounds: Rounds, validate: bool = True, strict: bool = False) -> Floats:
        """The leaf that each row reaches in each tree."""
        forest = self.model.forest("`pred_leaf`")

        def found(table: Table, _: Any) -> Floats:
            return self.scoring.leaves(table, self.params.nthread, rounds).astype(np.float32)

        leaves = self._tables(matrix, validate).map(found, None)
        if not strict:
            return leaves[:, 0] if leaves.shape[1] == 1 else leaves
        n_rounds, n_parallel = (rounds[1] or forest.n_rounds) - rounds[0], forest.num_parallel_tree
        if len(set(np.diff(forest.round_starts[rounds[0] : rounds[0] + n_rounds + 1]))) > 1:
            raise XGBoostError("`strict_shape` cannot lay out vector leaf trees together with other trees.")
        n_outputs = leaves.shape[1] // max(n_rounds * n_parallel, 1)
        return leaves.reshape(len(leaves), n_rounds, n_outputs, n_parallel)

    def contributions(
        self,
        matrix: DMatrix,
        rounds: Rounds,
        validate: bool = True,
        strict: bool = False,
        interactions: bool = False,
        approximate: bool = False,
        background: DMatrix | None = None,
    ) -> Floats:
        """SHAP values with the bias last, or their matrix of interactions."""
        from hornbeam.predict.shap import explain, explain_against

        known = None if background is None else self._tables(background, validate).whole("`X_background`")

        def explained(table: Table, base_margin: NDArray[np.float64] | None) -> Floats:
            threads = self.params.nthread
            if known is None:
                values = explain(self.scoring, table, base_margin, threads, rounds, interactions, approximate)
            else:
                values = explain_against(self.scoring, table, known, base_margin, threads, rounds)
            return values if strict or self.model.n_outputs > 1 else values[:, 0]

        return self._tables(matrix, validate).map(explained, matrix.info.base_margin)

    def _tables(self, matrix: DMatrix, validate: bool) -> Tables:
        unseen = self.params.unseen_categories
        return Tables(matrix.features, self.model.schema, validate=validate, unseen=unseen)
