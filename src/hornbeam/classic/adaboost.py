"""AdaBoost: the rows' weights, the three rules that move them, and the loop that its two estimators share.

SAMME and SAMME.R are from Zhu, Zou, Rosset and Hastie (2009), and R2 from Drucker (1997). A learner's predictions
are given per *group* of rows: a leaf for our own trees, and a single row for any other estimator.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import validate_data

from hornbeam.classic import inputs
from hornbeam.classic.base import Ensemble, FileFormat, PredictorCache, member_seed
from hornbeam.classic.cart import TreeFitter
from hornbeam.classic.inputs import NONE, Allowed, real, whole, with_methods
from hornbeam.classic.scoring import EnsemblePredictor
from hornbeam.classic.trees import ClassicTree, limits_of
from hornbeam.data.records import is_records
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import on_draft, on_snapshot, with_constructor
from hornbeam.jit.arrays import F64, I32, Array, F64x2
from hornbeam.jit.intrinsics import fmax
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import exp, exp_of, log_of

EPSILON = float(np.finfo(np.float64).eps)  # the floor on a non-zero row weight, and on a probability
LARGEST_LOG = math.log(np.finfo(np.float64).max)
LINEAR, SQUARE, EXPONENTIAL = range(3)
R2_LOSSES = ("linear", "square", "exponential")


class Reweighting(NamedTuple):
    error: float
    estimator_weight: float = 0.0  # the learner's weight in the ensemble; 0 if it is no better than chance
    overflows: bool = False  # the rows' next weights would overflow, so boosting must stop


class Weights(Struct):
    """The rows' weights, which add up to 1, and the rules that update them after each round."""

    values: F64
    classes: I32
    targets: F64
    groups: I32
    votes: I32  # by group: its class
    predictions: F64  # by group
    factors: F64x2  # (group, class): what a row's weight is multiplied by
    losses: F64  # by row, from 0 to 1
    power: float
    result: F64

    def __init__(self, given: Array) -> None:
        scaled = np.ldexp(given, -math.frexp(given.max())[1])
        super().__init__(values=scaled, losses=np.empty(len(given)), result=np.zeros(1))
        _normalise(self)

    def samme(self, groups: Array, votes: Array, n_classes: int, rate: float) -> Reweighting:
        """Applies SAMME: rows that the learner gets wrong gain weight by the odds of its being right."""
        error = self._error(groups, votes)
        if error <= 0:
            return Reweighting(0.0, 1.0)
        if error >= (1 - 1 / n_classes) * (1 - 1e-12):
            return Reweighting(error)
        log_odds, log_error = log_of([(1 - error) / error * (n_classes - 1), error]).tolist()
        estimator_weight = rate * log_odds
        self._multiply(np.where(votes[:, None] == np.arange(n_classes), exp_of(-estimator_weight), 1.0))
        return Reweighting(error, estimator_weight, estimator_weight + log_error > LARGEST_LOG)

    def samme_r(self, groups: Array, proba: Array, rate: float) -> Reweighting:
        """Applies SAMME.R: rows gain weight as their class's log probability falls below the mean over classes."""
        error = self._error(groups, proba.argmax(axis=1))
        powers = -rate * centred_logs(proba)
        self._multiply(exp_of(np.minimum(powers, LARGEST_LOG - 40)))
        return Reweighting(error, 1.0)

    def r2(self, groups: Array, predictions: Array, loss: str, rate: float) -> Reweighting:
        """Applies AdaBoost.R2: the smaller a row's error is relative to the largest, the more weight it loses."""
        self.groups, self.predictions = groups, predictions
        _measure_losses(self, R2_LOSSES.index(loss))
        error = float(self.result[0])
        if error <= 0:
            return Reweighting(0.0, 1.0)
        if error >= 0.5:
            return Reweighting(error)
        self.power = rate * float(log_of((1 - error) / error))
        _multiply_by_loss(self)
        _normalise(self)
        return Reweighting(error, self.power)

    def _error(self, groups: Array, votes: Array) -> float:
        self.groups, self.votes = groups, votes.astype(np.int32)
        _weigh_mistakes(self)
        return float(self.result[0])

    def _multiply(self, factors: Array) -> None:
        self.factors = factors
        _multiply_by_class(self)
        _normalise(self)


