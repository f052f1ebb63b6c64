"""AdaBoost for classification and for regression, with scikit-learn's interface."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import has_fit_parameter

from hornbeam.classic import inputs
from hornbeam.classic.adaboost import R2_LOSSES, AdaBoost, NextRound, Reweighting, Weights, centred_logs
from hornbeam.classic.base import EnsembleClassifier
from hornbeam.classic.cart import VALUE, TreeFitter
from hornbeam.classic.inputs import Allowed, one_of
from hornbeam.classic.quantiles import row_medians
from hornbeam.classic.sampling import bootstrap
from hornbeam.classic.subject import opaque, sum_of_trees
from hornbeam.classic.trees import TreeClassifier, TreeRegressor
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import on_snapshot, with_constructor
from hornbeam.estimators.labels import ClassLabels
from hornbeam.explain.subject import Subject
from hornbeam.jit.arrays import Array
from hornbeam.objectives.links import SOFTMAX


def _checked(answers: Any, *shape: int) -> Array:
    """Checks that another estimator's predictions are finite and have this shape, before a kernel reads them."""
    answers = np.ascontiguousarray(answers, np.float64)
    if answers.size != np.prod(shape) or not np.isfinite(answers).all():
        raise XGBoostError(f"`estimator` must predict finite values of shape {shape}; got {answers.shape}.")
    return answers.reshape(shape)


