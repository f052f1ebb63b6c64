"""The models that are blended. Each is trained on every fold, and judged on the rows that it did not see."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.auto.folds import MANY_ROWS, Folds
from hornbeam.auto.target import Floats, Metric, RowIndices, Target
from hornbeam.core import Booster, DMatrix
from hornbeam.data.features import Features
from hornbeam.model.model import Forest, Linear, Model
from hornbeam.model.tree import LEAF
from hornbeam.objectives import make_objective
from hornbeam.parallel.thread_pool import ThreadPool


@dataclass(frozen=True)
class Recipe:
    name: str
    most_rounds: int
    params: dict[str, Any]
    bins: tuple[int, ...] = (256,)  # the models take these in turn, so that their average has finer steps

    def for_rows(self, n_rows: int) -> "Recipe":
        """Many rows bear longer steps, which keep the rounds few."""
        if n_rows <= MANY_ROWS:
            return self
        return replace(self, params=self.params | {"eta": 2 * self.params["eta"]}, bins=(256,))


_SMALL_LEAVES = {"min_child_weight": 0.01, "reg_lambda": 0.3}
SHALLOW = Recipe(
    "shallow",
    1000,
    _SMALL_LEAVES | {"eta": 0.12, "max_depth": 4, "subsample": 0.8, "colsample_bynode": 0.5},
)
DEEP = Recipe(
    "deep",
    1000,
    _SMALL_LEAVES
    | {
        "eta": 0.06,
        "max_depth": 8,
        "subsample": 0.3,
        "sampling_method": "gradient_based",
        "colsample_bynode": 0.7,
    },
    bins=(61, 97, 127, 181, 251),
)
# For the size of the errors, which sets an interval's width.
SPREAD = Recipe(
    "spread",
    150,
    {
        "eta": 0.1,
        "max_depth": 3,
        "subsample": 0.7,
        "colsample_bynode": 0.5,
        "min_child_weight": 10,
        "reg_lambda": 10,
    },
    bins=(32,),
)


@dataclass(frozen=True)
class Method:
    """Every part of the method, so that the benchmark can measure what each is worth."""

    trees: tuple[Recipe, ...] = (SHALLOW, DEEP)
    linear: bool = True
    statistics: bool = True
    pairs: bool = True
    refit: bool = True
    fitted_blend: bool = True


def intercept_of(booster: Booster) -> Floats:
    return make_objective(booster.params).to_margin(booster.model.base_score)


def merged(parts: list[tuple[Booster, float]]) -> Booster:
    """The weighted sum of boosters with one schema, without their intercepts. Its output is that margin."""
    first = parts[0][0].model
    learner: Forest | Linear
    if isinstance(first.learner, Linear):
        [(_, weight)] = parts
        coefficients, bias = (
            each * np.float32(weight) for each in (first.learner.coefficients, first.learner.bias)
        )
        learner = replace(first.learner, coefficients=coefficients, bias=bias)
    else:
        forests = [(booster.model.forest("Merging"), float(np.float32(weight))) for booster, weight in parts]
        trees = [tree for forest, _ in forests for tree in forest.trees]
        learner = Forest(
            trees=trees,
            outputs=[output for forest, _ in forests for output in forest.outputs],
            round_starts=list(range(0, len(trees) + 1, first.n_outputs)),
            scales=[weight for forest, weight in forests for _ in forest.trees],
        )
    params = {"objective": "reg:squarederror", "num_target": first.n_outputs}
    params |= {"booster": "gblinear"} if isinstance(learner, Linear) else {}
    model = Model(first.schema, learner, np.zeros(first.n_outputs), params, float64_output=True)
    return Booster.from_model(model, params)


def gain_shares(parts: list[tuple[Booster, float]]) -> Floats:
    """Each design column's share of the gain of all splits, times the boosters' total weight."""
    n_features = parts[0][0].num_features()
    shares = np.zeros(n_features)
    for booster, weight in parts:
        trees = booster.model.forest("Importance").trees
        nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
        splits = nodes[nodes["left"] != LEAF]
        gains = np.bincount(splits["feature"], splits["gain"], n_features)
        shares += weight * gains / (gains.sum() or 1.0)
    return shares


_ROUNDS_PER_CHECK = 10
_REFIT_ROUNDS = 1.1  # more rows bear more rounds
_PENALTIES = (300, 100, 30, 10, 3, 1, 0.3)  # on the linear model's squared weights, against the summed loss
_PASSES_PER_PENALTY = 8


@dataclass(frozen=True)
class CVTask:
    """What a member learns from."""

    design: Callable[[Folds, RowIndices | None], Features]  # every row, as a model of the given rows sees it
    target: Target
    folds: Folds
    metric: Metric | None
    pool: ThreadPool
    seed: int

    def start(self, params: dict[str, Any]) -> Booster:
        """A booster with no rounds. All that continue from it read the columns alike, and so can be merged."""
        matrix = self.target.matrix(self.design(self.folds, None))
        return Booster(
            self.target.params | params | {"nthread": self.pool.size}, [matrix], custom_objective=False
        )

    def matrices(self) -> Iterator[tuple[DMatrix, DMatrix]]:
        for training, test in self.folds.trained:
            design = self.design(self.folds, training)
            yield (
                self.target.take(training).matrix(design.take(training)),
                DMatrix.borrowing(design.take(test)),
            )


class Member:
    name: str
    held_out: Floats  # (held rows, outputs): margins from models that did not see the row
    rounds: int

    def __init__(self, task: CVTask, start: Booster) -> None:
        self._task, self._start, self._best = task, start, math.inf
        self._loss = task.target.take(task.folds.held).loss(task.pool, task.metric)
        self._times_held = np.bincount(np.concatenate([test for _, test in task.folds.trained]))

    def _booster(self, params: dict[str, Any], *matrices: DMatrix) -> Booster:
        booster = Booster(
            params | {"disable_default_eval_metric": True}, matrices, self._start, custom_objective=False
        )
        booster.share_threads(self._task.pool)
        return booster

    def _improves(self, boosters: list[Booster], tests: list[DMatrix]) -> bool:
        """Scores all the folds' rows together, since one fold may be too small or lack a class."""
        folds = self._task.folds
        sums = np.zeros((folds.n_rows, self._task.target.n_outputs))
        for booster, test, (_, rows) in zip(boosters, tests, folds.trained, strict=True):
            booster.evaluate([(test, "test")])  # from now on, its margins follow each new tree
            sums[rows] += booster.predict(test, output_margin=True, strict_shape=True)
        margins = sums[folds.held] / self._times_held[folds.held, None]
        loss = self._loss(margins)
        if improves := loss < self._best or not hasattr(self, "held_out"):
            self._best, self.held_out = loss, margins
        return improves

    def _all_rows(self) -> DMatrix:
        return self._task.target.matrix(self._task.design(self._task.folds, None))


