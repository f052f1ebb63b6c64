"""Friedman's gradient boosting and AdaBoost, with scikit-learn's interface. docs/classic.md describes them."""

from hornbeam.classic.adaboost_estimators import AdaBoostClassifier, AdaBoostRegressor
from hornbeam.classic.gradient_estimators import GradientBoostingClassifier, GradientBoostingRegressor
from hornbeam.classic.trees import TreeClassifier, TreeRegressor

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "TreeClassifier",
    "TreeRegressor",
]
