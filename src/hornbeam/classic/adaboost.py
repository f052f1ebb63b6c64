"""AdaBoost's loop, and what its classifier and regressor share."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import validate_data

from hornbeam.classic import inputs
from hornbeam.classic.base import Ensemble, FileFormat, PredictorCache, member_seed
from hornbeam.classic.growing import TreeFitter
from hornbeam.classic.parameters import NONE, Allowed, real, whole, with_methods
from hornbeam.classic.reweighting import Reweighting, Weights
from hornbeam.classic.scoring import EnsemblePredictor
from hornbeam.classic.trees import ClassicTree, limits_of
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import on_draft, on_snapshot
from hornbeam.jit.arrays import Array

Round = Callable[[int], tuple[Any, Reweighting]]  # from a seed to a fitted learner, having moved the weights


class AdaBoost(Ensemble):
    ALLOWED: ClassVar[Allowed] = Ensemble.ALLOWED | {
        "estimator": [with_methods("fit", "predict"), NONE],
        "n_estimators": [whole(1)],
        "learning_rate": [real("()", 0.0)],
    }
    _FITTED_PRIVATE = ("_schema", "_packed", "_real")
    _tree_type: ClassVar[Any]
    _default_depth: ClassVar[int]

    estimator: Any
    n_estimators: int
    learning_rate: float
    estimators_: list[Any]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            theirs = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = theirs.allow_nan, theirs.sparse
        return tags

    def _read_labels(self, y: Any, n_rows: int) -> Array:
        raise NotImplementedError

    def _tree_round(self, make_fitter: Callable[..., TreeFitter], labels: Array, weights: Weights) -> Round:
        raise NotImplementedError

    def _other_round(self, X: Any, labels: Array, weights: Weights) -> Round:
        raise NotImplementedError

    def _no_better_than_chance(self, first: Any) -> None:
        raise NotImplementedError

    def staged_predict(self, X: Any) -> Iterator[Array]:
        raise NotImplementedError

    @on_draft
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was."""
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
                    return TreeFitter(
                        features, self._schema, limits_of(self.estimator_), pool, n_rows, **options
                    )

                self._boost(self._tree_round(make_fitter, labels, weights))
            else:
                self._boost(self._other_round(X, labels, weights))
            self._packed = PredictorCache()
        return self

    def _choose_estimator(self) -> None:
        default = self.estimator is None
        self.estimator_ = self._tree_type(max_depth=self._default_depth) if default else self.estimator

    def _boost(self, next_round: Round) -> None:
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
            self.estimator_weights_[index], self.estimator_errors_[index] = (
                reweighting.estimator_weight,
                reweighting.error,
            )
            if reweighting.overflows and index + 1 < self.n_estimators:
                warnings.warn(
                    f"Sample weights have reached infinite values in round {index}, so boosting stops there. "
                    "Lower `learning_rate`.",
                    stacklevel=4,
                )
            if reweighting.overflows or not reweighting.error:
                return

    def _has_own_trees(self) -> bool:
        """A subclass of our tree may fit in its own way, so it is treated as any other estimator."""
        return type(self.estimator_) is self._tree_type

    def _member(self, tree: Any, summary: Array, seed: int) -> ClassicTree:
        member = self._tree_type(**limits_of(self.estimator_), random_state=seed, n_jobs=self.n_jobs)
        return member._hold(tree, summary, self._schema)

    def _seeded_copy(self, seed: int) -> Any:
        learner = clone(self.estimator_)
        names = sorted(name for name in learner.get_params() if name.rpartition("__")[2] == "random_state")
        return learner.set_params(**{name: member_seed(seed, place) for place, name in enumerate(names)})

    def _for_others(self, X: Any, reset: bool = False) -> Any:
        converted = inputs.for_other_estimators(X, None if reset else self.estimators_[0])
        if len(converted.shape) < 2 or (reset and not converted.shape[0]):
            raise XGBoostError(
                f"`X` must have rows and columns, not shape {converted.shape}. Reshape your data."
            )
        validate_data(self, X if hasattr(X, "shape") else converted, reset=reset, skip_check_array=True)
        return converted

    def _predictor(self, values_of: Callable[[Array], Array]) -> EnsemblePredictor:
        """`values_of` turns a tree's summary into what its nodes contribute."""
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
        """`score` after each round."""
        from sklearn.metrics import accuracy_score, r2_score

        score = accuracy_score if is_classifier(self) else r2_score
        return (score(y, predicted, sample_weight=sample_weight) for predicted in self.staged_predict(X))

    @property
    @on_snapshot
    def feature_importances_(self) -> Array:
        """The learners' importances, averaged by their weights."""
        self._require_fit()
        weights, importances = (
            self._estimator_weights(),
            [member.feature_importances_ for member in self.estimators_],
        )
        return np.average(importances, axis=0, weights=weights if weights.any() else None)

    def _file_format(self) -> FileFormat:
        from hornbeam.classic.saving import load_adaboost, save_adaboost

        return save_adaboost, load_adaboost