@with_constructor
class AdaBoostClassifier(EnsembleClassifier, AdaBoost):
    """Fits each learner to rows weighted by the earlier ones' mistakes, and takes a weighted vote.

    Parameters
    ----------
    estimator
        The weak learner: any classifier that takes `sample_weight`. None is
        `hornbeam.classic.TreeClassifier(max_depth=1)`; that class is the fast one at any depth.
    n_estimators
        The most rounds. A perfect learner, or one no better than chance, ends the fit.
    learning_rate
        Shrinks each change of the weights.
    algorithm
        "SAMME" uses each learner's classes, and "SAMME.R" its probabilities.
    random_state, n_jobs
        The seed of the learners' seeds, and threads (all cores if None).
    """

    ALLOWED: ClassVar[Allowed] = AdaBoost.ALLOWED | {"algorithm": [one_of({"SAMME", "SAMME.R"})]}
    _tree_type, _default_depth = TreeClassifier, 1

    algorithm: str = "SAMME"

    def _read_labels(self, y: Any, n_rows: int) -> Array:
        classes, codes = inputs.read_classes(y, n_rows)
        self._hold_classes(classes)
        self._real = self.algorithm == "SAMME.R"
        return codes

    def _hold_classes(self, classes: Array) -> None:
        self.classes_, self.n_classes_ = classes, len(classes)

    def _member(self, tree: Any, summary: Array, seed: int) -> Any:
        member: Any = super()._member(tree, summary, seed)
        return member._hold_classes(self.classes_)

    def _judge(self, weights: Weights, groups: Array, proba: Array) -> Reweighting:
        if self._real:
            return weights.samme_r(groups, proba, self.learning_rate)
        return weights.samme(groups, proba.argmax(axis=1), self.n_classes_, self.learning_rate)

    def _tree_round(
        self, make_fitter: Callable[..., TreeFitter], labels: Array, weights: Weights
    ) -> NextRound:
        fitter, weights.classes = make_fitter(typical=weights.values, n_classes=self.n_classes_), labels

        def next_round(seed: int) -> tuple[Any, Reweighting]:
            tree, summary, leaf_of_row = fitter.fit(labels, weights.values, seed)
            return self._member(tree, summary, seed), self._judge(weights, leaf_of_row, summary[:, VALUE:])

        return next_round

    def _other_round(self, X: Any, labels: Array, weights: Weights) -> NextRound:
        name = type(self.estimator_).__name__
        if not has_fit_parameter(self.estimator_, "sample_weight"):
            raise XGBoostError(f"{name} doesn't support sample_weight, which AdaBoost needs.")
        if self._real and not hasattr(self.estimator_, "predict_proba"):
            raise XGBoostError(f"SAMME.R needs `predict_proba`, which {name} lacks. Use algorithm='SAMME'.")
        y, weights.classes = self.classes_[labels], labels

        def next_round(seed: int) -> tuple[Any, Reweighting]:
            learner = self._seeded_copy(seed)
            learner.fit(X, y, sample_weight=weights.values.copy())
            rows = np.arange(len(y), dtype=np.int32)
            return learner, self._judge(weights, rows, self._proba_of(learner, X))

        return next_round

    def _no_better_than_chance(self, first: Any) -> None:
        raise XGBoostError(
            "The first learner is worse than random, or no better, so there is nothing to boost. "
            "Give a stronger `estimator`."
        )

    def _proba_of(self, learner: Any, X: Any) -> Array:
        """Another estimator's (row, class) probabilities or, for SAMME, its predicted classes in one-hot form."""
        if self._real:
            return _checked(learner.predict_proba(X), X.shape[0], self.n_classes_)
        predicted = np.asarray(learner.predict(X)).reshape(X.shape[0])
        codes = ClassLabels(self.classes_).encode(predicted, "estimator")
        return codes[:, None] == np.arange(self.n_classes_)

    def _votes(self, proba: Array) -> Array:
        """A learner's vote for each class. The votes sum to 0, so for two classes only their difference is kept."""
        others = max(self.n_classes_ - 1, 1)
        if self._real:
            votes = others * centred_logs(proba)
        else:
            votes = np.where(proba.argmax(axis=1)[:, None] == np.arange(self.n_classes_), 1.0, -1 / others)
        return votes[:, 1:] - votes[:, :1] if self.n_classes_ == 2 else votes

    def _decisions(self, X: Any, staged: bool) -> Iterator[Array]:
        """The weighted mean vote, after each round or only the last."""
        self._require_fit()
        weights, width = self._estimator_weights(), 1 if self.n_classes_ == 2 else self.n_classes_
        if self._has_own_trees():
            predictor = self._predictor(lambda summary: self._votes(summary[:, VALUE:]))
            table = inputs.table_for(self, X)
            pool = self._pool(table.n_rows * (1 if staged else len(weights)))
            arguments = table, np.zeros((width, table.n_rows)), weights, pool
            running = predictor.add_by_round(*arguments) if staged else iter([predictor.add(*arguments)])
        else:
            running = self._others_votes(self._for_others(X), weights, staged)
        for sums, total in zip(running, np.cumsum(weights)[0 if staged else -1 :], strict=True):
            yield sums[0] / total if self.n_classes_ == 2 else np.divide(sums.T, total, order="C")

    @on_snapshot
    def _subject(self) -> Subject:
        self._require_fit()
        if not self._has_own_trees():
            return opaque(self, takes_features=False)
        shares = self._estimator_weights() / self._estimator_weights().sum()
        members = list(self.estimators_)
        values = [
            self._votes(each._summary[:, VALUE:]) * share for each, share in zip(members, shares, strict=True)
        ]
        return sum_of_trees(self, members, values, np.zeros(values[0].shape[1]), "mean vote", n_counted=1)

    def _others_votes(self, X: Any, weights: Array, staged: bool) -> Iterator[Array]:
        sums: Any = 0.0
        for index, learner in enumerate(self.estimators_):
            sums = sums + weights[index] * self._votes(self._proba_of(learner, X)).T
            if staged or index + 1 == len(weights):
                yield sums

    def _classes_of(self, decisions: Array) -> Array:
        return self.classes_[(decisions > 0).astype(np.intp) if decisions.ndim == 1 else decisions.argmax(1)]

    def _probabilities_of(self, decisions: Array) -> Array:
        if decisions.ndim == 1:
            return SOFTMAX.outputs(decisions[:, None] * np.array([-0.5, 0.5]))
        return SOFTMAX.outputs(decisions / max(self.n_classes_ - 1, 1))

    @on_snapshot
    def decision_function(self, X: Any) -> Array:
        """The weighted mean vote: (row,) for two classes, else (row, class)."""
        return next(self._decisions(X, staged=False))

    @on_snapshot
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """What `decision_function` gives after each round."""
        return self._decisions(X, staged=True)


