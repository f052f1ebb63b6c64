"""XGBoost's `interpret` module: SHAP values for a booster or an estimator."""

from typing import Any

from numpy.typing import NDArray

from hornbeam.core import Booster, DMatrix
from hornbeam.data.records import by_name
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import pinned
from hornbeam.predict.scoring import ALL_ROUNDS, Rounds
from hornbeam.sklearn import XGBModel
from hornbeam.sklearn.model import up_to_best


def shap_values(
    model: Booster | XGBModel,
    X: Any,
    *,
    X_background: Any = None,
    output_margin: bool = False,
    iteration_range: Rounds | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each feature's part in each row's margin, (rows, [outputs,] features), and the bias, (rows, [outputs]).

    `model` is a Booster, or an estimator, which is explained with the trees that its `predict` uses. As in XGBoost,
    the values are on the margin's scale whatever `output_margin` is. `X_background` is as for `explain`. The other
    arguments are as for `Booster.inplace_predict`.
    """
    if isinstance(X, DMatrix) and missing is not None:
        raise XGBoostError("`missing` cannot be changed on a DMatrix. Give it when making the matrix.")
    if isinstance(model, XGBModel):
        model = pinned(model)
        snapshot = model.get_booster().snapshot
        rounds, own = up_to_best(snapshot, iteration_range), model._features  # noqa: SLF001 (see `subject_of`)
        reading = {"feature_types": model.feature_types, "enable_categorical": model.enable_categorical}
        missing = model.missing if missing is None else missing
    elif isinstance(model, Booster):
        snapshot, rounds, own, reading = model.snapshot, iteration_range or ALL_ROUNDS, lambda X: X, {}
    else:
        raise TypeError(f"`model` must be a Booster or one of Hornbeam's XGB estimators, not {type(model)}.")

    def matrix(data: Any) -> DMatrix:
        if isinstance(data, DMatrix):
            return data
        return DMatrix.borrowing(by_name(own(data), snapshot.model.schema.names), missing=missing, **reading)

    background = None if X_background is None else matrix(X_background)
    values = snapshot.contributions(matrix(X), rounds, validate_features, background=background)
    return values[..., :-1], values[..., -1]
