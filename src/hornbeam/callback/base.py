"""The hooks that a callback may implement."""

from numbers import Integral
from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError

NUMBER = (int, float, np.integer, np.floating)

# Scores by data set, metric and round. Under `cv` each score is a (mean, standard deviation) pair.
EvalsLog = dict[str, dict[str, list[Any]]]


class TrainingCallback:
    """Subclass this and override any hook. `epoch` counts from 0 in each call, also when training continues.

    `model` is the `Booster`, or under `cv` a stand-in whose `cvfolds[i].bst` are the folds' boosters.
    """

    EvalsLog = EvalsLog

    def before_training(self, model: Any) -> Any:
        """Return the model to train."""
        return model

    def after_training(self, model: Any) -> Any:
        """Return the model to hand to the caller."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: dict[str, dict[str, list[Any]]]) -> bool:
        """Return True to stop."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: dict[str, dict[str, list[Any]]]) -> bool:
        """Return True to stop."""
        return False


def count(name: str, value: Any, least: int) -> int:
    """A number of rounds or folds, checked."""
    if not isinstance(value, Integral) or int(value) < least:
        raise XGBoostError(f"`{name}` must be an integer of at least {least}, not {value!r}.")
    return int(value)
