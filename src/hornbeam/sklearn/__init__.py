"""Estimators with scikit-learn's interface."""

from hornbeam.sklearn.classifier import XGBClassifier
from hornbeam.sklearn.model import DEFAULT_N_ESTIMATORS, XGBModel
from hornbeam.sklearn.random_forest import XGBRFClassifier, XGBRFRegressor
from hornbeam.sklearn.ranker import XGBRanker
from hornbeam.sklearn.regressor import XGBRegressor
from hornbeam.training import train  # `fit` looks it up here, where MLflow's autolog replaces it

__all__ = [
    "DEFAULT_N_ESTIMATORS",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "train",
]
