"""The classic estimators as subjects of explanations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.data.align import align
from hornbeam.data.containers.arrays import to_scipy
from hornbeam.data.features import Features
from hornbeam.data.info import Floats
from hornbeam.data.summary import learn_schema
from hornbeam.data.table import SparseTable
from hornbeam.explain.subject import Outputs, ScoredSubject, Subject, refuse_base_margin
from hornbeam.explain.values import Rows
from hornbeam.jit.arrays import Array
from hornbeam.model.model import Forest, Model
from hornbeam.model.schema import Schema
from hornbeam.predict.scoring import Scoring


def _predictions(estimator: Any, X: Any, n_outputs: int) -> Floats:
    if hasattr(estimator, "classes_"):
        return estimator.predict_proba(X)[:, -n_outputs:]
    return estimator.predict(X)[:, None]


@dataclass(kw_only=True)
class _Sum(ScoredSubject):
    estimator: Any

    def predictions(self, features: Features, base_margin: Any = None) -> Floats:
        refuse_base_margin(base_margin)
        return _predictions(self.estimator, features, self.outputs.size)

    def shap_values(self, features: Features, background: Features | None, base_margin: Any = None) -> Floats:
        refuse_base_margin(base_margin)
        return super().shap_values(features, background)


def sum_of_trees(
    estimator: Any,
    members: Sequence[Any],
    values: Sequence[Array],
    intercept: Array,
    scale: str,
    n_counted: int,
) -> Subject:
    """An estimator whose margins are the intercept plus, for each member, its (node, output) values at the leaf."""
    trees = [
        replace(member._tree, values=each.astype(np.float32))
        for member, each in zip(members, values, strict=True)
    ]
    per_round = len(intercept) // values[0].shape[1]
    forest = Forest(
        trees, [at % per_round for at in range(len(trees))], list(range(0, len(trees) + 1, per_round))
    )
    model = Model(estimator._schema, forest, intercept, {}, float64_output=True)
    return _Sum(
        schema=model.schema,
        outputs=Outputs(len(intercept), scale, getattr(estimator, "classes_", None)),
        scoring=Scoring(model, intercept),
        threads=estimator._pool().size,
        n_counted_rounds=n_counted,
        estimator=estimator,
    )


@dataclass(kw_only=True)
class _Opaque(Subject):
    estimator: Any
    takes_features: bool

    def rows(self, features: Features) -> Rows:
        if hasattr(self.estimator, "_schema"):
            return super().rows(features)
        schema = learn_schema(features)  # the inner estimators alone know what the columns were
        return Rows(features, align(features, schema), schema)

    def _given(self, features: Features) -> Any:
        """The rows in a container that estimators from elsewhere take."""
        if self.takes_features:
            return features
        if isinstance(features.values, SparseTable):
            return to_scipy(features.values, features.n_features)
        rows = self.rows(features)
        columns = {name: rows.values(column).shown() for column, name in enumerate(rows.names)}
        return (
            columns
            if hasattr(self.estimator, "feature_names_in_")
            else np.column_stack(list(columns.values()))
        )

    def margins(self, features: Features) -> Floats:
        method = getattr(self.estimator, "decision_function", self.estimator.predict)
        return method(self._given(features)).reshape(features.n_rows, -1)

    def predictions(self, features: Features, base_margin: Any = None) -> Floats:
        refuse_base_margin(base_margin)
        return _predictions(self.estimator, self._given(features), self.outputs.size)


def opaque(estimator: Any, takes_features: bool) -> Subject:
    """An estimator that is no sum of trees, such as a weighted median, so that only its predictions can be used."""
    classes, names = getattr(estimator, "classes_", None), getattr(estimator, "feature_names_in_", None)
    size = len(classes) if classes is not None and len(classes) > 2 else 1
    schema = Schema(estimator.n_features_in_, None if names is None else tuple(names))
    return _Opaque(
        schema=getattr(estimator, "_schema", schema),
        outputs=Outputs(size, "prediction" if classes is None else "margin", classes),
        estimator=estimator,
        takes_features=takes_features,
    )
