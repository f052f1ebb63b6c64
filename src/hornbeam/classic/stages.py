"""Friedman's loop: fit a tree to the loss's negative gradient, then search for the best step in each leaf."""

import time
from collections.abc import Callable

import numpy as np

from hornbeam.classic.base import member_seed
from hornbeam.classic.growing import Grown, TreeFitter
from hornbeam.classic.losses import FriedmanLoss
from hornbeam.classic.nodes import VALUE
from hornbeam.classic.sampling import subsample
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array
from hornbeam.model.tree import LEAF
from hornbeam.tree.fixed_point import NotFiniteError

HISTORIES = ("train_score_", "oob_scores_", "oob_improvement_")  # the attributes with an entry for each stage


class Stages:
    """After `advance`, the attributes describe the stage that it added."""

    def __init__(self, loss: FriedmanLoss, fitter: TreeFitter, rate: float, share: float, seed: int) -> None:
        self.loss, self._fitter, self._rate, self._share, self._seed = loss, fitter, rate, share, seed
        self.in_bag = loss.weights
        self.train_loss = self.oob_loss = self.oob_loss_before = np.nan
        loss.start_round()
        fitter.expect(loss.job.residuals[:, loss.weights > 0], hessian_factor=loss.hessian_factor)

    def advance(self, stage: int) -> list[tuple[Grown, int]]:
        """One tree for each output, with its seed."""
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
    """Says, after each stage, whether the held-out loss has failed to beat any of the last few."""
    recent = [np.inf] * n_stages

    def is_spent() -> bool:
        latest = loss.mean(held_out)
        spent = not latest + tolerance < max(recent)
        recent[:] = *recent[1:], latest
        return spent

    return is_spent


class Report:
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
