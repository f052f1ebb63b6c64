"""The models that are blended. Each is trained on every fold, and judged on the rows that it did not see."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.auto.folds import Folds
from hornbeam.auto.recipes import Recipe
from hornbeam.auto.target import Floats, Metric, RowIndices, Target
from hornbeam.core import Booster, DMatrix
from hornbeam.data.features import Features
from hornbeam.parallel.thread_pool import ThreadPool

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
