"""Keeps an intercept to a value that a model file can hold."""

import numpy as np
from numpy.typing import NDArray

LOGISTIC_OBJECTIVES = ("binary:logistic", "reg:logistic")
LEAST_CHANCE = np.float32(1e-6)  # XGBoost clips a probability to this distance from 0 and 1


def as_xgboost_reads(base_score: NDArray[np.float64], objective: str) -> NDArray[np.float64]:
    """The intercepts whose margins XGBoost finds for these.

    A logistic model's file holds a probability, whose inverse XGBoost takes in float32. Near 1 few digits of
    the odds survive that, and the margin can move by 0.07. Elsewhere the change is too small to matter.
    """
    if objective not in LOGISTIC_OBJECTIVES or not ((base_score >= 0) & (base_score <= 1)).all():
        return base_score
    clipped = base_score.astype(np.float32).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
    return np.where(
        clipped > 0.99, 1 / (1 / clipped).astype(np.float64), np.maximum(base_score, LEAST_CHANCE)
    )
