"""Code that runs between boosting rounds."""

from hornbeam.callback.base import EvalsLog, TrainingCallback
from hornbeam.callback.checkpoint import TrainingCheckPoint
from hornbeam.callback.container import CallbackContainer
from hornbeam.callback.progress import EvaluationMonitor
from hornbeam.callback.schedule import LearningRateScheduler
from hornbeam.callback.stopping import EarlyStopping, LossThreshold, TimeBudget

__all__ = [
    "CallbackContainer",
    "EarlyStopping",
    "EvalsLog",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "LossThreshold",
    "TimeBudget",
    "TrainingCallback",
    "TrainingCheckPoint",
]
