"""Training and prediction on a Dask cluster. The model is the one that a single process would give."""

from hornbeam.dask.estimators import (
    DaskXGBClassifier,
    DaskXGBRanker,
    DaskXGBRegressor,
    DaskXGBRFClassifier,
    DaskXGBRFRegressor,
)
from hornbeam.dask.matrix import DaskDMatrix, DaskQuantileDMatrix
from hornbeam.dask.prediction import inplace_predict, predict
from hornbeam.dask.training import train

__all__ = [
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "inplace_predict",
    "predict",
    "train",
]