def centred_logs(proba: Array) -> Array:
    logs = log_of(np.maximum(proba, EPSILON))
    return logs - logs.mean(axis=1, keepdims=True)


@kernel
def _normalise(job: Weights) -> None:
    values, total = job.values, 0.0
    for row in range(len(values)):
        total += values[row]
    for row in range(len(values)):
        values[row] = fmax(values[row] / total, EPSILON) if values[row] > 0.0 else 0.0


@kernel
def _weigh_mistakes(job: Weights) -> None:
    wrong = total = 0.0
    for row in range(len(job.values)):
        wrong += job.values[row] * (job.votes[job.groups[row]] != job.classes[row])
        total += job.values[row]
    job.result[0] = wrong / total


@kernel
def _multiply_by_class(job: Weights) -> None:
    for row in range(len(job.values)):
        job.values[row] *= fmax(job.factors[job.groups[row]][job.classes[row]], 1e-290)


@kernel
def _measure_losses(job: Weights, kind: int) -> None:
    losses, largest, total = job.losses, 0.0, 0.0
    for row in range(len(losses)):
        size = abs(job.predictions[job.groups[row]] - job.targets[row])
        losses[row] = size if job.values[row] > 0.0 else 0.0
        largest = fmax(largest, losses[row])
    if largest > 0.0:
        for row in range(len(losses)):
            share = losses[row] / largest
            losses[row] = share if kind == LINEAR else share * share if kind == SQUARE else 1.0 - exp(-share)
    for row in range(len(losses)):
        total += job.values[row] * losses[row]
    job.result[0] = total


@kernel
def _multiply_by_loss(job: Weights) -> None:
    for row in range(len(job.values)):
        job.values[row] *= fmax(exp(job.power * (job.losses[row] - 1.0)), 1e-290)


# Takes a seed, fits a learner and updates the rows' weights.
NextRound = Callable[[int], tuple[Any, Reweighting]]


@with_constructor
class AdaBoostParameters:
    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = 50
    learning_rate: float = 1.0
    random_state: Any = None
    n_jobs: int | None = None


