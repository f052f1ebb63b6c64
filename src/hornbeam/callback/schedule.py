"""Changing the learning rate between rounds."""

from collections.abc import Callable, Sequence
from typing import Any

from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.errors import XGBoostError


class LearningRateScheduler(TrainingCallback):
    """Set the rate before each round: round `i` uses `learning_rates` at `i`."""

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__len__"):
            raise TypeError(f"`learning_rates` must be a function or a sequence, not {learning_rates!r}.")
        self._rates = learning_rates

    def learning_rates(self, epoch: int) -> float:
        """The rate of round `epoch`."""
        if callable(self._rates):
            return self._rates(epoch)
        if epoch >= len(self._rates):
            raise XGBoostError(f"`learning_rates` has {len(self._rates)} entries; give one for each round.")
        return self._rates[epoch]

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        model.set_param("eta", self.learning_rates(epoch))
        return False
