"""XGBoost's `interpret` module: SHAP values for a booster or an estimator."""

from typing import Any

from numpy.typing import NDArray

from hornbeam.core import Booster, DMatrix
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
    the values are on the margin's scale whatever `output_margin` is, and `X_background` is refused. The other
    arguments are as for `Booster.inplace_predict`.
    """
    if X_background is not None:
        raise NotImplementedError(
            "`X_background` is not supported: the trees' covers stand for the background."
        )
    if isinstance(X, DMatrix) and missing is not None:
        raise XGBoostError("`missing` cannot be changed on a DMatrix. Give it when making the matrix.")
    if isinstance(model, XGBModel):
        model = pinned(model)
        snapshot = model.get_booster().snapshot
        rounds = up_to_best(snapshot, iteration_range)
        if not isinstance(X, DMatrix):
            X = DMatrix.borrowing(
                model._features(X),  # noqa: SLF001 (a public name could clash with a user's attribute)
                missing=model.missing if missing is None else missing,
                feature_types=model.feature_types,
                enable_categorical=model.enable_categorical,
            )
    elif isinstance(model, Booster):
        snapshot, rounds = model.snapshot, iteration_range or ALL_ROUNDS
        X = X if isinstance(X, DMatrix) else DMatrix.borrowing(X, missing=missing)
    else:
        raise TypeError(f"`model` must be a Booster or one of Hornbeam's XGB estimators, not {type(model)}.")
    values = snapshot.contributions(X, rounds, validate_features)
    return values[..., :-1], values[..., -1]
