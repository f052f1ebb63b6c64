"""Gradient boosting in Python, with XGBoost's interface and model files."""

from hornbeam import callback, core, interop, interpret, objective, pickles, plotting, sklearn, training
from hornbeam.auto import AutoClassifier, AutoRegressor
from hornbeam.classic import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from hornbeam.config import config_context, get_config, set_config
from hornbeam.core import Booster, DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
from hornbeam.explain import Explanation
from hornbeam.interop import alias_as_xgboost, build_info
from hornbeam.loading import load
from hornbeam.matrix.recent_pages import forget_pages
from hornbeam.plotting import (
    plot_calibration,
    plot_dependence,
    plot_importance,
    plot_learning_curve,
    plot_partial_dependence,
    plot_predicted_actual,
    plot_shap_summary,
    plot_tree,
    plot_waterfall,
    to_graphviz,
)
from hornbeam.precompile import warmup
from hornbeam.reporting import report
from hornbeam.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor
from hornbeam.training import cv, train

__version__ = "0.2.0.dev0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoClassifier",
    "AutoRegressor",
    "Booster",
    "DMatrix",
    "DataIter",
    "Explanation",
    "ExtMemQuantileDMatrix",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "alias_as_xgboost",
    "build_info",
    "callback",
    "config_context",
    "core",
    "cv",
    "forget_pages",
    "get_config",
    "interpret",
    "load",
    "objective",
    "plot_calibration",
    "plot_dependence",
    "plot_importance",
    "plot_learning_curve",
    "plot_partial_dependence",
    "plot_predicted_actual",
    "plot_shap_summary",
    "plot_tree",
    "plot_waterfall",
    "plotting",
    "report",
    "set_config",
    "sklearn",
    "to_graphviz",
    "train",
    "training",
    "warmup",
]

pickles.alias_moved_modules()


def __getattr__(name: str) -> object:
    raise AttributeError(interop.why_absent(__name__, name))
