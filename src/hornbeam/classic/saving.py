"""Saving and loading the classic ensembles, without pickle.

The trees and the schema go through `formats`, and all else goes in the model's extras. Gradient boosting's file is
then an XGBoost model file. AdaBoost's goes in Hornbeam's envelope, which XGBoost refuses.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hornbeam import formats
from hornbeam.classic.base import PredictorCache
from hornbeam.classic.cart import VALUE, WEIGHT, file_tree, model_of_trees
from hornbeam.classic.gradient_boosting import HISTORIES
from hornbeam.classic.losses import ExponentialLoss
from hornbeam.classic.trees import TreeRegressor, limits_of
from hornbeam.errors import XGBoostError
from hornbeam.estimators.labels import ClassLabels
from hornbeam.formats import Source, array_from_text, array_to_text
from hornbeam.formats.fields import field
from hornbeam.formats.xgboost.reading import read_model
from hornbeam.formats.xgboost.writing import write_model
from hornbeam.jit.arrays import Array
from hornbeam.model.model import Forest, Model
from hornbeam.model.tree import LEAF, Tree
from hornbeam.numerics.exp_log import exp_of, log_of
from hornbeam.objectives.links import LOGIT

VERSION = 2


def save_gradient_boosting(estimator: Any, path: str | os.PathLike[str]) -> None:
    members, loss = estimator._members(), estimator._loss_type()
    if estimator._intercept is None:
        raise XGBoostError("A file cannot hold `init`, which is another estimator. Use pickle or joblib.")
    width, intercept = estimator.n_trees_per_iteration_, estimator._intercept
    record = _record(estimator, members) | {
        "arrays": {
            name: array_to_text(vars(estimator)[name]) for name in HISTORIES if name in vars(estimator)
        },
        "rates": array_to_text(estimator._rates),
        "intercept": array_to_text(intercept),
        "zero": isinstance(estimator.init_, str),
        "loss": estimator._loss_name,
        "seed": estimator._seed,
        "max_features": estimator.max_features_,
    }
    base_score, remainder = _stated_intercept(estimator)
    outputs = list(range(width)) * (len(members) // width)
    forest = Forest(_file_trees(estimator, remainder), outputs, [*range(0, len(members) + 1, width)])
    params = {"objective": loss.objective} | ({"num_class": width} if width > 1 else {})
    extras: dict[str, Any] = {"classic": record, "estimator_type": "regressor"}
    if is_classifier(estimator):  # so that `XGBClassifier` can open the file too
        extras |= {"estimator_type": "classifier", "classes": record["classes"]}
    formats.save(Model(estimator._schema, forest, base_score, params, extras=extras), path)


def load_gradient_boosting(estimator: Any, source: Source) -> None:
    model = model_in(formats.read(source))
    with _reading(estimator, model) as record:
        width = estimator.n_trees_per_iteration_ = getattr(estimator, "n_trees_per_iteration_", 1)
        members = [
            TreeRegressor(**limits_of(estimator), random_state=seed)._hold(tree, summary, model.schema)
            for tree, summary, seed in _members(model, record, 1)
        ]
        estimator.estimators_ = np.fromiter(members, object, len(members)).reshape(-1, width)
        n_stages = estimator.n_estimators_ = len(estimator.estimators_)
        # Every model has the first history. One that drew samples has the other two as well.
        for name in HISTORIES if record["arrays"].keys() & HISTORIES[1:] else HISTORIES[:1]:
            setattr(estimator, name, _array(record["arrays"][name], n_stages))
        if hasattr(estimator, "oob_scores_"):
            estimator.oob_score_ = estimator.oob_scores_[-1]
        estimator._rates = _array(record["rates"], n_stages)
        intercept = estimator._intercept = _array(record["intercept"], width)
        _require(np.isfinite([*intercept, *estimator._rates]).all(), "its intercept or a rate is not finite")
        _require(getattr(estimator, "n_classes_", 2) > 1, "it has only one class")
        estimator._loss_name, estimator._seed = record["loss"], int(record["seed"]) % 2**32
        estimator.max_features_ = int(record["max_features"])
        if record["zero"]:
            estimator.init_ = "zero"
        elif is_classifier(estimator):
            priors = estimator._loss_type().proba(intercept[:, None])[0]
            estimator._fit_constant(np.arange(len(priors), dtype=np.float64), priors)
        else:
            estimator._fit_constant(intercept)
        remainder = _stated_intercept(estimator)[1] if record["version"] > 1 else 0.0
        for member, plain in zip(members, _file_trees(estimator, remainder), strict=True):
            unchanged = np.array_equal(member._tree.values, plain.values)
            _require(unchanged, "its leaves were changed after it was saved")


def save_adaboost(estimator: Any, path: str | os.PathLike[str]) -> None:
    estimator._require_fit()
    if not estimator._has_own_trees():
        raise XGBoostError(
            f"A file cannot hold {type(estimator.estimator_).__name__} learners. Use pickle or joblib, or boost "
            f"`hornbeam.classic.{estimator._tree_type.__name__}`."
        )
    members = estimator.estimators_
    record = _record(estimator, members) | {
        "limits": _plain(limits_of(estimator.estimator_)),
        "default": estimator.estimator is None,
        "real": getattr(estimator, "_real", False),
        "says": array_to_text(estimator.estimator_weights_),
        "errors": array_to_text(estimator.estimator_errors_),
    }
    model = model_of_trees([file_tree(each._tree, each._summary) for each in members], estimator._schema)
    model.extras = {"classic": record}
    formats.write(formats.envelope(formats.ADABOOST, {"model": write_model(model)}), path)


def load_adaboost(estimator: Any, source: Source) -> None:
    model = model_in(formats.read(source))
    with _reading(estimator, model) as record:
        estimator.estimator_ = estimator._tree_type(**record["limits"])
        estimator.estimator_._check_parameters()
        if estimator.estimator is None and not record["default"]:
            estimator.estimator = estimator.estimator_
        estimator._real = bool(record["real"])
        members = _members(model, record, getattr(estimator, "n_classes_", 1))
        estimator.estimators_ = [estimator._member(*member) for member in members]
        estimator.estimator_weights_ = _array(record["says"], -1)
        estimator.estimator_errors_ = _array(record["errors"], len(estimator.estimator_weights_))
        weights = estimator._estimator_weights()
        are_sound = np.isfinite(weights.sum()) and (weights >= 0).all()
        _require(are_sound, "a learner's weight is negative or not finite")
        _require(weights[0] > 0 or not is_classifier(estimator), "its first learner has no weight")


def model_in(document: formats.Document) -> Model:
    """The trees and extras of either kind of classic file."""
    if document.kind != formats.ADABOOST:
        return formats.load(document)
    with document.reading(formats.ADABOOST) as content:
        return read_model(field(content, "model", dict))


def _kind(estimator: Any) -> str:
    """The name of our class, of which the user's may be a subclass."""
    return next(cls.__name__ for cls in type(estimator).__mro__ if cls.__module__.startswith(__package__))


