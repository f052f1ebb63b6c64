"""Monotone and interaction constraints, resolved against a model's columns."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.model.schema import Schema
from hornbeam.params import Params


def monotone_signs(params: Params, schema: Schema) -> NDArray[np.int8]:
    """(n_features,): 1 where the margin may only rise with the feature, -1 where it may only fall."""
    given = params.monotone_constraints or []
    signs = np.zeros(schema.n_features, np.int8)
    if isinstance(given, dict):
        positions = _positions_by_name(schema)
        for name, sign in given.items():
            signs[_position(name, positions, schema, "monotone_constraints")] = sign
    elif len(given) > schema.n_features:
        raise XGBoostError(
            f"`monotone_constraints` has {len(given)} entries, but the data has {schema.n_features} features."
        )
    else:
        signs[: len(given)] = given
    for column in schema.categories:
        if signs[column]:
            raise XGBoostError(
                f"`monotone_constraints` constrains {schema.names[column] if schema.names else column!r}, "
                "a categorical feature, whose splits follow no order. Pass the column as numbers instead."
            )
    return signs


def interaction_groups(params: Params, schema: Schema) -> list[list[int]]:
    """Each group's features, ascending. No groups means no constraint."""
    if not params.interaction_constraints:
        return []
    positions = _positions_by_name(schema)
    return [
        sorted({_position(feature, positions, schema, "interaction_constraints") for feature in group})
        for group in params.interaction_constraints
    ]


def _positions_by_name(schema: Schema) -> dict[str, int]:
    if schema.names:
        return {name: column for column, name in enumerate(schema.names)}
    # Unnamed columns go by the names that dumps give them, or by a position used as a dict's key.
    return {f"{prefix}{column}": column for column in range(schema.n_features) for prefix in ("f", "")}


def _position(feature: int | str, positions: dict[str, int], schema: Schema, parameter: str) -> int:
    if isinstance(feature, str):
        if feature not in positions:
            reason = "is not a feature of the data" if schema.names else "needs data with feature names"
            raise XGBoostError(f"`{parameter}` names {feature!r}, which {reason}.")
        return positions[feature]
    if not 0 <= feature < schema.n_features:
        raise XGBoostError(
            f"`{parameter}` names feature {feature}, but the data's are 0 to {schema.n_features - 1}."
        )
    return feature