@with_constructor
class AdaBoostRegressor(RegressorMixin, AdaBoost):
    """AdaBoost.R2: fits each learner to rows drawn by the earlier ones' errors, and takes a weighted median.

    Parameters
    ----------
    estimator
        The weak learner: any regressor. None is `hornbeam.classic.TreeRegressor(max_depth=3)`; that class
        is the fast one at any depth.
    n_estimators
        The most rounds. A perfect learner, or one whose mean loss reaches a half, ends the fit.
    learning_rate
        Shrinks each change of the weights.
    loss
        "linear", "square" or "exponential", of a row's error over the largest.
    random_state, n_jobs
        The seed of all draws, and threads (all cores if None).
    """

    ALLOWED: ClassVar[Allowed] = AdaBoost.ALLOWED | {"loss": [one_of(R2_LOSSES)]}
    _tree_type, _default_depth = TreeRegressor, 3

    loss: str = "linear"

    @on_snapshot
    def _subject(self) -> Subject:
        self._require_fit()
        return opaque(self, takes_features=self._has_own_trees())

    def _read_labels(self, y: Any, n_rows: int) -> Array:
        return inputs.read_targets(y, n_rows)

    def _tree_round(
        self, make_fitter: Callable[..., TreeFitter], labels: Array, weights: Weights
    ) -> NextRound:
        fitter, weights.targets = make_fitter(typical=np.ones(1), copies=True), labels
        counted = labels[weights.values > 0]
        fitter.expect(counted, float(np.median(counted)))

        def next_round(seed: int) -> tuple[Any, Reweighting]:
            tree, summary, leaf_of_row = fitter.fit(labels, bootstrap(weights.values, seed), seed)
            reweighting = weights.r2(leaf_of_row, summary[:, VALUE].copy(), self.loss, self.learning_rate)
            return self._member(tree, summary, seed), reweighting

        return next_round

    def _other_round(self, X: Any, labels: Array, weights: Weights) -> NextRound:
        rows, weights.targets = np.arange(len(labels), dtype=np.int32), labels

        def next_round(seed: int) -> tuple[Any, Reweighting]:
            # Shuffled, as a learner may go through its rows in order or hold out the last.
            drawn = np.repeat(rows, bootstrap(weights.values, seed).astype(np.intp))
            drawn, learner = np.random.RandomState(seed).permutation(drawn), self._seeded_copy(seed)
            learner.fit(inputs.take_rows(X, drawn), labels[drawn])
            predictions = _checked(learner.predict(X), len(rows))
            return learner, weights.r2(rows, predictions, self.loss, self.learning_rate)

        return next_round

    def _no_better_than_chance(self, first: Any) -> None:
        self.estimators_.append(first)  # alone, it is still the best that there is

    def _answers(self, X: Any) -> Iterator[Array]:
        """Yields the learners' predictions as (row, learner), for one range of rows after another."""
        self._require_fit()
        if self._has_own_trees():
            table, predictor = inputs.table_for(self, X), self._predictor(lambda summary: summary[:, VALUE:])
            return predictor.each(table, self._pool(table.n_rows * len(self.estimators_)))
        X = self._for_others(X)
        return iter([np.column_stack([_checked(each.predict(X), X.shape[0]) for each in self.estimators_])])

    def _medians(self, stretches: Any, n_learners: int | None = None) -> Array:
        weights = self._estimator_weights()[:n_learners]
        return np.concatenate([row_medians(part, weights, self._pool(8 * part.size)) for part in stretches])

    @on_snapshot
    def predict(self, X: Any) -> Array:
        """The weighted median of the learners' predictions."""
        return self._medians(self._answers(X))

    @on_snapshot
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        stretches = list(self._answers(X))
        return (self._medians(stretches, count + 1) for count in range(len(self.estimators_)))
