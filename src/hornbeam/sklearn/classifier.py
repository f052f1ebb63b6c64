"""`XGBClassifier`: classification with labels of any type."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from hornbeam.callback import EvalsLog
from hornbeam.core import Booster, DMatrix
from hornbeam.core.snapshot import Snapshot
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import pinned
from hornbeam.estimators.labels import POSITIVE_FIRST, ClassLabels
from hornbeam.model.model import Model
from hornbeam.objectives import OBJECTIVES
from hornbeam.predict.scoring import Rounds
from hornbeam.sklearn.functions import Function, judges_classes, on_probabilities, on_rows, with_positive_code
from hornbeam.sklearn.model import FitPlan, XGBModel
from hornbeam.sklearn.samples import Sample

_MULTICLASS = tuple(name for name, kind in OBJECTIVES.items() if kind.is_multiclass)


class XGBClassifier(ClassifierMixin, XGBModel):
    """Boosted classification with labels of any type. `XGBModel` describes the other parameters.

    Parameters
    ----------
    objective
        With more than two classes it is `multi:softprob`, unless `multi:softmax` is named.
    class_weight
        "balanced", or a weight by label. It multiplies `sample_weight`.
    pos_label
        Which of two classes is positive; by default the later in `classes_`. Margins, metrics,
        `scale_pos_weight`, monotone constraints and SHAP values all speak of that class.

    Examples
    --------
    >>> import hornbeam as hb
    >>> model = hb.XGBClassifier(n_estimators=5).fit([[0], [1]] * 10, ["cat", "dog"] * 10)
    >>> model.predict([[1], [0]]).tolist()
    ['dog', 'cat']
    """

    _estimator_type = "classifier"
    _inferred_objective: str | None = None

    def __init__(
        self,
        objective: str | Function | None = "binary:logistic",
        *,
        class_weight: Any = None,
        pos_label: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(objective=objective, **kwargs)
        self.class_weight = class_weight
        self.pos_label = pos_label

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def objective(self) -> Any:
        """The given objective or, after a multi-class fit, the inferred one, which tools expect to find here."""
        return self._inferred_objective or self._given_objective

    @objective.setter
    def objective(self, objective: Any) -> None:
        self.__dict__["objective"] = objective
        self.__dict__.pop("_inferred_objective", None)

    @property
    def _given_objective(self) -> Any:
        """The objective that the caller set. Clones and the next fit use it, so they do not depend on this fit."""
        return vars(self)["objective"]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        return params | {"objective": self._given_objective} if "objective" in params else params

    @cached_property
    def classes_(self) -> NDArray[Any]:
        """The sorted labels. For multi-label data, a row of them for each column, as scikit-learn has it."""
        model = self.get_booster().model
        return _as_listed(_classes_of(model), model)

    @cached_property
    def n_classes_(self) -> int:
        """The number of classes."""
        return self.classes_.shape[-1]

    @property
    def pos_label_(self) -> Any:
        """The positive one of two classes, whether or not `pos_label` named it."""
        fitted: Self = pinned(self)
        if fitted.n_classes_ != 2:
            raise AttributeError("`pos_label_` is defined only for two classes.")
        return fitted._by_code(fitted.get_booster().model)[1]

    def _by_code(self, model: Model) -> NDArray[Any]:
        """The classes in the order of the codes that the model was trained on."""
        classes = self.classes_[0] if self.classes_.ndim == 2 else self.classes_
        return classes[::-1] if model.extras.get(POSITIVE_FIRST) else classes

    def _classes_by_code(self, snapshot: Snapshot) -> NDArray[Any]:
        return self._by_code(snapshot.model)

    def _prepare(self, plan: FitPlan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
        read = training.with_labels_read("y")
        classes = self._plan_classes(plan, read.some_labels())
        coded, n_classes = read.encoded(classes, "y"), len(classes.by_code)
        if self.pos_label is None and plan.previous is None:
            weight, metrics = plan.params.get("scale_pos_weight", 1), plan.params.get("eval_metric", [])
            classes.refuse_commoner_positive(partial(coded.class_counts, n_classes), weight, metrics)
        watched = [
            coded if each.is_same(training) else _encoded(each, classes, f"eval_set[{i}]")
            for i, each in enumerate(watched)
        ]
        if self.class_weight is None:
            return coded, watched
        factors = classes.weights(self.class_weight, partial(coded.class_totals, n_classes))
        return coded.weighted(factors), watched

    def _plan_classes(self, plan: FitPlan, given: NDArray[Any]) -> ClassLabels:
        """Finds the classes, and adds to the plan what they decide: the objective's kind and `num_class`."""
        if plan.previous is None:
            classes = ClassLabels.fit(given, self.pos_label)
        elif (classes := _classes_of(plan.previous.model)).has_code_zero(self.pos_label):
            raise XGBoostError(
                f"`pos_label` is {self.pos_label!r}, but the model to continue has the positive class "
                f"{classes.by_code.tolist()[1]!r}."
            )
        n_classes, multi_label = len(classes.by_code), given.ndim == 2
        if multi_label and classes.positive_first:
            raise XGBoostError(
                f"In multi-label data the later value marks a label, so `pos_label` cannot be {self.pos_label!r}. "
                "Invert `y` instead."
            )
        if multi_label and self.class_weight is not None:
            raise XGBoostError("`class_weight` does not apply to multi-label data. Use `scale_pos_weight`.")
        objective = plan.params.get("objective", "binary:logistic")
        if self._inferred_objective:
            objective = self._given_objective or "binary:logistic"
        continues_multiclass = plan.previous is not None and plan.previous.params.objective in _MULTICLASS
        if (n_classes > 2 or continues_multiclass) and objective not in _MULTICLASS:
            objective = "multi:softprob"
        plan.params["objective"] = objective
        plan.params.pop("num_class", None)
        if objective in _MULTICLASS:
            if multi_label:
                raise XGBoostError(f"The objective {objective} needs one column of labels, but `y` is 2-D.")
            plan.params["num_class"] = max(n_classes, 2)
        plan.extras |= classes.to_json()
        plan.classes = classes
        plan.stratified = not multi_label
        return classes

    def _adapt_metric(self, function: Function) -> Function:
        if self.pos_label is not None:
            function = with_positive_code(function, self.pos_label)
        score = on_rows(function)
        objective = self._given_objective
        if objective == "multi:softmax":
            return score
        if not judges_classes(function):
            return on_probabilities(function)
        cut = 0 if callable(objective) or objective == "binary:logitraw" else 0.5

        def score_classes(scores: NDArray[Any], matrix: DMatrix) -> Any:
            one_of_many = scores.size > matrix.get_label().size
            return score(scores.argmax(1) if one_of_many else (scores > cut).astype(np.intp), matrix)

        return score_classes

    def _adopt(self, booster: Booster, history: EvalsLog, classes: ClassLabels | None = None) -> None:
        classes = _classes_of(booster.model) if classes is None else classes
        super()._adopt(booster, history)
        self.classes_, self.n_classes_ = _as_listed(classes, booster.model), len(classes.by_code)
        given, used = self._given_objective, booster.params.objective
        inferred = used in _MULTICLASS and given not in _MULTICLASS and not callable(given)
        self._inferred_objective = used if inferred else None

    def _settings_of(self, booster: Booster) -> dict[str, Any]:
        settings = super()._settings_of(booster)
        if "pos_label" in settings and (classes := _classes_of(booster.model).by_code).dtype.kind in "SMm":
            settings["pos_label"] = classes[-1]  # JSON cannot hold such a label as it is
        return settings

    def to_xgboost(self) -> Any:
        """A fitted copy as XGBoost's classifier, which predicts the labels' positions in `classes_`."""
        fitted: Self = pinned(self)
        if fitted.get_booster().model.extras.get(POSITIVE_FIRST):
            raise XGBoostError(
                f"The positive class {fitted.pos_label_!r} is the first of `classes_`, and XGBoost's classifier "
                "would take it for the second. Use `get_booster().to_xgboost()`, which predicts its probability."
            )
        return XGBModel.to_xgboost(fitted)

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> NDArray[Any]:
        """The likeliest labels. The arguments are those of `XGBModel.predict`."""
        fitted: Self = pinned(self)
        snapshot = fitted.get_booster().snapshot
        scores = fitted._predict(snapshot, X, output_margin, validate_features, base_margin, iteration_range)
        if output_margin:
            return scores
        codes = snapshot.objective.to_classes(scores)
        return fitted._by_code(snapshot.model).take(codes, mode="clip")  # a lone class is always the answer

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> NDArray[Any]:
        """A column of probabilities for each of `classes_`, or for multi-label data one for each label.

        The arguments are those of `XGBModel.predict`.
        """
        fitted: Self = pinned(self)
        snapshot = fitted.get_booster().snapshot
        objective, to_chances = snapshot.objective, snapshot.objective.to_chances
        as_margins = to_chances is not None
        scores = fitted._predict(snapshot, X, as_margins, validate_features, base_margin, iteration_range)
        scores = to_chances(scores) if to_chances else scores
        if fitted.n_classes_ == 1:
            is_multi_label = scores.ndim == 2 and not objective.is_multiclass
            return np.ones(scores.shape if is_multi_label else (len(scores), 1), scores.dtype)
        positive = 0 if snapshot.model.extras.get(POSITIVE_FIRST) else 1
        if scores.ndim == 2:
            return scores[:, ::-1] if objective.is_multiclass and positive == 0 else scores
        both = np.empty((len(scores), 2), scores.dtype)
        np.subtract(1.0, scores, out=both[:, 1 - positive])
        both[:, positive] = scores
        return both


def _encoded(sample: Sample, classes: ClassLabels, name: str) -> Sample:
    return sample.with_labels_read(name).encoded(classes, name)


def _as_listed(classes: ClassLabels, model: Model) -> NDArray[Any]:
    """The value of `classes_`."""
    is_multi_label = model.n_outputs > 1 and model.params["objective"] not in _MULTICLASS
    return np.tile(classes.sorted, (model.n_outputs, 1)) if is_multi_label else classes.sorted


def _classes_of(model: Model) -> ClassLabels:
    """The saved classes. A model from `train` or from XGBoost has only the codes."""
    n_codes = model.n_outputs if model.params["objective"] in _MULTICLASS else 2
    if "classes" not in model.extras:
        return ClassLabels(np.arange(n_codes))
    classes = ClassLabels.from_json(model.extras)
    if max(len(classes.by_code), 2) != n_codes:
        raise XGBoostError(
            f"The model lists {len(classes.by_code)} class labels, but predicts {n_codes} classes."
        )
    return classes