class TreeMember(Member):
    """The folds' boosters grow in step, and all stop at the round that is best for them together."""

    def __init__(self, task: CVTask, start: Booster, recipe: Recipe, deadline: float) -> None:
        super().__init__(task, start)
        self.name, self._recipe = recipe.name, recipe
        trainings, tests = map(list, zip(*task.matrices(), strict=True))
        boosters = [
            self._booster(self._params(k), *pair) for k, pair in enumerate(zip(trainings, tests, strict=True))
        ]
        began, done, self.rounds = time.monotonic(), 0, 0
        while done < min(recipe.most_rounds, 20 + self.rounds * 9 // 8):
            # A check after the first round keeps a tight budget, and lets pure noise stop at once.
            step = _ROUNDS_PER_CHECK - done % _ROUNDS_PER_CHECK if done else 1
            for booster, training in zip(boosters, trainings, strict=True):
                for index in range(done, done + step):
                    booster.update(training, index)
            done += step
            if self._improves(boosters, tests):
                self.rounds = done
            if time.monotonic() >= deadline:
                break
        self._seconds_per_row_and_round = (
            (time.monotonic() - began) / done / sum(m.num_row() for m in trainings)
        )
        self._boosters = [booster[: self.rounds] for booster in boosters]

    def _params(self, model: int) -> dict[str, Any]:
        bins = self._recipe.bins
        seed = (self._task.seed * 1009 + model) % 2**63
        return self._recipe.params | {
            "seed": seed,
            "max_cat_to_onehot": 4,
            "max_bin": bins[model % len(bins)],
        }

    def finish(self, refit: bool, deadline: float) -> list[tuple[Booster, float]]:
        """Boosters with their shares: half for the folds' together, and half for one that sees every row."""
        folds, bag = self._task.folds, self._boosters
        rounds = int(self.rounds * _REFIT_ROUNDS)
        in_time = time.monotonic() + self._seconds_per_row_and_round * folds.n_rows * rounds < deadline
        if not folds.can_bag:
            bag = [bag[int(np.argmax([len(training) for training, _ in folds.trained]))]]
        if not (refit and in_time):
            return [(booster, 1 / len(bag)) for booster in bag]
        matrix = self._all_rows()
        whole = self._booster(self._params(-1), matrix)
        for index in range(rounds):
            whole.update(matrix, index)
        return [(whole, 0.5), *((each, 0.5 / len(bag)) for each in bag)] if folds.can_bag else [(whole, 1.0)]


class Ridge(Member):
    """A linear model, whose penalty is relaxed for as long as that helps."""

    name = "linear"

    def __init__(self, task: CVTask, deadline: float) -> None:
        super().__init__(task, task.start({"booster": "gblinear", "eta": 0.7}))
        trainings, tests = map(list, zip(*task.matrices(), strict=True))
        boosters = [self._booster({}, training) for training in trainings]
        self._n_penalties = self.rounds = 0
        for penalty in _PENALTIES:
            for booster, training in zip(boosters, trainings, strict=True):
                _relax(booster, training, penalty)
            if not self._improves(boosters, tests):
                break
            self._n_penalties += 1
            self.rounds += _PASSES_PER_PENALTY
            if time.monotonic() >= deadline:
                break

    def finish(self) -> Booster:
        """A model of every row."""
        matrix = self._all_rows()
        booster = self._booster({}, matrix)
        for penalty in _PENALTIES[: self._n_penalties]:
            _relax(booster, matrix, penalty)
        return booster


def _relax(booster: Booster, matrix: DMatrix, penalty: float) -> None:
    booster.set_param("reg_lambda", penalty / matrix.num_row())
    for index in range(_PASSES_PER_PENALTY):
        booster.update(matrix, index)
