"""Fitting, saving and loading, for every estimator."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from numpy.typing import NDArray
from sklearn.utils import Tags

import hornbeam.sklearn
from hornbeam.callback import EvalsLog
from hornbeam.callback.stopping import KeepBestWeights
from hornbeam.core import Booster, DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.interop import convert_estimator
from hornbeam.model.importance import IMPORTANCE_TYPES
from hornbeam.params import ALIASES, PARAMETERS, Params, explicit
from hornbeam.sklearn import saving
from hornbeam.sklearn.fitted import Fitted, name_by_position
from hornbeam.sklearn.functions import Function, as_custom_metric, as_custom_objective, on_rows, split_metrics
from hornbeam.sklearn.parameters import OWN_NAMES, Parameters, as_seed
from hornbeam.sklearn.pickling import stamped, unstamped
from hornbeam.sklearn.samples import Sample, evaluation_samples
from hornbeam.sklearn.whole import drafting, pinned
from hornbeam.training.folds import hold_out, take

# These give a trained model its meaning, so a new value waits for the next fit.
_FIXED_ONCE_TRAINED = frozenset(
    {
        "objective",
        "booster",
        "base_score",
        "num_class",
        "num_target",
        "num_parallel_tree",
        "multi_strategy",
        "quantile_alpha",
        "expectile_alpha",
        "updater",
        "feature_selector",
        "process_type",
    }
)


@dataclass
class Plan:
    """What a fit asks of `train`, apart from the data. Making one changes nothing in the estimator."""

    params: dict[str, Any]  # checked, under canonical names
    n_rounds: int
    obj: Function | None
    custom_metric: Function | None
    previous: Booster | None  # the model to continue
    extras: dict[str, Any] = field(default_factory=dict)  # for the model file
    classes: NDArray[Any] | None = None
    stratified: bool = False  # how `validation_fraction` draws its rows


class XGBModel(Fitted):
    """The base of the estimators. It takes the booster's parameters and those below.

    Parameters
    ----------
    n_estimators
        Boosting rounds; 100 if None.
    objective
        A name, or `f(y_true, margins[, sample_weight]) -> (gradient, hessian)`, or an `Objective`.
    eval_metric
        A name, `f(y_true, y_pred[, sample_weight]) -> score`, or a list of them.
    early_stopping_rounds
        Stop after this many rounds in which the last metric on the last evaluation set did not improve.
    validation_fraction
        Hold this share of the training data out, as the last evaluation set.
    time_budget
        Seconds after which no further round starts.
    callbacks
        A list of `TrainingCallback` objects.
    missing
        A value that stands for "missing", besides NaN.
    importance_type
        What `feature_importances_` measures: gain, weight, cover, total_gain or total_cover.
    feature_types, feature_weights, enable_categorical
        As for `DMatrix`.
    """

    _estimator_type: ClassVar[str | None] = None
    _loaded: frozenset[str] = frozenset()  # parameters whose values came from a file

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = True  # the input checks are Hornbeam's own, with their own messages
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted booster takes them too, except those that define its model."""
        with drafting(self) as draft:
            draft._assign(params)
            if draft._loaded:
                draft._loaded -= params.keys()
            if draft.__sklearn_is_fitted__():
                _adjust(draft._Booster, params)
        return self

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        feature_weights: Any = None,
    ) -> Self:
        """Train a new model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X, y, sample_weight, base_margin
            Features, labels, weights and starting margins, matched by position.
        eval_set
            `(X, y)` pairs to score after each round, as `validation_0`, `validation_1`, ...
        verbose
            Print `eval_set`'s scores every round, or every so many. False also hides the progress bar.
        xgb_model
            An estimator, booster or file to continue from. It is copied.
        sample_weight_eval_set, base_margin_eval_set
            One entry for each pair in `eval_set`.
        """
        watched = evaluation_samples(
            eval_set, sample_weight_eval_set=sample_weight_eval_set, base_margin_eval_set=base_margin_eval_set
        )
        training = Sample(X, y, sample_weight, base_margin)
        return self._fit(training, watched, verbose, xgb_model, feature_weights)

    def _fit(
        self,
        training: Sample,
        watched: list[Sample],
        verbose: bool | int | None,
        xgb_model: Any,
        feature_weights: Any,
    ) -> Self:
        if training.label is None:
            raise XGBoostError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if feature_weights is None:
            feature_weights = self.feature_weights
        elif self.feature_weights is not None:
            raise XGBoostError("Give `feature_weights` to the constructor or to `fit`, but not to both.")
        plan = self._plan(xgb_model)
        training, watched = self._prepare(plan, training, watched)
        dtrain, evals = self._matrices(plan, training, watched, feature_weights)
        history: EvalsLog = {}
        booster = hornbeam.sklearn.train(
            plan.params,
            dtrain,
            plan.n_rounds,
            evals=evals,
            evals_result=history,
            # A search over `validation_fraction` fits should not print every round of each.
            verbose_eval=None if verbose is True and not watched else verbose,
            **self._train_arguments(plan),
        )
        with drafting(self) as draft:
            draft._adopt(booster, history, plan.classes)
        return self

    def _plan(self, xgb_model: Any) -> Plan:
        if self.importance_type not in (None, *IMPORTANCE_TYPES):
            raise XGBoostError(
                f"`importance_type` must be one of {IMPORTANCE_TYPES}; got {self.importance_type!r}."
            )
        params = self.get_xgb_params()
        params["eval_metric"], metrics = split_metrics(params["eval_metric"])
        obj = as_custom_objective(params.pop("objective")) if callable(params["objective"]) else None
        if hasattr(xgb_model, "get_booster"):
            xgb_model = xgb_model.get_booster()
        if xgb_model is not None and not isinstance(xgb_model, Booster):
            xgb_model = Booster(model_file=xgb_model)
        return Plan(
            params=explicit(params),
            n_rounds=self.get_num_boosting_rounds(),
            obj=obj,
            custom_metric=as_custom_metric(metrics, self._adapt_metric),
            previous=xgb_model,
            extras={
                "estimator_type": self._estimator_type,
                "estimator": saving.settings_to_json(self.__dict__),
            },
        )

    def _adapt_metric(self, function: Function) -> Function:
        return on_rows(function)

    def _prepare(self, plan: Plan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
        """Turn the samples into what the booster reads, and add to `plan` what they decide."""
        return training, watched

    def _matrices(
        self, plan: Plan, training: Sample, watched: list[Sample], feature_weights: Any
    ) -> tuple[DMatrix, list[tuple[DMatrix, str]]]:
        dtrain = self._matrix(**training._asdict(), feature_weights=feature_weights)
        if plan.previous is not None:
            name_by_position(dtrain, plan.previous.feature_names)
        matrices = [dtrain if each.is_same(training) else self._matrix(**each._asdict()) for each in watched]
        for matrix in matrices:
            name_by_position(matrix, dtrain.feature_names)
        if self.validation_fraction is not None:
            kept, held = hold_out(
                dtrain, self.validation_fraction, plan.params.get("seed", 0), plan.stratified
            )
            matrices.append(take(dtrain, held))
            dtrain = take(dtrain, kept)
        return dtrain, [(matrix, f"validation_{i}") for i, matrix in enumerate(matrices)]

    def _train_arguments(self, plan: Plan) -> dict[str, Any]:
        if self.callbacks is not None and not isinstance(self.callbacks, list | tuple):
            raise TypeError("`callbacks` must be a list; put the callback in brackets.")
        return {
            "obj": plan.obj,
            "custom_metric": plan.custom_metric,
            "xgb_model": plan.previous,
            "early_stopping_rounds": self.early_stopping_rounds,
            "time_budget": self.time_budget,
            "callbacks": [saving.Annotate(plan.extras), *(self.callbacks or ()), KeepBestWeights()],
        }

    def _adopt(self, booster: Booster, history: EvalsLog, classes: NDArray[Any] | None = None) -> None:
        """Replace all fitted state."""
        self._Booster = booster
        self.__dict__.pop("evals_result_", None)
        if history:
            self.evals_result_ = history

    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Write the model, with its parameters and class labels, as XGBoost's `.json` or `.ubj`."""
        fitted = pinned(self)
        booster = fitted.get_booster().copy()
        booster.model.extras["estimator"] = saving.settings_to_json(fitted.__dict__)
        if self._estimator_type is not None:
            kind: dict[str, Any] = {"_estimator_type": self._estimator_type}
            if hasattr(fitted, "n_classes_"):  # XGBoost 1.7 shapes its probabilities by this
                kind["n_classes_"] = max(fitted.n_classes_, 2)
            booster.set_attr(**{saving.KIND_ATTRIBUTE: json.dumps(kind)})
        booster.save_model(fname)

    def load_model(self, fname: str | os.PathLike[str] | bytes | bytearray) -> None:
        """Read a model and its parameters. Parameters that were set on this estimator stay."""
        booster = Booster(model_file=fname)
        kind = saving.saved_kind(booster)
        if kind and self._estimator_type and kind != self._estimator_type:
            raise TypeError(
                f"Loading an estimator with different type. Expecting: {self._estimator_type}, got: {kind}"
            )
        booster.set_attr(**{saving.KIND_ATTRIBUTE: None})
        defaults, chosen = self._defaults(), self._chosen()
        taken = {ALIASES.get(name, name) for name in chosen}
        restored = {
            name: value
            for name, value in self._settings_of(booster).items()
            if ALIASES.get(name, name) not in taken
            and (name in defaults or name in OWN_NAMES or name in PARAMETERS)
        }
        _adjust(booster, chosen)
        with drafting(self) as draft:
            draft._adopt(booster, {})
            if draft._keywords():
                draft.kwargs = {
                    name: value for name, value in draft.kwargs.items() if name not in draft._loaded
                }
            draft._assign({name: defaults[name] for name in draft._loaded if name in defaults} | restored)
            draft._loaded = frozenset(restored)

    def to_xgboost(self) -> Any:
        """A fitted copy as XGBoost's estimator of this kind."""
        return convert_estimator(pinned(self))

    def _settings_of(self, booster: Booster) -> dict[str, Any]:
        return saving.saved_settings(booster)

    def _chosen(self) -> dict[str, Any]:
        """The parameters that the caller set, rather than a default or an earlier file."""
        defaults = self._defaults()
        return {
            name: value
            for name, value in self.get_params().items()
            if name not in self._loaded and repr(value) != repr(defaults.get(name))
        }

    def __getstate__(self) -> dict[str, Any]:
        return stamped(self.__dict__)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Parameters that were added since the pickle was written take their defaults."""
        self.__dict__.update(Parameters._defaults() | self._defaults() | unstamped(state))


def _adjust(booster: Booster, params: dict[str, Any]) -> None:
    """Give a trained booster those of an estimator's parameters that it can take. None means the default."""
    adjustable = {
        name: as_seed(value)
        for name, value in params.items()
        if ALIASES.get(name, name) in PARAMETERS.keys() - _FIXED_ONCE_TRAINED
    }
    if "eval_metric" in adjustable:
        adjustable["eval_metric"] = split_metrics(adjustable["eval_metric"])[0]
    given = booster.params.given
    unset = {ALIASES.get(name, name) for name, value in adjustable.items() if value is None} & given.keys()
    defaults = Params({name: value for name, value in given.items() if name not in unset})
    booster.set_param({name: getattr(defaults, name) for name in unset} | explicit(adjustable))
