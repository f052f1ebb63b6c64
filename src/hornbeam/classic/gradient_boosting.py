"""Friedman's gradient boosting: fit a tree to the loss's negative gradient, then find the best step in each leaf."""

import copy
import time
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from hornbeam.boosting.starting import adapt_model
from hornbeam.classic import inputs
from hornbeam.classic.base import Ensemble, FileFormat, PredictorCache, member_seed
from hornbeam.classic.cart import VALUE, Grown, TreeFitter, features_per_node
from hornbeam.classic.inputs import BOOLEAN, NONE, Allowed, one_of, real, whole
from hornbeam.classic.losses import FriedmanLoss
from hornbeam.classic.sampling import subsample
from hornbeam.classic.scoring import EnsemblePredictor
from hornbeam.classic.subject import opaque, sum_of_trees
from hornbeam.classic.trees import LIMITS, TreeLimits, TreeRegressor, limits_of, normalised
from hornbeam.data.align import align, check_columns
from hornbeam.data.features import Features
from hornbeam.errors import XGBoostError
from hornbeam.estimators.base import on_draft, on_snapshot, with_constructor
from hornbeam.explain.subject import Subject
from hornbeam.jit.arrays import Array
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.model.model import Forest, Model
from hornbeam.model.tree import LEAF
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.fixed_point import NotFiniteError

HISTORIES = ("train_score_", "oob_scores_", "oob_improvement_")  # the attributes with an entry for each stage


class Stages:
    """Adds stages one at a time. After `advance`, the attributes hold the new stage's sample and losses."""

    def __init__(self, loss: FriedmanLoss, fitter: TreeFitter, rate: float, share: float, seed: int) -> None:
        self.loss, self._fitter, self._rate, self._share, self._seed = loss, fitter, rate, share, seed
        self.in_bag = loss.weights
        self.train_loss = self.oob_loss = self.oob_loss_before = np.nan
        loss.start_round()
        fitter.expect(loss.job.residuals[:, loss.weights > 0], hessian_factor=loss.hessian_factor)

    def advance(self, stage: int) -> list[tuple[Grown, int]]:
        """Fits one tree for each output, and returns each with its seed."""
        loss, n_outputs = self.loss, len(self.loss.job.margins)
        seeds = [member_seed(self._seed, stage * n_outputs + output) for output in range(n_outputs)]
        loss.start_round()
        if self._share < 1:
            self.in_bag, out_of_bag = subsample(loss.weights, self._share, seeds[0])
            self.oob_loss_before = loss.mean(out_of_bag)
        try:
            trees = [(self._add_tree(output, seed), seed) for output, seed in enumerate(seeds)]
            loss.assess()
            self.train_loss = loss.mean(self.in_bag)
            if not self.train_loss < np.inf:
                raise NotFiniteError
        except NotFiniteError:
            raise XGBoostError(
                f"Training diverged in stage {stage}: the loss is no longer finite. Lower `learning_rate`."
            ) from None
        if self._share < 1:
            self.oob_loss = loss.mean(out_of_bag)
        return trees

    def _add_tree(self, output: int, seed: int) -> Grown:
        grown = self._fitter.fit(self.loss.job.residuals[output], self.in_bag, seed)
        steps = self.loss.line_search(grown, self.in_bag)
        np.copyto(grown.summary[:, VALUE], steps, where=grown.tree.nodes["left"] == LEAF)
        self.loss.step(output, grown.leaf_of_row, self._rate * steps)
        return grown


def patience(loss: FriedmanLoss, held_out: Array, n_stages: int, tolerance: float) -> Callable[[], bool]:
    """scikit-learn's rule of stopping, which compares the held-out loss with the last few, and not with the best."""
    recent = [np.inf] * n_stages

    def is_spent() -> bool:
        latest = loss.mean(held_out)
        spent = not latest + tolerance < max(recent)
        recent[:] = *recent[1:], latest
        return spent

    return is_spent


