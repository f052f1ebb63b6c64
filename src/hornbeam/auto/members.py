"""The models that are blended. Each is trained on every fold, and judged on the rows that it did not see.

A member learns what to add to the target's starting margins. Its folds train in step and stop together.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.auto.design import ALL_ROWS, Origin, TrainingDesign
from hornbeam.auto.folds import Folds
from hornbeam.auto.network import Network, NetworkSettings, Terms, Trainer
from hornbeam.auto.parts import LinearPart, NetworkPart, Part, WeightedTrees, bare_booster
from hornbeam.auto.recipes import ENCODED, LinearRecipe, NetworkRecipe, TreeRecipe
from hornbeam.auto.target import EvalMetric, Loss, Target
from hornbeam.auto.terms import Curves, SparseTerms, learn_curves
from hornbeam.callback.stopping import Patience
from hornbeam.core.booster import Booster
from hornbeam.data.features import Features, read_features
from hornbeam.data.info import Floats
from hornbeam.errors import XGBoostError
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.model.schema import Schema
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import explicit
from hornbeam.training.splits import RowIndices

# A check must lower the loss by this share of it, or of all its fall so far if that is less.
_LEAST_GAIN = 3e-4
_REFIT_ROUNDS = 1.1  # more rows bear more rounds
_MOST_SCALAR_OUTPUTS, _PROJECTED_OUTPUTS = 4, 5
_MOST_BAGGED_OUTPUTS = 12
_LEAST_REACH, _DEEPENING_REACH, _MOST_ADDED_DEPTH, _HIGHEST_RATE = 5, 25, 4, 0.25
# On the linear model's squared weights, against the summed loss.
_PENALTIES = 300, 100, 30, 10, 3, 1, 0.3, 0.1
_PASSES_PER_PENALTY = 6
_MOST_TERM_CELLS = 4 * 10**7


@dataclass(frozen=True)
class Course:
    """What a member learns from, and for how long it may."""

    design: TrainingDesign
    metric: EvalMetric | None
    pool: ThreadPool
    seed: int
    show: Callable[[str], None]
    deadline: float = math.inf
    reach: float = 0  # how much there is to learn, as the latest member of trees found it

    @property
    def target(self) -> Target:
        return self.design.target

    @property
    def folds(self) -> Folds:
        return self.design.folds

    def seed_for(self, fold: int) -> int:
        return (self.seed * 1009 + fold) % 2**63

    def loss(self, metric: EvalMetric | None = None) -> Loss:
        """The loss on the held rows, by which rounds and weights are chosen.

        In a series that wanders, the errors of rows far past a fold's training rows are large and mostly luck, and
        they all move together. So where folds test on later periods, the nearer rows count for more.
        """
        folds, held = self.folds, self.target.take(self.folds.held)
        if not folds.can_bag:
            relevance = folds.relevance(self.target.label if self.target.has_classes else None)
            held = replace(held, weight=relevance if held.weight is None else held.weight * relevance)
        return held.loss(metric)


class Member:
    """The constant, which adds nothing. It is also the base of the members that learn."""

    def __init__(self, course: Course, name: str = "constant") -> None:
        self.course, self.name, self.rounds = course, name, 0
        # Each held row's margins, from models that did not see it.
        self.held_out = np.zeros((len(course.folds.held), course.target.n_outputs))

    def parts(self, weight: float, deadline: float) -> list[Part | WeightedTrees]:
        """What predicts for the member, at this weight."""
        return []


class _Learning(Member, ABC):
    _seconds_per_row = 0.0  # of a fit up to `rounds`

    def _train(
        self, advance: Callable[[int], list[Floats]], step: int, least_wait: int, most_rounds: int
    ) -> None:
        """Has `advance(n)` add rounds to every fold and give their test rows' margins, until they stop improving.

        All the folds' rows are scored together, since one fold may be too small or lack a class. A member that
        diverges keeps its best state from before.
        """
        course, folds = self.course, self.course.folds
        loss = course.loss(course.metric)
        patience, first, began, done = Patience(least_wait), loss(self.held_out), time.monotonic(), 0
        n_rows = sum(len(training) for training, _ in folds.trained)
        while done < most_rounds and not patience.is_spent:
            if done and time.monotonic() >= course.deadline:
                break
            try:
                margins = folds.pooled(advance(count := step if done else 1))
            except XGBoostError:
                if self.name == "plain" and not done:  # no other member would fare better
                    raise
                break
            done += count
            if not np.isfinite(margins).all() or np.isnan(latest := loss(margins)):
                break
            if np.isfinite(first):
                patience.min_delta = _LEAST_GAIN * max(min(abs(latest), first - latest), 0)
            if patience.improves(latest, count):
                self.held_out, self.rounds, patience.rounds = margins, done, least_wait + done // 8
                self._keep()
                self._seconds_per_row = (time.monotonic() - began) / n_rows
            course.show(f"{self.name}, round {done:,}")

    def _keep(self) -> None:
        """Remembers the folds' models as they are now, which is the best so far."""

    def parts(self, weight: float, deadline: float) -> list[Part | WeightedTrees]:
        """What predicts for the member: its folds' models, and one that is fitted to all the rows.

        That refit has no held-out rows to answer to. So it is dropped unless it does at least as well on the held
        rows, which it has seen, as the folds' models did without seeing them.
        """
        if not self.rounds:
            return []
        folds, refit = self.course.folds, None
        if time.monotonic() + self._seconds_per_row * folds.n_rows < deadline:
            self.course.show(f"{self.name}, on all rows")
            try:
                refit, margins = self._refit()
                loss = self.course.target.take(folds.held).loss()
                limit = max(loss(self.held_out), loss(np.zeros_like(margins)))
                refit = refit if loss(margins) <= (loss(self.held_out) + limit) / 2 else None
            except XGBoostError:
                refit = None
        kept = list(range(folds.n_trained))
        if not (folds.can_bag and self._is_worth_bagging()):
            kept = [] if refit else [int(np.argmax([len(training) for training, _ in folds.trained]))]
        share = 0.0 if refit is None else self._refit_share(len(kept)) if kept else 1.0
        models = [(self._model(fold), weight * (1 - share) / len(kept)) for fold in kept]
        return self._joined(models + ([(refit, weight * share)] if refit else []))

    def _is_worth_bagging(self) -> bool:
        return True

    def _refit_share(self, n_folds: int) -> float:
        return 0.5

    @abstractmethod
    def _refit(self) -> tuple[Any, Floats]:
        """A model of all the rows, and its margins on the held ones."""

    @abstractmethod
    def _model(self, fold: int) -> Any:
        """A fold's model at the best round."""

    @abstractmethod
    def _joined(self, models: list[tuple[Any, float]]) -> list[Part | WeightedTrees]:
        """The parts that add up to these models, each times its weight."""