def _record(estimator: Any, members: list[Any]) -> dict[str, Any]:
    given, plain = estimator.get_params(deep=False), str | int | float | np.generic | None
    params = {name: value for name, value in given.items() if name != "n_jobs" and isinstance(value, plain)}
    record = {
        "version": VERSION,
        "kind": _kind(estimator),
        "params": _plain(params),
        "named": hasattr(estimator, "feature_names_in_"),
        "seeds": [member.random_state for member in members],
        "summaries": array_to_text(np.concatenate([member._summary for member in members])),
    }
    return record | (ClassLabels(estimator.classes_).to_json() if is_classifier(estimator) else {})


@contextmanager
def _reading(estimator: Any, model: Model) -> Iterator[dict[str, Any]]:
    """Restores the state that all the ensembles share, and turns whatever a damaged record raises into one error."""
    record, kind = model.extras.get("classic"), _kind(estimator)
    found = record.get("kind") if isinstance(record, dict) else "another kind of estimator or a Booster"
    if found != kind or not isinstance(record, dict):
        raise XGBoostError(f"Cannot load this model into {kind}: it was saved by {found}.")
    try:
        _require(record["version"] <= VERSION, "a newer release of Hornbeam wrote it; upgrade to read it")
        given = estimator.get_params(deep=False)
        signature = type(estimator)().get_params(deep=False)
        unset = {name for name, value in given.items() if repr(value) == repr(signature[name])}
        vars(estimator).update({name: value for name, value in record["params"].items() if name in unset})
        estimator._check_parameters()
        estimator._schema, estimator._packed = model.schema, PredictorCache()
        estimator.n_features_in_ = model.schema.n_features
        if record["named"]:
            _require(model.schema.names, "its feature names are lost")
            estimator.feature_names_in_ = np.array(model.schema.names, object)
        if is_classifier(estimator):
            estimator._hold_classes(ClassLabels.from_json(record).by_code)
        yield record
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise XGBoostError(f"Cannot load this {kind}, whose file is damaged or altered: {error}.") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _members(model: Model, record: dict[str, Any], n_values: int) -> list[tuple[Tree, Array, int]]:
    if not isinstance(model.learner, Forest) or len(model.learner.trees) != len(record["seeds"]):
        raise ValueError("its number of trees has changed")
    ends = np.cumsum([len(tree.nodes) for tree in model.learner.trees])
    summaries = _array(record["summaries"], ends[-1], VALUE + n_values)
    _require(np.isfinite(summaries[:, VALUE:]).all(), "a leaf's value is not finite")
    _require((summaries[[0, *ends[:-1]], WEIGHT] > 0).all(), "a tree has no weight")
    return list(zip(model.learner.trees, np.split(summaries, ends[:-1]), record["seeds"], strict=True))


def _margin_factor(estimator: Any) -> float:
    return 2.0 if estimator._loss_type() is ExponentialLoss else 1.0


def _stated_intercept(estimator: Any) -> tuple[Array, float]:
    """The file's `base_score`, and the part of the starting margin that a probability near 0 or 1 cannot hold."""
    objective = estimator._loss_type().objective
    if objective != "binary:logistic":
        return estimator._intercept, 0.0
    margin = estimator._intercept * _margin_factor(estimator)
    exact = 1 / (1 + exp_of(-margin))
    stated = LOGIT.storable(exact)
    return stated, 0.0 if stated[0] == exact[0] else float((margin - log_of(stated / (1 - stated)))[0])


def _file_trees(estimator: Any, remainder: float) -> list[Tree]:
    """The trees for a file, scaled by their learning rates. The first also carries the intercept's `remainder`."""
    scales = estimator._scales() * _margin_factor(estimator)
    scaled = zip(estimator._members(), scales, strict=False)
    trees = [file_tree(each._tree, each._summary, scale) for each, scale in scaled]
    if remainder:
        trees[0].values[trees[0].nodes["left"] == LEAF] += remainder
    return trees


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values, default=lambda number: number.item()))


def _array(text: str, *shape: int) -> Array:
    return array_from_text(text).reshape(shape)
