"""The estimator's settings that travel in a model file."""

import json
from typing import Any

import numpy as np

from hornbeam.callback import TrainingCallback
from hornbeam.core import Booster

KIND_ATTRIBUTE = "scikit_learn"  # XGBoost's own record of the estimator's kind

# The estimator's own parameters. `early_stopping_rounds` is saved only beside `validation_fraction`,
# as it would otherwise make a loaded estimator's `fit` demand an `eval_set`.
_SAVED = tuple(
    """n_estimators missing importance_type enable_categorical feature_types feature_weights class_weight
    pos_label validation_fraction time_budget early_stopping_rounds""".split()
)
# These depend on the data or the machine, so loading does not restore them.
_NOT_RESTORED = ("num_class", "num_target", "nthread", "device", "boost_from_average")
_SPELLINGS = {"eta": "learning_rate", "seed": "random_state"}


def settings_to_json(params: dict[str, Any]) -> dict[str, Any]:
    settings = {name: params[name] for name in _SAVED if params.get(name) is not None}
    if settings.get("missing") != settings.get("missing"):  # NaN, the default
        del settings["missing"]
    if "validation_fraction" not in settings:
        settings.pop("early_stopping_rounds", None)
    if hasattr(settings.get("class_weight"), "items"):  # as pairs, since JSON's keys are all text
        settings["class_weight"] = list(settings["class_weight"].items())
    if not isinstance(settings.get("feature_types", []), list | tuple | np.ndarray):
        del settings["feature_types"]  # another model's categories, which the schema now holds
    return json.loads(json.dumps(settings, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def saved_settings(booster: Booster) -> dict[str, Any]:
    """The constructor arguments that would train `booster`'s model."""
    model = booster.model
    settings = {
        _SPELLINGS.get(name, name): value for name, value in model.params.items() if name not in _NOT_RESTORED
    }
    if len(settings.get("eval_metric", ())) == 1:
        settings["eval_metric"] = settings["eval_metric"][0]
    if not np.isnan(model.schema.missing):
        settings["missing"] = model.schema.missing
    own = model.extras.get("estimator", {})
    settings |= {name: own[name] for name in _SAVED if name in own}
    if isinstance(settings.get("class_weight"), list):
        settings["class_weight"] = dict(settings["class_weight"])
    return settings


def saved_kind(booster: Booster) -> str | None:
    """Whether a regressor, classifier or ranker made the model."""
    stated = booster.attr(KIND_ATTRIBUTE)
    return json.loads(stated).get("_estimator_type") if stated else booster.model.extras.get("estimator_type")


class Annotate(TrainingCallback):
    """Writes the estimator's extras on the model before training, so checkpoints and interrupted fits have them."""

    def __init__(self, extras: dict[str, Any]) -> None:
        self.extras = extras

    def before_training(self, model: Booster) -> Booster:
        model.model.extras.update(self.extras)
        return model
