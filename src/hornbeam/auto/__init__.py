"""Estimators that need nothing set. docs/auto.md describes the method."""

from hornbeam.auto.estimators import AutoClassifier, AutoModel, AutoRegressor

__all__ = ["AutoClassifier", "AutoModel", "AutoRegressor"]
