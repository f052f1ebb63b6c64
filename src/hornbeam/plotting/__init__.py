"""Pictures of models. They need the `plot` extra, which is imported only when one is drawn."""

from hornbeam.plotting.importance import plot_importance
from hornbeam.plotting.learning_curve import plot_learning_curve
from hornbeam.plotting.shap_summary import plot_shap_summary
from hornbeam.plotting.trees import plot_tree, to_graphviz

__all__ = ["plot_importance", "plot_learning_curve", "plot_shap_summary", "plot_tree", "to_graphviz"]