class AdaBoost(Ensemble, AdaBoostParameters):
    ALLOWED: ClassVar[Allowed] = Ensemble.ALLOWED | {
        "estimator": [with_methods("fit", "predict"), NONE],
        "n_estimators": [whole(1)],
        "learning_rate": [real("()", 0.0)],
    }
    _FITTED_PRIVATE = ("_schema", "_packed", "_real")
    _tree_type: ClassVar[Any]
    _default_depth: ClassVar[int]

    estimators_: list[Any]
    staged_predict: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            theirs = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = theirs.allow_nan, theirs.sparse
        return tags

    def _read_labels(self, y: Any, n_rows: int) -> Array:
        raise NotImplementedError

    def _tree_round(
        self, make_fitter: Callable[..., TreeFitter], labels: Array, weights: Weights
    ) -> NextRound:
        raise NotImplementedError

    def _other_round(self, X: Any, labels: Array, weights: Weights) -> NextRound:
        raise NotImplementedError

    def _no_better_than_chance(self, first: Any) -> None:
        raise NotImplementedError

    @on_draft
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits to `X`, `y` and `sample_weight`, and returns the estimator, which a failure leaves as it was."""
        self._check_parameters()
        self._forget_fit()
        with self._pool() as pool:
            self._choose_estimator()
            if self._has_own_trees():
                self.estimator_._check_parameters()
                features = inputs.training_features(X)
                inputs.note_columns(self, X, features)
                n_rows = features.n_rows
            else:
                X = self._for_others(X, reset=True)
                n_rows = X.shape[0]
            labels, given = self._read_labels(y, n_rows), inputs.read_weights(sample_weight, n_rows)
            weights = Weights(np.ones(n_rows) if given is None else given)
            if self._has_own_trees():
                self._schema = inputs.new_schema(features, given)

                def make_fitter(**options: Any) -> TreeFitter:
                    limits = limits_of(self.estimator_)
                    return TreeFitter(features, self._schema, limits, pool, n_rows, **options)

                self._boost(self._tree_round(make_fitter, labels, weights))
            else:
                self._boost(self._other_round(X, labels, weights))
            self._packed = PredictorCache()
        return self

    def _choose_estimator(self) -> None:
        default = self.estimator is None
        self.estimator_ = self._tree_type(max_depth=self._default_depth) if default else self.estimator

    def _boost(self, next_round: NextRound) -> None:
        seed, self.estimators_ = self._draw_seed(), []
        self.estimator_weights_ = np.zeros(self.n_estimators)
        self.estimator_errors_ = np.ones(self.n_estimators)
        for index in range(self.n_estimators):
            learner, reweighting = next_round(member_seed(seed, index))
            if not reweighting.estimator_weight:
                if not index:
                    self._no_better_than_chance(learner)
                return
            self.estimators_.append(learner)
            self.estimator_weights_[index] = reweighting.estimator_weight
            self.estimator_errors_[index] = reweighting.error
            if reweighting.overflows and index + 1 < self.n_estimators:
                fault = f"Sample weights have reached infinite values in round {index}"
                warnings.warn(f"{fault}, so boosting stops there. Lower `learning_rate`.", stacklevel=4)
            if reweighting.overflows or not reweighting.error:
                return

    def _has_own_trees(self) -> bool:
        """Whether the learner is exactly our tree class. A subclass may fit in its own way, so it does not count."""
        return type(self.estimator_) is self._tree_type

    def _member(self, tree: Any, summary: Array, seed: int) -> ClassicTree:
        member = self._tree_type(**limits_of(self.estimator_), random_state=seed, n_jobs=self.n_jobs)
        return member._hold(tree, summary, self._schema)

    def _seeded_copy(self, seed: int) -> Any:
        learner = clone(self.estimator_)
        names = sorted(name for name in learner.get_params() if name.rpartition("__")[2] == "random_state")
        return learner.set_params(**{name: member_seed(seed, place) for place, name in enumerate(names)})

    def _for_others(self, X: Any, reset: bool = False) -> Any:
        names = getattr(self, "feature_names_in_", None)
        if is_records(X) and not reset:
            X = inputs.frame_of_records(X, names)
        converted = inputs.for_other_estimators(X, None if reset else self.estimators_[0])
        if len(converted.shape) < 2 or (reset and not converted.shape[0]):
            raise XGBoostError(
                f"`X` must have rows and columns, not shape {converted.shape}. Reshape your data."
            )
        validate_data(self, X if hasattr(X, "shape") else converted, reset=reset, skip_check_array=True)
        return converted

    def _predictor(self, values_of: Callable[[Array], Array]) -> EnsemblePredictor:
        """The cached predictor of the member trees. `values_of` turns a tree's summary into its nodes' values."""
        members = list(self.estimators_)

        def make() -> EnsemblePredictor:
            values = [values_of(member._summary) for member in members]
            return EnsemblePredictor([member._tree for member in members], values, self._schema)

        return self._packed.predictor(members, make)

    def _estimator_weights(self) -> Array:
        if len(self.estimator_weights_) < len(self.estimators_):
            raise XGBoostError("`estimator_weights_` is shorter than `estimators_`.")
        return np.array(self.estimator_weights_[: len(self.estimators_)], np.float64)

    @on_snapshot
    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yields `score(X, y, sample_weight)` after each round."""
        from sklearn.metrics import accuracy_score, r2_score

        score = accuracy_score if is_classifier(self) else r2_score
        return (score(y, predicted, sample_weight=sample_weight) for predicted in self.staged_predict(X))

    @property
    @on_snapshot
    def feature_importances_(self) -> Array:
        """The learners' importances, averaged by their weights."""
        self._require_fit()
        weights = self._estimator_weights()
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=weights if weights.any() else None)

    def _file_format(self) -> FileFormat:
        from hornbeam.classic.saving import load_adaboost, save_adaboost

        return save_adaboost, load_adaboost
