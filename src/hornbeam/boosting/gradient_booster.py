"""What a session asks of a booster."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.prediction_cache import Tracked
from hornbeam.model.model import Model
from hornbeam.parallel.communicator import Peers
from hornbeam.parallel.thread_pool import Team
from hornbeam.params import Params
from hornbeam.predict.scoring import Scoring

Gradients = NDArray[np.float32]  # (outputs, 2 * rows): each row's gradient and hessian in turn


@dataclass
class Setting:
    """Where training happens. Only `eta` may differ when `params` is replaced."""

    model: Model
    params: Params
    train: Tracked
    team: Team
    peers: Peers
    constant_hessian: bool


class Method(ABC):
    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def take_repeats(self, repeats: NDArray[np.float32]) -> bool:
        """Offers whole row weights for the method to apply itself, exactly. Says whether it will."""
        return False

    def round_index(self) -> int:
        return self.setting.model.learner.n_rounds

    def margins_to_fit(self, scoring: Scoring) -> NDArray[np.float64]:
        """The margins at which this round's gradients are taken."""
        return self.setting.train.catch_up(scoring, self.setting.team)

    @abstractmethod
    def add_round(
        self, gradients: Gradients, tracked: list[Tracked], split_gradients: Gradients | None
    ) -> None:
        """Adds a whole round to the model or, on an error, nothing. It may overwrite the gradients.

        Each of `tracked` is either brought up to date, left behind, or marked as void.
        """
