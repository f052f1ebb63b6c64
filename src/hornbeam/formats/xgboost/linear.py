"""gblinear's weights in a file.

XGBoost adds the first output's intercept to every output of a linear model. So that both libraries predict
the same, what it would leave out moves into the biases on writing, and on reading all intercepts become
the first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.formats import fields
from hornbeam.model.intercept import LOGISTIC_OBJECTIVES
from hornbeam.model.model import Linear

_EPSILON = 1e-6
_LOG_LINK = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft", "survival:cox")


def write_linear(linear: Linear, objective: str, base_score: NDArray[np.float64]) -> dict[str, Any]:
    weights = np.append(linear.coefficients, stored_bias(linear.bias, objective, base_score))
    if not np.isfinite(weights).all():
        raise XGBoostError("a coefficient is infinite or NaN")
    return {"boosted_rounds": int(linear.n_rounds), "weights": weights.astype(np.float32)}


def stored_bias(bias: NDArray[Any], objective: str, base_score: NDArray[np.float64]) -> NDArray[np.float32]:
    if len(base_score) == 1:
        return fields.to_float32(bias)
    with np.errstate(all="ignore"):
        margins = _margins(objective, base_score)
        return fields.to_float32(bias + (margins - margins[0]))


def read_linear(
    stored: dict[str, Any], n_features: int, objective: str, base_score: NDArray[np.float64], our_bias: Any
) -> tuple[Linear, NDArray[np.float64]]:
    """The model and its intercepts. `our_bias` is the bias as it was before writing, if we wrote the file."""
    weights, n_outputs = fields.floats(stored, "weights"), len(base_score)
    n_rounds = fields.field(stored, "boosted_rounds", int, 0)
    if not len(weights) and not n_rounds and n_features * n_outputs <= 2**24:
        weights = np.zeros((n_features + 1) * n_outputs, np.float32)  # XGBoost makes them in the first round
    if len(weights) != (n_features + 1) * n_outputs:
        raise XGBoostError(f"`weights` has {len(weights)} entries, not {(n_features + 1) * n_outputs}")
    if not np.isfinite(weights).all() or n_rounds < 0:
        raise XGBoostError("`weights` must be finite, and `boosted_rounds` 0 or more")
    coefficients, bias = weights[:-n_outputs].reshape(n_features, n_outputs), weights[-n_outputs:]
    if np.shape(our_bias) == bias.shape and np.array_equal(
        stored_bias(our_bias, objective, base_score), bias
    ):
        return Linear(coefficients, our_bias, n_rounds), base_score
    step = _EPSILON + np.logaddexp(0, base_score[0]) if objective == "reg:expectileerror" else 0
    return Linear(coefficients, bias, n_rounds), base_score[0] + step * np.arange(n_outputs)


def _margins(objective: str, base_score: NDArray[np.float64]) -> NDArray[np.float64]:
    """The intercepts on the margin's scale, as XGBoost will read them."""
    if objective in LOGISTIC_OBJECTIVES:
        clipped = base_score.clip(_EPSILON, 1 - _EPSILON)
        return np.log(clipped / (1 - clipped))
    if objective == "reg:expectileerror":
        gaps = np.maximum(np.diff(base_score) - _EPSILON, _EPSILON)
        return np.append(base_score[0], gaps + np.log(-np.expm1(-gaps)))
    if objective == "reg:squaredlog1perror":
        return np.log1p(base_score)
    return np.log(base_score) if objective in _LOG_LINK else base_score
