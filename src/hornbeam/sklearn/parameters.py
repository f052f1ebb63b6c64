"""An estimator's constructor arguments, and which of them are the booster's."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from hornbeam.callback import TrainingCallback
from hornbeam.callback.base import count
from hornbeam.params import ALIASES, PARAMETERS

DEFAULT_N_ESTIMATORS = 100


class Parameters(BaseEstimator):
    """`None` means the booster's default. Other keywords are kept in `kwargs`, and reach the booster."""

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
            base for base in cls.__mro__[1:] if issubclass(base, Parameters) and "__init__" in vars(base)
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
        """The constructor's arguments, with those in `kwargs`."""
        keywords = self._keywords()
        return {
            name: getattr(self, name) for name in self._get_param_names() if name not in keywords
        } | keywords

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
        return (
            DEFAULT_N_ESTIMATORS if self.n_estimators is None else count("n_estimators", self.n_estimators, 0)
        )


OWN_NAMES = tuple(Parameters._defaults())
BOOSTER_NAMES = tuple(name for name in OWN_NAMES if name in PARAMETERS or name in ALIASES)


def as_seed(state: Any) -> Any:
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**31 - 1))
    return int(state.integers(2**31 - 1)) if isinstance(state, np.random.Generator) else state
