"""The folds of `cv`, and their boosters as one model."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event
from typing import Any, Self

from hornbeam.callback.stopping import rewrites_earlier_rounds
from hornbeam.core import Booster, DMatrix
from hornbeam.core.booster import BestRound
from hornbeam.numerics.integers import ceil_div
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads

SHARED_ROWS = 1 << 15  # with more rows than this for each thread, all threads do well to share one tree
MOST_AHEAD = 32  # rounds

Scores = list[tuple[str, str, float]]


class CVPack:
    """One fold: `dtrain`, `dtest`, and a booster `bst`, which takes `param` and `custom_objective`."""

    def __init__(
        self, dtrain: DMatrix, dtest: DMatrix, param: Any, *, custom_objective: bool = False
    ) -> None:
        self.dtrain = dtrain
        self.dtest = dtest
        self.watchlist = [(dtrain, "train"), (dtest, "test")]
        self.bst = Booster(param, [dtrain, dtest], custom_objective=custom_objective)

    def __getattr__(self, name: str) -> Any:
        if name == "bst":  # not there yet, while unpickling
            raise AttributeError(name)
        return getattr(self.bst, name)

    def update(self, iteration: int, fobj: Callable[..., Any] | None) -> None:
        """Adds a round to the fold's booster. `iteration` and `fobj` are as for `Booster.update`."""
        self.bst.update(self.dtrain, iteration, fobj)

    def eval(self, iteration: int, feval: Callable[..., Any] | None, output_margin: bool) -> str:
        """The fold's training and test scores, as `Booster.eval_set` gives them for these arguments."""
        return self.bst.eval_set(self.watchlist, iteration, feval, output_margin)


class FoldModels(BestRound):
    """The folds' boosters as one model, with the part of `Booster`'s interface that the loop and callbacks use."""

    def __init__(self, cvfolds: list[CVPack], keep_best: bool = False) -> None:
        self.cvfolds = cvfolds
        self._copies_best = keep_best and any(rewrites_earlier_rounds(fold.bst) for fold in cvfolds)
        self._best: list[Booster] = []
        # The folds' scores for each round that they have run ahead, and for the present one if it was among those.
        self._ahead: deque[tuple[Scores, ...]] = deque()
        self._scores: tuple[Scores, ...] | None = None
        self._n_at_once: int | None = None  # how many folds train side by side

    @contextmanager
    def working(self) -> Iterator[None]:
        """Makes the folds share one thread pool. They take turns, so its threads never have to sleep."""
        try:
            self._n_threads = resolve_threads(self.cvfolds[0].bst.params.nthread)
            with ThreadPool(self._n_threads) as pool:
                for fold in self.cvfolds:
                    fold.bst.share_threads(pool)
                yield
        finally:
            self._ahead, self._scores, self._n_at_once = deque(), None, None
            for fold in self.cvfolds:
                fold.bst.share_threads(None)

    def run_ahead(self, n_rounds: int) -> None:
        """Trains and scores small folds side by side, for rounds that are sure to be asked for.

        That spares the threads from waiting for each other within a tree, and for Python between trees.
        """
        self._n_at_once = self._n_at_once or self._divide_threads()
        if not self._ahead and self._n_at_once > 1:
            self._ahead.extend(_side_by_side(self.cvfolds, min(n_rounds, MOST_AHEAD), self._n_at_once))

    def _divide_threads(self) -> int:
        """Gives each fold its own share of the threads, if that pays. Returns how many folds then train at once."""
        n_at_once, first = min(self._n_threads, len(self.cvfolds)), self.cvfolds[0]
        is_large = first.dtrain.num_row() > SHARED_ROWS * self._n_threads
        if n_at_once == 1 or is_large or self._copies_best:
            return 1
        for fold in self.cvfolds:
            fold.bst.share_threads(ThreadPool(self._n_threads // n_at_once))
        return n_at_once

    def update(self, dtrain: None, iteration: int, fobj: Callable[..., Any] | None) -> None:
        self._scores = self._ahead.popleft() if self._ahead else None
        for fold in () if self._scores else self.cvfolds:
            fold.update(iteration, fobj)

    def evaluate(
        self, evals: Any, custom_metric: Callable[..., Any] | None, output_margin: bool
    ) -> list[tuple[str, str, tuple[float, float]]]:
        """Each score's mean and standard deviation over the folds."""
        by_fold = self._scores or [
            fold.bst.evaluate(fold.watchlist, custom_metric, output_margin) for fold in self.cvfolds
        ]
        return [
            (alike[0][0], alike[0][1], _mean_and_spread([score for _, _, score in alike]))
            for alike in zip(*by_fold, strict=True)
        ]

    def eval(self, iteration: int, feval: Callable[..., Any] | None, output_margin: bool) -> list[str]:
        return [fold.eval(iteration, feval, output_margin) for fold in self.cvfolds]

    def reset(self) -> Self:
        for fold in self.cvfolds:
            fold.bst.reset()
        return self

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def set_attr(self, **attributes: str | None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)
        if self._copies_best and attributes.get("best_iteration") == str(self.num_boosted_rounds() - 1):
            self._best = [fold.bst.copy() for fold in self.cvfolds]

    def best_boosters(self) -> list[Booster]:
        """Each fold's booster as it was after `best_iteration`. Needs `keep_best`."""
        boosters = self._best or [fold.bst[: self.best_iteration + 1] for fold in self.cvfolds]
        for booster, fold in zip(boosters, self.cvfolds, strict=True):
            booster.set_attr(**fold.bst.attributes())
        return boosters

    def attr(self, key: str) -> str | None:
        return self.cvfolds[0].bst.attr(key)

    def num_boosted_rounds(self) -> int:
        return self.cvfolds[0].bst.num_boosted_rounds() - len(self._ahead)


def _side_by_side(folds: list[CVPack], n_rounds: int, n_at_once: int) -> Iterator[tuple[Scores, ...]]:
    """Adds rounds to the folds, and gives each round's scores. Short turns keep all the threads busy to the end."""
    scores: list[list[Scores]] = [[] for _ in folds]
    waiting, turn, abandoned = deque(zip(folds, scores, strict=True)), ceil_div(n_rounds, n_at_once), Event()

    def take_turns() -> None:
        while not abandoned.is_set():
            try:
                fold, own = waiting.popleft()
            except IndexError:
                return
            with fold.bst.working():
                _take_turn(fold, own, min(turn, n_rounds - len(own)), abandoned)
            if len(own) < n_rounds:
                waiting.append((fold, own))

    with ThreadPoolExecutor(n_at_once - 1) as executor:
        try:
            others = [executor.submit(copy_context().run, take_turns) for _ in range(n_at_once - 1)]
            take_turns()
            for other in others:
                other.result()
        finally:
            abandoned.set()
    return zip(*scores, strict=True)


def _take_turn(fold: CVPack, scores: list[Scores], n_rounds: int, abandoned: Event) -> None:
    for _ in range(n_rounds):
        if abandoned.is_set():
            return
        fold.update(0, None)
        scores.append(fold.bst.evaluate(fold.watchlist))


def _mean_and_spread(scores: list[float]) -> tuple[float, float]:
    # In plain Python, as NumPy's calls on so few numbers would cost a tenth of a small round.
    mean = sum(scores) / len(scores)
    return mean, math.hypot(*(score - mean for score in scores)) / math.sqrt(len(scores))
