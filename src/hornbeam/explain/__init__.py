"""What a model makes of its features, in terms of the user's own columns and categories.

Each kind of model describes itself as a `Subject`, and all else here and in `plotting` works on that.
"""

from hornbeam.explain.dependence import PartialDependence
from hornbeam.explain.explanation import Explanation, Reason
from hornbeam.explain.methods import Explainable, subject_of

__all__ = ["Explainable", "Explanation", "PartialDependence", "Reason", "subject_of"]