class _Boosters(_Learning):
    """A member whose model for each fold is a `Booster`."""

    def _start(self, params: dict[str, Any], schema: Schema, features: Features, fold: int) -> _Boosting:
        target, folds, n_outputs = self.course.target, self.course.folds, self.course.target.n_outputs
        learner: Forest | Linear = Forest()
        if params.get("booster") == "gblinear":
            learner = Linear(
                np.zeros((schema.n_features, n_outputs), np.float32), np.zeros(n_outputs, np.float32)
            )
        seed = self.course.seed_for(fold)
        fixed = {"seed": seed, "nthread": self.course.pool.size, "disable_default_eval_metric": True}
        params = explicit(target.units.params | params | fixed)
        base_score = target.units.objective.link.to_score(np.zeros(n_outputs))
        booster = Booster.from_model(Model(schema, learner, base_score, params), params)
        booster.share_threads(self.course.pool)
        if fold == ALL_ROWS:
            whole = target.matrix(features)
            return _Boosting(booster, whole, whole)
        training, test = (target.take(rows).matrix(features.take(rows)) for rows in folds.pairs[fold])
        return _Boosting(booster, training, test)


@dataclass
class _Boosting:
    booster: Booster
    training: DMatrix
    test: DMatrix

    def advance(self, n_rounds: int) -> Floats:
        """Adds rounds, and returns what the model adds to the test rows' starting margins."""
        self.booster.update_many(self.training, n_rounds)
        self.booster.evaluate([(self.test, "test")])  # from now on, its margins follow each new tree
        margins = self.booster.predict(self.test, output_margin=True, strict_shape=True)
        return np.subtract(margins, self.test.get_base_margin().reshape(margins.shape), dtype=np.float64)


