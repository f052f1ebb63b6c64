"""`XGBModel`: the parameters, fitting, prediction and files of every XGB estimator."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from hornbeam.callback import EvalsLog, TrainingCallback
from hornbeam.callback.stopping import KeepBestWeights
from hornbeam.core import Booster, DMatrix
from hornbeam.core.snapshot import Snapshot
from hornbeam.core.subject import booster_subject
from hornbeam.data.features import Features, read_features
from hornbeam.data.records import by_name
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import Estimator, accept_any_input, as_seed, on_draft, on_snapshot, pinned
from hornbeam.estimators.labels import ClassLabels
from hornbeam.explain.subject import Subject
from hornbeam.formats import Source
from hornbeam.interop import convert_estimator
from hornbeam.model.importance import IMPORTANCE_TYPES
from hornbeam.model.model import Linear
from hornbeam.params import ALIASES, PARAMETERS, Params, explicit
from hornbeam.params.kinds import checked_count
from hornbeam.predict.scoring import Rounds
from hornbeam.sklearn import saving
from hornbeam.sklearn.functions import Function, as_custom_metric, as_custom_objective, on_rows, split_metrics
from hornbeam.sklearn.samples import Sample, evaluation_samples
from hornbeam.training.splits import hold_out, query_of_rows, take

DEFAULT_N_ESTIMATORS = 100

Verbose = bool | int | None

# These give a trained model its meaning, so a new value waits for the next fit.
_FIXED_ONCE_TRAINED = frozenset(
    """objective booster base_score num_class num_target num_parallel_tree multi_strategy quantile_alpha
    expectile_alpha updater feature_selector process_type""".split()
)


@dataclass
class FitPlan:
    """What a fit asks of `train`, apart from the data. Making one changes nothing in the estimator."""

    params: dict[str, Any]  # checked, under canonical names
    n_rounds: int
    obj: Function | None
    custom_metric: Function | None
    previous: Booster | None  # the model to continue
    extras: dict[str, Any] = field(default_factory=dict)  # for the model file
    classes: ClassLabels | None = None
    stratified: bool = False  # how `validation_fraction` draws its rows


class XGBModel(Estimator):
    """The base of the XGB estimators. It takes the parameters below, and those in docs/parameters.md.

    `None` means the booster's default. Other keywords are kept in `kwargs`, and reach the booster.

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
    _Booster: Booster
    evals_result_: EvalsLog

    # Always present, as onnxmltools otherwise takes this for an XGBoost too old to have `get_xgb_params`.
    kwargs: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: str | Callable[..., Any] | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        missing: float | None = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Any = None,
        interaction_constraints: Any = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Any = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        *,
        min_child_samples: int | None = None,
        extra_trees: bool | None = None,
        cat_smooth: float | None = None,
        cat_l2: float | None = None,
        min_data_per_group: int | None = None,
        unseen_categories: str | None = None,
        validation_fraction: float | None = None,
        time_budget: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.max_bin = max_bin
        self.grow_policy = grow_policy
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.verbosity = verbosity
        self.objective = objective
        self.booster = booster
        self.tree_method = tree_method
        self.n_jobs = n_jobs
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.max_delta_step = max_delta_step
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.scale_pos_weight = scale_pos_weight
        self.base_score = base_score
        self.random_state = random_state
        self.missing = missing
        self.num_parallel_tree = num_parallel_tree
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.importance_type = importance_type
        self.device = device
        self.validate_parameters = validate_parameters
        self.enable_categorical = enable_categorical
        self.feature_types = feature_types
        self.feature_weights = feature_weights
        self.max_cat_to_onehot = max_cat_to_onehot
        self.max_cat_threshold = max_cat_threshold
        self.multi_strategy = multi_strategy
        self.eval_metric = eval_metric
        self.early_stopping_rounds = early_stopping_rounds
        self.callbacks = callbacks
        self.min_child_samples = min_child_samples
        self.extra_trees = extra_trees
        self.cat_smooth = cat_smooth
        self.cat_l2 = cat_l2
        self.min_data_per_group = min_data_per_group
        self.unseen_categories = unseen_categories
        self.validation_fraction = validation_fraction
        self.time_budget = time_budget
        if kwargs:
            self.kwargs = kwargs

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Show in a subclass's signature the arguments that its `**kwargs` pass on.

        scikit-learn finds an estimator's parameters and their defaults there, as does `help`.
        """
        super().__init_subclass__(**kwargs)
        constructor = vars(cls).get("__init__")
        if constructor is None:
            return
        signature = inspect.signature(constructor)
        *own, rest = signature.parameters.values()
        if rest.kind is not rest.VAR_KEYWORD:
            return
        parent = next(
            base for base in cls.__mro__[1:] if issubclass(base, XGBModel) and "__init__" in vars(base)
        )
        inherited = [
            argument.replace(kind=argument.KEYWORD_ONLY)
            for name, argument in inspect.signature(parent.__init__).parameters.items()
            if name not in signature.parameters and argument.kind is not argument.VAR_KEYWORD
        ]
        constructor.__signature__ = signature.replace(parameters=[*own, *inherited, rest])

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        arguments = list(inspect.signature(cls.__init__).parameters.values())[1:]
        return {each.name: each.default for each in arguments if each.kind is not each.VAR_KEYWORD}

    def _keywords(self) -> dict[str, Any]:
        return vars(self).get("kwargs", {})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments by name, with those in `kwargs`. `deep` has no effect."""
        keywords = self._keywords()
        # A subclass may override this hook of scikit-learn's, which is private and so may one day be gone.
        names = getattr(self, "_get_param_names", self._defaults)()
        return {name: getattr(self, name) for name in names if name not in keywords} | keywords

    @on_draft
    def set_params(self, **params: Any) -> Self:
        """Sets `params`, and returns the estimator. A fitted booster takes those that do not define its model."""
        self._assign(params)
        if self._loaded:
            self._loaded -= params.keys()
        if self.__sklearn_is_fitted__():
            _adjust(self._Booster, params)
        return self

    def _assign(self, params: dict[str, Any]) -> None:
        declared, keywords = {*self._defaults(), *OWN_NAMES}, self._keywords()
        for name, value in params.items():
            if name in declared and name not in keywords:
                setattr(self, name, value)
            else:
                self.kwargs = self._keywords() | {name: value}

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that are the booster's. A random generator gives a new seed at each call."""
        params = {name: getattr(self, name) for name in BOOSTER_NAMES} | self._keywords()
        for name in ("random_state", "seed"):
            if name in params:
                params[name] = as_seed(params[name])
        return params

    def get_num_boosting_rounds(self) -> int:
        """The most rounds that `fit` will train."""
        given = DEFAULT_N_ESTIMATORS if self.n_estimators is None else self.n_estimators
        return checked_count("n_estimators", given, 0)

    def __sklearn_tags__(self) -> Tags:
        return accept_any_input(super().__sklearn_tags__())

    # Fitting

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        verbose: Verbose = True,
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
        feature_weights
            As for the constructor.

        Returns
        -------
        The estimator itself.
        """
        watched = evaluation_samples(
            eval_set, sample_weight_eval_set=sample_weight_eval_set, base_margin_eval_set=base_margin_eval_set
        )
        training = X if isinstance(X, Sample) else Sample(X, y, sample_weight, base_margin)
        return self._fit(training, watched, verbose, xgb_model, feature_weights)

    def _fit(
        self, training: Sample, watched: list[Sample], verbose: Verbose, xgb_model: Any, feature_weights: Any
    ) -> Self:
        self._require_labels(training.label)
        if feature_weights is None:
            feature_weights = self.feature_weights
        elif self.feature_weights is not None:
            raise XGBoostError("Give `feature_weights` to the constructor or to `fit`, but not to both.")
        plan = self._plan(xgb_model)
        training, watched = self._prepare(plan, training, watched)
        dtrain, *matrices = self._make_matrices(plan, training, watched, feature_weights)
        if self.callbacks is not None and not isinstance(self.callbacks, list | tuple):
            raise TypeError("`callbacks` must be a list; put the callback in brackets.")
        keepers = [KeepBestWeights()] if matrices or self.callbacks else []
        booster, history = self._train(
            plan.params,
            dtrain,
            plan.n_rounds,
            evals=[(matrix, f"validation_{i}") for i, matrix in enumerate(matrices)],
            obj=plan.obj,
            custom_metric=plan.custom_metric,
            xgb_model=plan.previous,
            early_stopping_rounds=self.early_stopping_rounds,
            time_budget=self.time_budget,
            callbacks=[saving.Annotate(plan.extras), *(self.callbacks or ()), *keepers],
            # A search over `validation_fraction` fits should not print every round of each.
            verbose_eval=None if verbose is True and not watched else verbose,
        )
        return self._finish_fit(booster, history, plan)

    @on_draft
    def _finish_fit(self, booster: Booster, history: EvalsLog, plan: FitPlan) -> Self:
        self._adopt(booster, history, plan.classes)
        return self

    def _plan(self, xgb_model: Any) -> FitPlan:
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
        return FitPlan(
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

    def _prepare(self, plan: FitPlan, training: Sample, watched: list[Sample]) -> tuple[Sample, list[Sample]]:
        """Turn the samples into what the booster reads, and add to `plan` what they decide."""
        return training, watched

    def _make_matrices(
        self, plan: FitPlan, training: Sample, watched: list[Sample], feature_weights: Any
    ) -> list[Any]:
        """The training matrix, and then those to score."""
        dtrain = training.matrix(**self._reading(), feature_weights=feature_weights)
        if plan.previous is not None:
            name_by_position(dtrain, plan.previous.feature_names)
        matrices = [dtrain if each.is_same(training) else each.matrix(**self._reading()) for each in watched]
        for matrix in matrices:
            name_by_position(matrix, dtrain.feature_names)
        if self.validation_fraction is None:
            return [dtrain, *matrices]
        queries = query_of_rows(dtrain)
        units = np.arange(dtrain.num_row()) if queries is None else queries
        labels = dtrain.get_label() if plan.stratified and queries is None else None
        kept, held = hold_out(units, self.validation_fraction, plan.params.get("seed", 0), labels)
        return [take(dtrain, kept), *matrices, take(dtrain, held)]

    def _reading(self) -> dict[str, Any]:
        """The arguments of `DMatrix` that say how this estimator reads features."""
        reading = {name: getattr(self, name) for name in ("missing", "feature_types", "enable_categorical")}
        return reading | {"nthread": self.n_jobs}

    def _train(
        self, params: dict[str, Any], dtrain: Any, n_rounds: int, **arguments: Any
    ) -> tuple[Booster, EvalsLog]:
        history: EvalsLog = {}
        train = sys.modules["hornbeam.sklearn"].train  # MLflow's autolog replaces it there
        return train(params, dtrain, n_rounds, evals_result=history, **arguments), history

    @classmethod
    def from_booster(cls, booster: Booster, **params: Any) -> Self:
        """An estimator with `params`, fitted as this very `booster`, which is not copied or changed."""
        estimator = cls(**params)
        estimator._adopt(booster, {})
        return estimator

    def _adopt(self, booster: Booster, history: EvalsLog, classes: ClassLabels | None = None) -> None:
        """Replace all fitted state."""
        self._Booster = booster
        self.__dict__.pop("evals_result_", None)
        if history:
            self.evals_result_ = history

    # The fitted model. All of this is read from the booster at each call, so it follows `get_booster()`.

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in self.__dict__

    def get_booster(self) -> Booster:
        """The fitted `Booster` itself, and not a copy."""
        if "_Booster" not in self.__dict__:
            self._require_fit()
        return self._Booster

    def _features(self, X: Any) -> Any:
        """The part of `X` that the model sees: all of it, except for a ranker's `qid` column."""
        return X

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: Rounds | None = None,
    ) -> NDArray[Any]:
        """Each row's prediction, or its margin if `output_margin`.

        It uses the rounds in `iteration_range`: by default all, or those up to `best_iteration`. `base_margin` gives
        each row's starting margin, and `validate_features` refuses columns whose names differ from the model's.
        """
        fitted: Self = pinned(self)
        snapshot = fitted.get_booster().snapshot
        return fitted._predict(snapshot, X, output_margin, validate_features, base_margin, iteration_range)

    def _predict(
        self,
        snapshot: Snapshot,
        X: Any,
        output_margin: bool,
        validate: bool,
        base_margin: Any,
        rounds: Rounds | None,
    ) -> NDArray[Any]:
        rounds = up_to_best(snapshot, rounds)
        reading = self.missing, validate, base_margin, False, self.feature_types
        return snapshot.predict_rows(self._features(X), rounds, output_margin, *reading)

    def apply(self, X: Any, iteration_range: Rounds | None = None) -> NDArray[Any]:
        """The leaf that each row of `X` reaches in each tree of `iteration_range`, which is as for `predict`."""
        snapshot, matrix = self._snapshot_and_matrix(X)
        return snapshot.leaves(matrix, up_to_best(snapshot, iteration_range))

    def shap_values(
        self, X: Any, *, base_margin: Any = None, iteration_range: Rounds | None = None
    ) -> NDArray[Any]:
        """Each feature's part in each row's margin, then the bias, for the trees that `predict` uses.

        The shape is (rows, features + 1), or (rows, outputs, features + 1) for several outputs.

        `base_margin` and `iteration_range` are as for `predict`.
        """
        snapshot, matrix = self._snapshot_and_matrix(X, base_margin=base_margin)
        return snapshot.contributions(matrix, up_to_best(snapshot, iteration_range))

    @on_snapshot
    def _snapshot_and_matrix(self, X: Any, **fields: Any) -> tuple[Snapshot, DMatrix]:
        """The model of this moment, and the rows as it reads them."""
        snapshot = self.get_booster().snapshot
        features = by_name(self._features(X), snapshot.model.schema.names)
        return snapshot, DMatrix.borrowing(features, **self._reading(), **fields)

    @on_snapshot
    def _subject(self) -> Subject:
        snapshot, reading = self.get_booster().snapshot, self._reading()
        del reading["nthread"]

        def read(X: Any) -> Features:
            return read_features(self._features(X), **reading)

        return booster_subject(
            snapshot, up_to_best(snapshot, None), self._classes_by_code(snapshot), reader=read
        )

    def _classes_by_code(self, snapshot: Snapshot) -> NDArray[Any] | None:
        return None

    def evals_result(self) -> EvalsLog:
        """The scores of the last fit, as `["validation_0"][metric][round]`."""
        if (history := getattr(self, "evals_result_", None)) is None:
            raise XGBoostError("No evaluation result, `eval_set` is not used during training.")
        return history

    @property
    def best_iteration(self) -> int:
        """The best round that early stopping saw, counted from 0."""
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        """The score of `best_iteration`."""
        return self.get_booster().best_score

    @property
    def n_features_in_(self) -> int:
        """The number of features that the model reads."""
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The features' names, if they have any."""
        names = self.get_booster().feature_names
        if names is None:
            raise AttributeError("`feature_names_in_` is defined only when `X` has named columns.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> NDArray[np.float32]:
        """Each feature's share of `importance_type`: by default gain, or a linear model's coefficients."""
        booster = self.get_booster().copy()
        learner = booster.model.learner
        default = "weight" if isinstance(learner, Linear) else "gain"
        by_name = booster.get_score(importance_type=self.importance_type or default)
        names = booster.feature_names or [f"f{column}" for column in range(booster.num_features())]
        scores = np.array([by_name.get(name, 0.0) for name in names], np.float64)
        return (scores / (scores.sum() or 1.0)).astype(np.float32)

    @property
    def coef_(self) -> NDArray[np.float64]:
        """A linear model's coefficients: (features,), or (outputs, features)."""
        learner = self.get_booster().model.learner
        if not isinstance(learner, Linear):
            raise AttributeError('Coefficients are defined only for `booster="gblinear"`.')
        by_output = learner.coefficients.T.astype(np.float64)
        return by_output[0] if len(by_output) == 1 else by_output

    @property
    def intercept_(self) -> NDArray[np.float32]:
        """The `base_score` of trees. For a linear model it is the bias, which adds to `base_score`."""
        model = self.get_booster().model
        if isinstance(model.learner, Linear):
            return model.learner.bias.copy()
        return model.base_score.astype(np.float64 if model.float64_output else np.float32)

    # Files and copies

    @on_snapshot
    def save_model(self, fname: str | os.PathLike[str]) -> None:
        """Writes the model, its parameters and its classes to `fname`, as XGBoost's `.json` or `.ubj`."""
        booster = self.get_booster().copy()
        booster.model.extras["estimator"] = saving.settings_to_json(self.__dict__)
        if self._estimator_type is not None:
            kind: dict[str, Any] = {"_estimator_type": self._estimator_type}
            if hasattr(self, "n_classes_"):  # XGBoost 1.7 shapes its probabilities by this
                kind["n_classes_"] = max(self.n_classes_, 2)
            booster.set_attr(**{saving.KIND_ATTRIBUTE: json.dumps(kind)})
        booster.save_model(fname)

    def load_model(self, fname: Source | Booster) -> None:
        """Reads a model and its parameters from the path or bytes `fname`. Those set on this estimator stay."""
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
        self._finish_load(booster, restored, defaults)

    @on_draft
    def _finish_load(self, booster: Booster, restored: dict[str, Any], defaults: dict[str, Any]) -> Self:
        self._adopt(booster, {})
        if self._keywords():
            self.kwargs = {name: value for name, value in self.kwargs.items() if name not in self._loaded}
        self._assign({name: defaults[name] for name in self._loaded if name in defaults} | restored)
        self._loaded = frozenset(restored)
        return self

    def to_xgboost(self) -> Any:
        """A fitted copy as XGBoost's estimator of this kind."""
        return convert_estimator(pinned(self))

    def _settings_of(self, booster: Booster) -> dict[str, Any]:
        return saving.saved_settings(booster)

    def _chosen(self) -> dict[str, Any]:
        """The parameters that the caller set, rather than a default or an earlier file."""
        defaults = self._defaults()
        own = {name: value for name, value in self.get_params().items() if name not in self._loaded}
        return {name: value for name, value in own.items() if repr(value) != repr(defaults.get(name))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restores a pickle. Parameters that were added since it was written take their defaults."""
        super().__setstate__(XGBModel._defaults() | self._defaults() | state)


OWN_NAMES = tuple(inspect.signature(XGBModel.__init__).parameters)[1:-1]
BOOSTER_NAMES = tuple(name for name in OWN_NAMES if name in PARAMETERS or name in ALIASES)


def _adjust(booster: Booster, params: dict[str, Any]) -> None:
    """Give a trained booster those of an estimator's parameters that it can take. None means the default."""
    free = PARAMETERS.keys() - _FIXED_ONCE_TRAINED
    adjustable = {name: as_seed(value) for name, value in params.items() if ALIASES.get(name, name) in free}
    if "eval_metric" in adjustable:
        adjustable["eval_metric"] = split_metrics(adjustable["eval_metric"])[0]
    given = booster.params.given
    unset = {ALIASES.get(name, name) for name, value in adjustable.items() if value is None} & given.keys()
    defaults = Params({name: value for name, value in given.items() if name not in unset})
    booster.set_param({name: getattr(defaults, name) for name in unset} | explicit(adjustable))


def up_to_best(snapshot: Snapshot, iteration_range: Rounds | None) -> Rounds:
    """The rounds to predict with. A range that is None or ends in 0 ends at the best round, if there is one."""
    if iteration_range is not None and iteration_range[1]:
        return iteration_range
    best = snapshot.attributes.get("best_iteration")
    end = 0 if best is None or isinstance(snapshot.model.learner, Linear) else int(best) + 1
    return (0 if iteration_range is None else iteration_range[0], end)


def name_by_position(matrix: DMatrix, names: list[str] | None) -> None:
    """Gives an unnamed matrix these column names. Estimators match it by position, but a `Booster` wants names."""
    if names is not None and matrix.feature_names is None and matrix.num_col() == len(names):
        matrix.feature_names = names
