"""Opening a model file without knowing what saved it."""

from typing import Any

from hornbeam import classic, formats
from hornbeam.auto import AutoModel
from hornbeam.core import Booster
from hornbeam.errors import XGBoostError
from hornbeam.sklearn import XGBClassifier, XGBRanker, XGBRegressor
from hornbeam.sklearn.saving import saved_kind

_XGB_ESTIMATORS = {"regressor": XGBRegressor, "classifier": XGBClassifier, "ranker": XGBRanker}
_CLASSIC_ESTIMATORS = [kind for name, kind in vars(classic).items() if name.startswith(("Ada", "Gradient"))]


def load(path: formats.Source) -> Any:
    """Opens any model that Hornbeam or XGBoost saved. It never runs code from the file.

    Parameters
    ----------
    path
        The file's path, or its bytes.

    Returns
    -------
    A fitted estimator of the kind that saved the file, or a `Booster` if no estimator did. A random forest, or
    a model from Dask, comes back as the plain XGB estimator that predicts the same.
    """
    from hornbeam.classic.saving import model_in

    document = formats.read(path)
    if document.kind == formats.AUTO:
        return AutoModel.from_file(document)
    model = model_in(document)
    if isinstance(record := model.extras.get("classic"), dict):
        for kind in _CLASSIC_ESTIMATORS:
            if kind.__name__ == record.get("kind"):
                return kind().load_model(document)
    if document.kind != formats.XGBOOST:
        raise XGBoostError(
            f"Cannot load a model from {document.name}: it does not say which AdaBoost saved it."
        )
    booster = Booster.from_model(model, model.params)
    if (estimator_type := _XGB_ESTIMATORS.get(str(saved_kind(booster)))) is None:
        return booster
    estimator = estimator_type()
    estimator.load_model(booster)
    return estimator
