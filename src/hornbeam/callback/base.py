"""The hooks that a callback may implement."""

from typing import Any

from hornbeam.pickles import PickledByName

# Scores by data set, metric and round. Under `cv` each score is a (mean, standard deviation) pair.
EvalsLog = dict[str, dict[str, list[Any]]]


class TrainingCallback(PickledByName):
    """Subclass this and override any hook. `epoch` counts from 0 in each call, also when training continues.

    `model` is the `Booster`, or under `cv` a stand-in whose `cvfolds[i].bst` are the folds' boosters.
    """

    EvalsLog = EvalsLog

    def before_training(self, model: Any) -> Any:
        """Returns the `model` to train."""
        return model

    def after_training(self, model: Any) -> Any:
        """Returns the `model` to hand to the caller."""
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: dict[str, dict[str, list[Any]]]) -> bool:
        """Returns True to stop before round `epoch`. `evals_log[data][metric]` lists the scores of `model`."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: dict[str, dict[str, list[Any]]]) -> bool:
        """Returns True to stop after round `epoch`, whose scores are the last in `evals_log`."""
        return False
