"""Classification."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from hornbeam.callback import EvalsLog
from hornbeam.core import Booster, DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.sklearn import labels
from hornbeam.sklearn.fitted import Fitted, Rounds
from hornbeam.sklearn.functions import Function, judges_classes, on_rows
from hornbeam.sklearn.model import Plan, XGBModel
from hornbeam.sklearn.samples import Sample

_MULTICLASS = ("multi:softprob", "multi:softmax")


class XGBClassifier(ClassifierMixin, XGBModel):
    """Boosted classification with labels of any type. `XGBModel` describes the other parameters.

    Parameters
    ----------
    objective
        With more than two classes it is `multi:softprob`, unless `multi:softmax` is named.
    class_weight
        "balanced", or a weight by label. It multiplies `sample_weight`.
    """

    _estimator_type = "classifier"
    _inferred_objective: str | None = None

    def __init__(
        self, objective: str | Function | None = "binary:logistic", *, class_weight: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def objective(self) -> Any:
        """After a multi-class fit, the one that the labels led to, which tools expect to find here."""
        return self._inferred_objective or self._given_objective

    @objective.setter
    def objective(self, objective: Any) -> None:
        self.__dict__["objective"] = objective
        self.__dict__.pop("_inferred_objective", None)

    @property
    def _given_objective(self) -> Any:
        """The caller's choice. Clones and the next fit follow it, so they do not depend on this fit."""
        return vars(self)["objective"]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        return params | {"objective": self._given_objective} if "objective" in params else params

    @cached_property
    def classes_(self) -> NDArray[Any]:
        """The sorted labels. For multi-label data, a row of them for each column, as scikit-learn has it."""
        return _by_column(_classes_of(self.get_booster()), self.get_booster())

    @cached_property
    def n_classes_(self) -> int:
        return self.classes_.shape[-1]

    def _prepare(self, plan: Plan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
        given = labels.read_labels(training.label)
        classes = labels.find_classes(given) if plan.previous is None else _classes_of(plan.previous)
        self._plan_classes(plan, classes, multi_label=given.ndim == 2)
        encoded = training._replace(label=labels.encode(given, classes))
        watched = [
            encoded if each.is_same(training) else _encoded(each, classes, f"eval_set[{i}]")
            for i, each in enumerate(watched)
        ]
        if self.class_weight is None:
            return encoded, watched
        weights = labels.weigh_classes(self.class_weight, classes, encoded.label, training.weight)
        return encoded._replace(weight=weights), watched

    def _plan_classes(self, plan: Plan, classes: NDArray[Any], multi_label: bool) -> None:
        """The classes decide the objective's kind and `num_class`."""
        objective = plan.params.get("objective", "binary:logistic")
        if self._inferred_objective:
            objective = self._given_objective or "binary:logistic"
        continues_multiclass = plan.previous is not None and plan.previous.params.objective in _MULTICLASS
        if (len(classes) > 2 or continues_multiclass) and objective not in _MULTICLASS:
            objective = "multi:softprob"
        plan.params["objective"] = objective
        plan.params.pop("num_class", None)
        if objective in _MULTICLASS:
            if multi_label:
                raise XGBoostError(f"The objective {objective} needs one column of labels, but `y` is 2-D.")
            plan.params["num_class"] = max(len(classes), 2)
        plan.extras["classes"] = labels.classes_to_json(classes)
        plan.classes = classes
        plan.stratified = not multi_label

    def _adapt_metric(self, function: Function) -> Function:
        score = on_rows(function)
        objective = self._given_objective
        if not judges_classes(function) or objective == "multi:softmax":
            return score
        cut = 0 if callable(objective) or objective == "binary:logitraw" else 0.5

        def score_classes(scores: NDArray[Any], matrix: DMatrix) -> Any:
            one_of_many = scores.size > matrix.get_label().size
            return score(scores.argmax(1) if one_of_many else (scores > cut).astype(np.intp), matrix)

        return score_classes

    def _adopt(self, booster: Booster, history: EvalsLog, classes: NDArray[Any] | None = None) -> None:
        classes = _classes_of(booster) if classes is None else classes
        super()._adopt(booster, history)
        self.classes_, self.n_classes_ = _by_column(classes, booster), len(classes)
        given, used = self._given_objective, booster.params.objective
        inferred = used in _MULTICLASS and given not in _MULTICLASS and not callable(given)
        self._inferred_objective = used if inferred else None

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> NDArray[Any]:
        """The likeliest labels, by the rounds in `iteration_range`: by default up to `best_iteration`."""
        scores = Fitted.predict(self, X, output_margin, validate_features, base_margin, iteration_range)
        if output_margin:
            return scores
        objective = self._Booster.model.params["objective"]
        codes: NDArray[Any]
        if objective == "multi:softprob":
            codes = scores.argmax(1)
        elif objective == "multi:softmax":
            codes = scores.astype(np.intp)
        else:
            codes = scores > (0 if objective == "binary:logitraw" else 0.5)
        classes = self.classes_[0] if self.classes_.ndim == 2 else self.classes_
        return classes.take(codes, mode="clip")  # a lone class is always the answer

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> NDArray[Any]:
        """A column for each of `classes_`. For multi-label data, each label's probability."""
        objective = self.get_booster().model.params["objective"]
        is_softmax = objective == "multi:softmax"
        scores = Fitted.predict(self, X, is_softmax, validate_features, base_margin, iteration_range)
        if is_softmax:
            scores = softmax(scores, axis=1)
        elif objective == "binary:logitraw":
            scores = expit(scores)
        if self.n_classes_ == 1:
            is_multi_label = scores.ndim == 2 and objective not in _MULTICLASS
            return np.ones(scores.shape if is_multi_label else (len(scores), 1), scores.dtype)
        if scores.ndim == 2:
            return scores
        both = np.empty((len(scores), 2), scores.dtype)
        np.subtract(1.0, scores, out=both[:, 0])
        both[:, 1] = scores
        return both


def _encoded(sample: Sample, classes: NDArray[Any], name: str) -> Sample:
    return sample._replace(label=labels.encode(labels.read_labels(sample.label, name), classes, name))


def _by_column(classes: NDArray[Any], booster: Booster) -> NDArray[Any]:
    model = booster.model
    is_multi_label = model.n_outputs > 1 and model.params["objective"] not in _MULTICLASS
    return np.tile(classes, (model.n_outputs, 1)) if is_multi_label else classes


def _classes_of(booster: Booster) -> NDArray[Any]:
    """The saved labels; a model from `train` or from XGBoost has only their codes."""
    model = booster.model
    n_codes = model.n_outputs if model.params["objective"] in _MULTICLASS else 2
    if "classes" not in model.extras:
        return np.arange(n_codes)
    classes = labels.classes_from_json(model.extras["classes"])
    if max(len(classes), 2) != n_codes:
        raise XGBoostError(f"The model lists {len(classes)} class labels, but predicts {n_codes} classes.")
    return classes
