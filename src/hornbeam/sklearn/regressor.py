"""`XGBRegressor`: regression on one target or several."""

from typing import Any

from sklearn.base import RegressorMixin

from hornbeam.sklearn.functions import Function
from hornbeam.sklearn.model import XGBModel


class XGBRegressor(RegressorMixin, XGBModel):
    """Boosted regression on one target or several. `XGBModel` describes the parameters.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.XGBRegressor(n_estimators=50).fit([[0], [1], [2], [3]], [0, 0, 8, 8])
    >>> model.predict([[0.5], [2.5]]).round(1).tolist()
    [0.0, 8.0]
    """

    # scikit-learn's `multi_output` tag stays off. Only its checks read it, as a promise of float64
    # predictions, and ours are float32 like XGBoost's.
    _estimator_type = "regressor"

    def __init__(self, objective: str | Function | None = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)
