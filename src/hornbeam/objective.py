"""Base classes for a user's own objective, to pass as `obj`."""

from abc import ABC, abstractmethod
from typing import Any

from numpy.typing import ArrayLike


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
