"""Regression."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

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