class TreeMember(_Boosters):
    def __init__(self, course: Course, recipe: TreeRecipe) -> None:
        super().__init__(course, recipe.name)
        self._recipe, self._params = recipe, self._settings(recipe)
        n_folds = course.folds.n_trained
        runs = [self._begin(fold) for fold in range(n_folds)]
        most_rounds = 1500 + course.folds.n_rows // 5  # more rows bear more rounds
        self._train(lambda count: [run.advance(count) for run in runs], 5, 10, most_rounds)
        self._forests = [run.booster.model.forest("Blending").first_rounds(self.rounds) for run in runs]

    def _settings(self, recipe: TreeRecipe) -> dict[str, Any]:
        """The more there is to learn, the deeper the trees and the higher the rate, so that the work grows slowly."""
        course, params = self.course, dict(recipe.params)
        if not recipe.rate:
            return params
        n_doublings = math.frexp(course.reach / _DEEPENING_REACH)[1]
        params["max_depth"] += min(max(n_doublings, 0), _MOST_ADDED_DEPTH)
        if course.design.design.reader.sparse:
            params["extra_trees"] = False
        needed = max(course.reach / _strength(params) / _LEAST_REACH, 1)
        params["eta"] = min(recipe.rate * math.sqrt(needed), _HIGHEST_RATE)
        n_outputs = course.target.n_outputs
        if n_outputs > _MOST_SCALAR_OUTPUTS and not course.design.signs.any():
            params["multi_strategy"] = "multi_output_tree"
            params["multi_projection_ratio"] = min((_PROJECTED_OUTPUTS + 0.5) / n_outputs, 1.0)
            params["reg_lambda"] *= min(8 / n_outputs, 1)  # each class has only its share of a leaf's cover
        return params

    @property
    def reach(self) -> float:
        """How much it found to learn: the rounds that it needed, had they been ordinary trees at a rate of 1."""
        return self.rounds * self._params["eta"] * _strength(self._params)

    @property
    def is_hurried(self) -> bool:
        """Whether its rate was raised above its recipe's."""
        return self._params["eta"] > self._recipe.rate

    def _is_worth_bagging(self) -> bool:
        """With many classes, the folds' trees would make the model too large and too slow to score."""
        return self.course.target.n_outputs <= _MOST_BAGGED_OUTPUTS

    def _columns(self, fold: int) -> RowIndices:
        design = self.course.design
        if design.design.reader.sparse:
            return design.design.passed
        return design.columns(fold, self._recipe.origins, self._recipe.most_categories)

    def _begin(self, fold: int) -> _Boosting:
        design, columns, params = self.course.design, self._columns(fold), self._params
        if design.signs.any():
            signs = np.append(design.signs, 0)[np.minimum(columns, len(design.signs))]
            params = params | {"monotone_constraints": signs.tolist()}
        return self._start(params, design.schema(columns), design.features(fold, columns), fold)

    def gains(self) -> list[Floats]:
        """For each fold, the gain of the splits on each design column."""
        n_columns = len(self.course.design.design.sources)
        return [self._model(fold).gains(n_columns) for fold in range(len(self._forests))]

    def _refit(self) -> tuple[Any, Floats]:
        run = self._begin(ALL_ROWS)
        margins = run.advance(round(self.rounds * _REFIT_ROUNDS))[self.course.folds.held]
        return WeightedTrees(run.booster.model.forest("Blending"), self._columns(ALL_ROWS), 1.0), margins

    def _model(self, fold: int) -> WeightedTrees:
        return WeightedTrees(self._forests[fold], self._columns(fold), 1.0)

    def _joined(self, models: list[tuple[Any, float]]) -> list[Part | WeightedTrees]:
        return [replace(trees, weight=weight) for trees, weight in models]


def _strength(params: dict[str, Any]) -> float:
    """About how much one of these trees learns, beside an ordinary tree of depth 6."""
    return math.sqrt(2.0 ** (params.get("max_depth", 6) - 6)) * (0.6 if params.get("extra_trees") else 1)


def _smooth_columns(design: TrainingDesign) -> RowIndices:
    """The columns for members that cannot keep a constraint. Folds may differ, so only those that all may use."""
    columns = design.columns(ALL_ROWS, ENCODED)
    for fold in range(design.folds.n_trained):
        columns = np.intersect1d(columns, design.columns(fold, ENCODED))
    return np.setdiff1d(columns, np.flatnonzero(design.signs))