class StagePrinter:
    """Prints every stage or, at `verbose` 1, stages 1 to 10, then every tenth to 100, and so on."""

    def __init__(self, verbose: int, first: int, stop: int, with_oob: bool) -> None:
        self._verbose, self._first, self._stop, self._began = verbose, first, stop, time.perf_counter()
        self._print("Iter", "Train Loss", *["OOB Improve"] * with_oob, "Remaining Time")

    def note(self, stage: int, *figures: float) -> None:
        done = stage + 1 - self._first
        if self._verbose > 1 or not done % 10 ** (len(str(done)) - 1):
            left = (time.perf_counter() - self._began) / done * (self._stop - stage - 1)
            to_go = f"{left / 60:.2f}m" if left > 60 else f"{left:.2f}s"
            self._print(str(stage + 1), *(f"{figure:.4f}" for figure in figures), to_go)

    def _print(self, first: str, *others: str) -> None:
        print(f"{first:>10}", *(f"{other:>16}" for other in others))


Monitor = Callable[[int, Any, dict[str, Any]], Any]


@with_constructor
class BoostingParameters(TreeLimits):
    loss: str = "squared_error"
    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    criterion: str = "friedman_mse"
    max_depth: int | None = 3
    init: Any = None
    verbose: int = 0
    warm_start: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4


