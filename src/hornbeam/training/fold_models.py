"""The folds' boosters, trained in step and shown to callbacks as one model."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from hornbeam.callback.stopping import rewrites_earlier_rounds
from hornbeam.core import Booster, DMatrix


class CVPack:
    """One fold: its two matrices and its booster, `bst`."""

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
        """Adds a round to the fold's booster."""
        self.bst.update(self.dtrain, iteration, fobj)

    def eval(self, iteration: int, feval: Callable[..., Any] | None, output_margin: bool) -> str:
        """The fold's training and test scores, as a line of text."""
        return self.bst.eval_set(self.watchlist, iteration, feval, output_margin)


class FoldModels:
    """The part of `Booster`'s interface that the loop and callbacks use. Each fold has its own data."""

    def __init__(self, cvfolds: list[CVPack], keep_best: bool = False) -> None:
        self.cvfolds = cvfolds
        self._copies_best = keep_best and any(rewrites_earlier_rounds(fold.bst) for fold in cvfolds)
        self._best: list[Booster] = []

    @contextmanager
    def working(self) -> Iterator[None]:
        """The folds take turns, so they share one set of threads, which then never has to sleep."""
        boosters = [fold.bst for fold in self.cvfolds]
        pools = [booster.working() for booster in boosters]
        try:
            for booster in boosters:
                booster.share_threads(pools[0])
            with pools[0]:
                yield
        finally:
            for booster, pool in zip(boosters, pools, strict=True):
                booster.share_threads(pool)

    def update(self, dtrain: None, iteration: int, fobj: Callable[..., Any] | None) -> None:
        for fold in self.cvfolds:
            fold.update(iteration, fobj)

    def evaluate(
        self, evals: Any, custom_metric: Callable[..., Any] | None, output_margin: bool
    ) -> list[tuple[str, str, tuple[float, float]]]:
        """Each score's mean and standard deviation over the folds."""
        by_fold = [fold.bst.evaluate(fold.watchlist, custom_metric, output_margin) for fold in self.cvfolds]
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
        return self.cvfolds[0].bst.num_boosted_rounds()

    @property
    def best_iteration(self) -> int:
        return self.cvfolds[0].bst.best_iteration

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=str(iteration))

    @property
    def best_score(self) -> float:
        return self.cvfolds[0].bst.best_score

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=str(score))


def _mean_and_spread(scores: list[float]) -> tuple[float, float]:
    # In plain Python, as NumPy's calls on so few numbers would cost a tenth of a small round.
    mean = sum(scores) / len(scores)
    return mean, math.hypot(*(score - mean for score in scores)) / math.sqrt(len(scores))