def _curves(
    design: TrainingDesign, columns: RowIndices, most_steps: int, most_terms: int, step_size: float
) -> Curves:
    """Only the user's numbers and the calendar get ramps, as many as `most_terms` has room for."""
    stepped = ~np.isin(columns, design.columns(ALL_ROWS, [Origin.STATISTIC]))
    most_terms = min(most_terms, _MOST_TERM_CELLS // design.folds.n_rows)
    n_steps = min(most_steps, most_terms // max(int(stepped.sum()), 1))
    return learn_curves(
        design.features(ALL_ROWS, columns), design.schema(columns), columns, stepped * n_steps, step_size
    )


def _terms_of(design: TrainingDesign, curves: Curves, columns: RowIndices, fold: int) -> Terms:
    """All the rows' terms for a fold's model.

    A curve is flat beyond the rows that it was laid out by. A fold that tests on later rows must find it flat there
    too, or its score would promise a trend that the final model does not follow.
    """
    terms = curves.matrix(design.features(fold, columns), columns)
    if fold != ALL_ROWS and not design.folds.can_bag:
        seen = terms[design.folds.pairs[fold][0]]
        terms.clip(seen.min(axis=0), seen.max(axis=0), out=terms)
    return terms


class LinearMember(_Boosters):
    """A ridge regression, whose penalty is relaxed for as long as that helps."""

    def __init__(self, course: Course, recipe: LinearRecipe) -> None:
        super().__init__(course, recipe.name)
        design = course.design
        self._columns = _smooth_columns(design)
        self._terms: Curves | SparseTerms
        if design.design.reader.sparse:
            if design.signs.any() or design.unused:
                return
            self._terms = SparseTerms.learn(design.inputs.features)
        else:
            self._terms = _curves(design, self._columns, 5, 300, 1.0)
        if not len(self._terms.sources):
            return
        self._runs = [self._begin(fold) for fold in range(course.folds.n_trained)]
        penalties = iter(_PENALTIES)
        self._train(lambda _: _relaxed(self._runs, next(penalties)), 1, 1, len(_PENALTIES))
        del self._runs

    def _begin(self, fold: int) -> _Boosting:
        if isinstance(self._terms, Curves):
            terms = read_features(_terms_of(self.course.design, self._terms, self._columns, fold))
        else:
            terms = self._terms.of(self.course.design.inputs.features)
        return self._start({"booster": "gblinear", "eta": 0.7}, Schema(terms.n_features), terms, fold)

    def _keep(self) -> None:
        self._learners = [run.booster.model.learner for run in self._runs]

    def _refit(self) -> tuple[Any, Floats]:
        run = self._begin(ALL_ROWS)
        for penalty in _PENALTIES[: self.rounds]:
            [margins] = _relaxed([run], penalty)
        return run.booster.model.learner, margins[self.course.folds.held]

    def _model(self, fold: int) -> Any:
        return self._learners[fold]

    def _joined(self, models: list[tuple[Any, float]]) -> list[Part | WeightedTrees]:
        coefficients, bias = (
            np.sum([getattr(learner, name) * np.float32(weight) for learner, weight in models], axis=0)
            for name in ("coefficients", "bias")
        )
        booster = bare_booster(Schema(len(coefficients)), Linear(coefficients, bias, 1), len(bias))
        return [LinearPart(self._terms, booster)]


def _relaxed(runs: Iterable[_Boosting], penalty: float) -> list[Floats]:
    for run in runs:
        run.booster.set_param("reg_lambda", penalty / run.training.num_row())
    return [run.advance(_PASSES_PER_PENALTY) for run in runs]


class NetworkMember(_Learning):
    def __init__(self, course: Course, recipe: NetworkRecipe) -> None:
        super().__init__(course, recipe.name)
        design, folds, n_rows = course.design, course.folds, course.folds.n_rows
        if design.design.reader.sparse:
            return
        self._columns = _smooth_columns(design)
        self._curves = _curves(design, self._columns, recipe.n_steps, recipe.most_terms, recipe.step_size)
        if not len(self._curves.sources):
            return
        width = recipe.width * (2 if n_rows >= 10_000 or course.target.n_outputs > 20 else 1)
        batch_rows = 32 if n_rows < 1500 else 64 if n_rows < 6000 else 128 if n_rows < 30000 else 256
        self._settings = NetworkSettings(
            (width, width), batch_rows, recipe.rate, recipe.decay, recipe.dropout
        )
        runs = [self._begin(fold, training) for fold, (training, _) in enumerate(folds.trained)]

        def epoch(fold: int) -> Floats:
            terms, trainer = runs[fold]
            trainer.train_epoch()
            self._latest[fold] = trainer.network()
            return self._latest[fold].margins(terms, folds.pairs[fold][1])

        self._latest: dict[int, Network] = {}
        with ThreadPoolExecutor(course.pool.size) as threads:
            each = map if course.pool.size == 1 else threads.map
            self._train(lambda _: list(each(epoch, range(len(runs)))), 1, 3, recipe.most_epochs)

    def _begin(self, fold: int, rows: RowIndices) -> tuple[Any, Trainer]:
        design = self.course.design
        terms = _terms_of(design, self._curves, self._columns, fold)
        return terms, Trainer(terms, design.target, rows, self._settings, self.course.seed_for(fold))

    def _keep(self) -> None:
        self._networks = dict(self._latest)

    def _refit_share(self, n_folds: int) -> float:
        return 2 / (n_folds + 2)  # networks differ by their draws, so each is worth averaging

    def _refit(self) -> tuple[Any, Floats]:
        terms, trainer = self._begin(ALL_ROWS, np.arange(self.course.folds.n_rows))
        for _ in range(self.rounds):
            trainer.train_epoch()
        network = trainer.network()
        return network, network.margins(terms, self.course.folds.held)

    def _model(self, fold: int) -> Any:
        return self._networks[fold]

    def _joined(self, models: list[tuple[Any, float]]) -> list[Part | WeightedTrees]:
        networks, weights = zip(*models, strict=True)
        return [NetworkPart(self._curves, list(networks), np.array(weights))]


MEMBER_TYPES: dict[type, Any] = {
    TreeRecipe: TreeMember,
    NetworkRecipe: NetworkMember,
    LinearRecipe: LinearMember,
}