class GradientBoosting(Ensemble, BoostingParameters):
    ALLOWED: ClassVar[Allowed] = {
        **Ensemble.ALLOWED,
        **LIMITS,
        "learning_rate": [real("[)", 0.0)],
        "n_estimators": [whole(1)],
        "subsample": [real("(]", 0.0, 1.0)],
        "criterion": [one_of({"friedman_mse", "squared_error", "deprecated"})],
        "verbose": [whole(0), BOOLEAN],
        "warm_start": [BOOLEAN],
        "validation_fraction": [real("()", 0.0, 1.0)],
        "n_iter_no_change": [whole(1), NONE],
        "tol": [real("[)", 0.0)],
    }
    _FITTED_PRIVATE = ("_schema", "_packed", "_seed", "_rates", "_intercept", "_loss_name")

    init_: Any
    estimators_: Array  # (stage, output)
    train_score_: Array
    oob_scores_: Array
    oob_improvement_: Array
    n_estimators_: int
    n_trees_per_iteration_: int
    _rates: Array  # by stage: the learning rate that it was added with
    _intercept: Array | None  # None if `init` is the user's estimator

    def _read_labels(self, y: Any, n_rows: int, weights: Array | None) -> Array:
        """Reads the labels as float64, and sets `n_trees_per_iteration_`."""
        raise NotImplementedError

    def _loss_type(self) -> type[FriedmanLoss]:
        raise NotImplementedError

    @on_draft
    def fit(self, X: Any, y: Any, sample_weight: Any = None, monitor: Monitor | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        `monitor(stage, estimator, variables)` is called after each stage, and stops the fit by returning
        True. `variables` holds `X`, `y`, `sample_weight`, `sample_mask` and `raw_predictions`. Its
        `estimator` is the one being fitted: this one keeps its earlier model until the fit ends.
        """
        self._check_parameters()
        resuming = self.warm_start and self.__sklearn_is_fitted__()
        if not resuming:
            self._forget_fit()
        with self._pool() as pool:
            features = inputs.training_features(X)
            given = inputs.read_weights(sample_weight, features.n_rows)
            self._loss_name = self.loss
            labels = self._read_labels(y, features.n_rows, given)
            if not resuming:
                self._seed = self._draw_seed()
            weights = np.ones(len(labels)) if given is None else given.copy()
            rows, held_out = self._hold_out(labels, weights)
            if resuming:
                margins = self._resume(X, features, weights, pool)
            else:
                margins = self._begin(X, features, labels, rows, given, weights)
            self.max_features_ = features_per_node(self.max_features, features.n_features)

            fitter = TreeFitter(features, self._schema, limits_of(self), pool, len(labels[rows]), given)
            loss = self._loss_type()(labels, margins, weights, getattr(self, "alpha", 0.5), pool)
            stages = Stages(loss, fitter, self.learning_rate, self.subsample, self._seed)
            variables = {"self": self, "X": X, "y": labels, "sample_weight": weights}
            self._add_stages(stages, held_out, monitor, variables)
        return self

    def _hold_out(self, labels: Array, weights: Array) -> tuple[Array | slice, Array | None]:
        """The training rows, and the held-out rows' weights. Held-out rows stay in the data, with `weights` 0."""
        if self.n_iter_no_change is None:
            return slice(None), None
        from sklearn.model_selection import train_test_split

        rows, others = train_test_split(
            np.arange(len(labels)),
            test_size=self.validation_fraction,
            stratify=labels if is_classifier(self) else None,
            random_state=self.random_state if isinstance(self.random_state, Integral) else self._seed,
        )
        if is_classifier(self) and len(np.unique(labels[rows])) < len(np.unique(labels)):
            raise XGBoostError(
                "The training data after the early stopping split lacks a class. Lower `validation_fraction`."
            )
        held_out = np.zeros(len(labels))
        held_out[others], weights[others] = weights[others], 0.0
        if not (weights.any() and held_out.any()):
            raise XGBoostError(
                "`validation_fraction` leaves one side with only rows of zero `sample_weight`."
            )
        return rows, held_out

    def _begin(
        self, X: Any, features: Features, labels: Array, rows: Any, given: Array | None, weights: Array
    ) -> Array:
        """Makes a model of no stages, and returns its margins."""
        self._schema, self._packed = inputs.new_schema(features, weights), PredictorCache()
        inputs.note_columns(self, X, features)
        self.estimators_ = np.empty((0, self.n_trees_per_iteration_), object)
        self.train_score_, self._rates, self.n_estimators_ = np.empty(0), np.empty(0), 0
        weighted = {} if given is None else {"sample_weight": given[rows]}
        if isinstance(self.init, str):
            self.init_, self._intercept = "zero", np.zeros(self.n_trees_per_iteration_)
        elif self.init is None:
            self._fit_constant(labels[rows], **weighted)
            self._intercept = self._init_margins(np.zeros((1, 1)))[:, 0]
        else:
            self.init_, self._intercept = clone(self.init, safe=False), None
            if weighted and not has_fit_parameter(self.init_, "sample_weight"):
                raise XGBoostError(
                    f"The initial estimator {type(self.init_).__name__} does not support sample weights."
                )
            self.init_.fit(inputs.take_rows(inputs.for_other_estimators(X), rows), labels[rows], **weighted)
        return self._starting_margins(X, features.n_rows)

    def _fit_constant(self, labels: Array, sample_weight: Array | None = None) -> None:
        self.init_ = self._loss_type().best_constant(getattr(self, "alpha", 0.5))
        self.init_.fit(np.zeros((len(labels), 1)), labels, sample_weight=sample_weight)

    def _resume(self, X: Any, features: Features, weights: Array, pool: ThreadPool) -> Array:
        """Readies the model for these rows, whose categories may be new, and returns its margins."""
        if self.n_estimators < len(self.estimators_):
            raise XGBoostError(
                f"With `warm_start`, `n_estimators`={self.n_estimators} cannot be less than the "
                f"{len(self.estimators_)} stages that the model has."
            )
        check_columns(inputs.checked_features(self, features), self._schema)
        forest = Forest([member._tree for member in self.estimators_.flat])
        model = adapt_model(
            Model(self._schema, forest, np.zeros(1), {}), DMatrix.borrowing(features, weight=weights)
        )
        if model.schema is not self._schema:
            assert isinstance(model.learner, Forest)
            self._schema, self.estimators_ = model.schema, self.estimators_.copy()
            for index, tree in enumerate(model.learner.trees):
                member = copy.copy(self.estimators_.flat[index])
                self.estimators_.flat[index] = member._hold(tree, member._summary, model.schema)
        margins = self._starting_margins(X, features.n_rows)
        return self._predictor().add(align(features, self._schema), margins, self._scales(), pool)

    def _add_stages(
        self, stages: Stages, held_out: Array | None, monitor: Monitor | None, variables: dict[str, Any]
    ) -> None:
        first, bagging, limits = len(self.estimators_), self.subsample < 1, limits_of(self)
        had_oob = first and hasattr(self, "oob_scores_") and self.oob_scores_[first - 1] != 0
        if bagging and not hasattr(self, "oob_scores_"):
            self.oob_scores_ = self.oob_improvement_ = np.zeros(first)
        self._resize(self.n_estimators)
        self._rates[first:] = self.learning_rate
        report = StagePrinter(self.verbose, first, self.n_estimators, bagging) if self.verbose else None
        is_spent = None
        if held_out is not None:
            is_spent = patience(stages.loss, held_out, self.n_iter_no_change or 0, self.tol)

        self.n_estimators_ = first
        for stage in range(first, self.n_estimators):
            for output, (grown, seed) in enumerate(stages.advance(stage)):
                member = TreeRegressor(**limits, random_state=seed, n_jobs=self.n_jobs)
                self.estimators_[stage, output] = member._hold(grown.tree, grown.summary, self._schema)
            self.n_estimators_, self.train_score_[stage] = stage + 1, stages.train_loss
            if bagging:
                before = self.oob_scores_[stage - 1] if had_oob or stage > first else stages.oob_loss_before
                self.oob_score_ = self.oob_scores_[stage] = stages.oob_loss
                self.oob_improvement_[stage] = before - stages.oob_loss
            if report:
                report.note(stage, stages.train_loss, *([self.oob_improvement_[stage]] if bagging else []))
            if monitor is not None:
                margins = stages.loss.job.margins.T.copy()
                news = {"i": stage, "raw_predictions": margins, "sample_mask": stages.in_bag > 0}
                if monitor(stage, self, variables | news):
                    break
            if is_spent and is_spent():
                break
        self._resize(self.n_estimators_)

    def _resize(self, n_stages: int) -> None:
        """Resizes the per-stage arrays. It makes new ones, so that a failed fit leaves the old ones intact."""
        for name in ("estimators_", "_rates", *HISTORIES):
            if (old := self.__dict__.get(name)) is not None:
                new = np.full((n_stages, *old.shape[1:]), None if old.dtype == object else 0, old.dtype)
                new[: len(old)] = old[:n_stages]
                setattr(self, name, new)

    def _init_margins(self, X: Any) -> Array:
        predictions = self.init_.predict_proba(X) if is_classifier(self) else self.init_.predict(X)
        return np.array(self._loss_type().link(np.asarray(predictions, np.float64)), order="C")

    def _starting_margins(self, X: Any, n_rows: int) -> Array:
        if self._intercept is not None:
            return np.repeat(self._intercept[:, None], n_rows, axis=1)
        margins = self._init_margins(inputs.for_other_estimators(X, self.init_, self._schema.names))
        if margins.shape != (self.n_trees_per_iteration_, n_rows) or not np.isfinite(margins).all():
            raise XGBoostError("`init` must give one finite prediction for each row, or each row and class.")
        return margins

    def _members(self) -> list[TreeRegressor]:
        self._require_fit()
        return self.estimators_[: self.n_estimators_].ravel().tolist()

    def _predictor(self) -> EnsemblePredictor:
        members = self._members()

        def make() -> EnsemblePredictor:
            values = [member._summary[:, VALUE:] for member in members]
            trees = [member._tree for member in members]
            return EnsemblePredictor(trees, values, self._schema, self.n_trees_per_iteration_)

        return self._packed.predictor(members, make)

    def _scales(self) -> Array:
        return np.repeat(self._rates, self.n_trees_per_iteration_)

    @on_snapshot
    def _subject(self) -> Subject:
        members = self._members()
        if self._intercept is None:
            return opaque(self, takes_features=False)
        values = [
            member._summary[:, VALUE:] * rate for member, rate in zip(members, self._scales(), strict=False)
        ]
        scale = "margin" if is_classifier(self) else "prediction"
        return sum_of_trees(self, members, values, self._intercept, scale, n_counted=len(members))

    def _margins(self, X: Any) -> Array:
        """The margins after the last stage, as (output, row)."""
        predictor, table = self._predictor(), inputs.table_for(self, X)
        with self._pool(table.n_rows * self.estimators_.size) as pool:
            return predictor.add(table, self._starting_margins(X, table.n_rows), self._scales(), pool)

    def _staged_margins(self, X: Any) -> Iterator[Array]:
        predictor, table = self._predictor(), inputs.table_for(self, X)
        margins = self._starting_margins(X, table.n_rows)
        return predictor.add_by_round(table, margins, self._scales(), self._pool(table.n_rows))

    @on_snapshot
    def apply(self, X: Any) -> Array:
        """The node that each row ends in: (row, stage, tree of the stage)."""
        predictor, table = self._predictor(), inputs.table_for(self, X)
        leaves = predictor.predictor.leaves(table, self._pool(table.n_rows * self.estimators_.size))
        width = self.n_trees_per_iteration_
        return leaves.reshape(table.n_rows, leaves.shape[1] // width, width).astype(np.float64)

    @property
    @on_snapshot
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in the trees' squared error."""
        return normalised(sum(member._falls_in_impurity() for member in self._members()))  # type: ignore[arg-type]

    def _file_format(self) -> FileFormat:
        from hornbeam.classic.saving import load_gradient_boosting, save_gradient_boosting

        return save_gradient_boosting, load_gradient_boosting
