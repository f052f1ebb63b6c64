"""Pictures of models. They need the `plot` extra, which is imported only when one is drawn."""

from hornbeam.plotting.effects import plot_dependence, plot_partial_dependence
from hornbeam.plotting.fit import plot_calibration, plot_predicted_actual
from hornbeam.plotting.importance import plot_importance
from hornbeam.plotting.learning_curve import plot_learning_curve
from hornbeam.plotting.shap_summary import plot_shap_summary
from hornbeam.plotting.trees import plot_tree, to_graphviz
from hornbeam.plotting.waterfall import plot_waterfall

__all__ = [
    "plot_calibration",
    "plot_dependence",
    "plot_importance",
    "plot_learning_curve",
    "plot_partial_dependence",
    "plot_predicted_actual",
    "plot_shap_summary",
    "plot_tree",
    "plot_waterfall",
    "to_graphviz",
]
