"""Random forests: one round of many parallel trees."""

from typing import Any

from hornbeam.core import Booster
from hornbeam.errors import XGBoostError
from hornbeam.params.kinds import checked_count
from hornbeam.sklearn.classifier import XGBClassifier
from hornbeam.sklearn.model import FitPlan, XGBModel
from hornbeam.sklearn.regressor import XGBRegressor


class RandomForest(XGBModel):
    """Makes `n_estimators` the number of trees in a single round."""

    def get_xgb_params(self) -> dict[str, Any]:
        n_trees = super().get_num_boosting_rounds()
        if self.num_parallel_tree is not None:
            if self.n_estimators not in (None, self.num_parallel_tree):
                raise XGBoostError(
                    f"`n_estimators`={self.n_estimators} and `num_parallel_tree`={self.num_parallel_tree} "
                    "both give the forest's size, and disagree. Give only one of them."
                )
            n_trees = self.num_parallel_tree
        return super().get_xgb_params() | {"num_parallel_tree": checked_count("n_estimators", n_trees, 1)}

    def get_num_boosting_rounds(self) -> int:
        return 1

    def _plan(self, xgb_model: Any) -> FitPlan:
        for name in ("early_stopping_rounds", "callbacks", "time_budget"):
            if getattr(self, name):
                raise NotImplementedError(f"`{name}` acts between rounds, and a random forest has only one.")
        return super()._plan(xgb_model)

    def _settings_of(self, booster: Booster) -> dict[str, Any]:
        settings = super()._settings_of(booster)
        n_trees = settings.pop("num_parallel_tree", None)
        return settings | {"n_estimators": n_trees if "num_parallel_tree" not in self._chosen() else None}


class XGBRFRegressor(RandomForest, XGBRegressor):
    """A random forest of `n_estimators` trees, for regression. `XGBModel` describes the parameters."""

    def __init__(
        self,
        learning_rate: float | None = 1.0,
        subsample: float | None = 0.8,
        colsample_bynode: float | None = 0.8,
        reg_lambda: float | None = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, subsample=subsample, reg_lambda=reg_lambda, **kwargs)
        self.colsample_bynode = colsample_bynode


class XGBRFClassifier(RandomForest, XGBClassifier):
    """A random forest of `n_estimators` trees, for classification. `XGBModel` describes the parameters."""

    def __init__(
        self,
        learning_rate: float | None = 1.0,
        subsample: float | None = 0.8,
        colsample_bynode: float | None = 0.8,
        reg_lambda: float | None = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, subsample=subsample, reg_lambda=reg_lambda, **kwargs)
        self.colsample_bynode = colsample_bynode
