"""A user's own objective: the base classes to pass as `obj`, and taking in the gradients that it returns."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array


class Objective(ABC):
    """A custom objective that is told the round, and can keep state between rounds."""

    @abstractmethod
    def __call__(self, iteration: int, y_pred: Any, dtrain: Any) -> tuple[ArrayLike, ArrayLike]:
        """The gradient and hessian at the margins `y_pred`, each shaped like them."""


class TreeObjective(Objective):
    """A custom objective that may give vector-leaf trees a narrower gradient to find their splits with."""

    def split_grad(
        self, iteration: int, grad: ArrayLike, hess: ArrayLike
    ) -> tuple[ArrayLike, ArrayLike] | None:
        """The gradient and hessian that choose the splits; the full ones still set the leaves.

        None, the default, uses the full ones for both.
        """
        return None


def pack_gradients(grad: Any, hess: Any, out: Array) -> None:
    """Writes `grad` and `hess`, in turn, to float32 `out`. Each is (rows, outputs), or that flattened."""
    n_outputs, n_rows = out.shape[0], out.shape[1] // 2
    parts = _as_table(grad, "gradient", n_rows, n_outputs), _as_table(hess, "hessian", n_rows, n_outputs)
    with np.errstate(over="ignore"):  # training refuses what is not finite, and names the round
        out[:, 0::2], out[:, 1::2] = parts[0].T, parts[1].T


def _as_table(values: Any, name: str, n_rows: int, n_outputs: int) -> Array:
    try:
        is_masked = np.ma.isMaskedArray(values)
        array = np.ma.filled(values.astype(np.float64), np.nan) if is_masked else np.asarray(values)
        if values is None or array.dtype.kind not in "fiubO":
            raise TypeError(f"got {'None' if values is None else array.dtype}")
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise XGBoostError(
            f"The custom objective's {name} must be an array of real numbers: {error}"
        ) from None
    if array.shape not in ((n_rows, n_outputs), (n_rows * n_outputs,), (n_rows * n_outputs, 1)):
        wanted = (n_rows,) if n_outputs == 1 else (n_rows, n_outputs)
        raise XGBoostError(
            f"The custom objective's {name} has shape {array.shape}; it must be {wanted}, like the margins."
        )
    return array.reshape(n_rows, n_outputs)
