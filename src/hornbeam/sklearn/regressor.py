"""Regression."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from hornbeam.sklearn.fitted import Fitted, Rounds
from hornbeam.sklearn.functions import Function
from hornbeam.sklearn.model import XGBModel


class XGBRegressor(RegressorMixin, XGBModel):
    """Boosted regression on one target or several. `XGBModel` describes the parameters."""

    _kind = "regressor"

    def __init__(self, objective: str | Function | None = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> NDArray[Any]:
        """Predict with the rounds in `iteration_range`: by default all, or up to `best_iteration`.

        Several outputs come as float64, which scikit-learn requires of a regressor.
        """
        values = Fitted.predict(self, X, output_margin, validate_features, base_margin, iteration_range)
        return values if values.ndim == 1 else values.astype(np.float64, copy=False)
