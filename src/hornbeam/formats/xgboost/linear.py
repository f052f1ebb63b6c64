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
from hornbeam.model.model import Linear
from hornbeam.objectives.links import EPS, RISING, Link


def write_linear(linear: Linear, link: Link, base_score: NDArray[np.float64]) -> dict[str, Any]:
    weights = np.append(linear.coefficients, stored_bias(linear.bias, link, base_score))
    if not np.isfinite(weights).all():
        raise XGBoostError("a coefficient is infinite or NaN")
    return {"boosted_rounds": int(linear.n_rounds), "weights": weights.astype(np.float32)}


def stored_bias(bias: NDArray[Any], link: Link, base_score: NDArray[np.float64]) -> NDArray[np.float32]:
    if len(base_score) == 1:
        return fields.to_float32(bias)
    margins = link.to_margin(base_score)
    return fields.to_float32(bias + (margins - margins[0]))


def read_linear(
    stored: dict[str, Any], n_features: int, link: Link, base_score: NDArray[np.float64], our_bias: Any
) -> tuple[Linear, NDArray[np.float64]]:
    """Reads the linear model and its intercepts. `our_bias` is the bias before writing, if we wrote the file."""
    weights, n_outputs = fields.floats(stored, "weights"), len(base_score)
    n_rounds = fields.field(stored, "boosted_rounds", int, 0)
    if not len(weights) and not n_rounds and n_features * n_outputs <= 2**24:
        weights = np.zeros((n_features + 1) * n_outputs, np.float32)  # XGBoost makes them in the first round
    if len(weights) != (n_features + 1) * n_outputs:
        raise XGBoostError(f"`weights` has {len(weights)} entries, not {(n_features + 1) * n_outputs}")
    if not np.isfinite(weights).all() or n_rounds < 0:
        raise XGBoostError("`weights` must be finite, and `boosted_rounds` 0 or more")
    coefficients, bias = weights[:-n_outputs].reshape(n_features, n_outputs), weights[-n_outputs:]
    # The logarithms of the release that wrote the file may have differed in the last digit.
    if np.shape(our_bias) == bias.shape and np.allclose(
        stored_bias(our_bias, link, base_score), bias, 2**-22, 0
    ):
        return Linear(coefficients, our_bias, n_rounds), base_score
    step = EPS + np.logaddexp(0, base_score[0]) if link is RISING else 0  # its later margins set gaps
    return Linear(coefficients, bias, n_rounds), base_score[0] + step * np.arange(n_outputs)
