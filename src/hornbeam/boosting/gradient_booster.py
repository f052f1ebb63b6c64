"""What every kind of booster is given, and the one thing that it does: add a round."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.prediction_cache import PredictionCache
from hornbeam.model.model import Model
from hornbeam.objectives import Objective
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.predict.scoring import Scoring
from hornbeam.tree.engine import Gradients

# From the margins and the round's number to the loss's gradients, which the booster may overwrite. A custom
# objective may also give narrower gradients that choose the splits; otherwise the second result is None.
GradientFunction = Callable[[NDArray[np.float64], int], tuple[Gradients, Gradients | None]]


@dataclass
class TrainingContext:
    """The model and the data of a fit, and where it runs. If `params` is replaced, only `eta` may differ."""

    model: Model
    scoring: Scoring  # of the model as it was after the last round
    params: Params
    objective: Objective
    train: PredictionCache
    pool: ThreadPool
    comm: Communicator
    constant_hessian: bool


class GradientBooster(ABC):
    def __init__(self, context: TrainingContext) -> None:
        self.context = context

    @abstractmethod
    def add_round(self, gradients_at: GradientFunction, caches: list[PredictionCache]) -> None:
        """Adds a whole round to the model or, on an error, nothing.

        Each of the `caches` is brought up to date, left for its own `update` to finish, or invalidated.
        """

    def take_row_weights(self, weights: NDArray[np.float32]) -> bool:
        """Says whether the booster will apply these weights itself, exactly, in place of the loss."""
        return False
