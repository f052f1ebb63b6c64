"""Which rows validate which models."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from hornbeam.auto.target import RowIndices, Target
from hornbeam.errors import XGBoostError
from hornbeam.params.kinds import checked_count
from hornbeam.training.splits import Fold, given_folds, units_of_groups

# Past this many rows, a tenth of them validates well enough, and one model is nearly as good as several.
MANY_ROWS = 50_000
N_FOLDS, N_FOLDS_OF_MANY_ROWS = 5, 10


@dataclass(frozen=True)
class Folds:
    """All the pairs keep target statistics honest. Only the first `n_trained` get a model."""

    pairs: list[Fold]
    n_trained: int
    n_rows: int

    @property
    def trained(self) -> list[Fold]:
        return self.pairs[: self.n_trained]

    @cached_property
    def held(self) -> RowIndices:
        """The rows that some model does not see."""
        return np.unique(np.concatenate([test for _, test in self.trained]))

    @property
    def can_bag(self) -> bool:
        """Models that saw only part of the rows open to them, such as an early period, would drag down the rest."""
        return all(len(training) + len(test) == self.n_rows for training, test in self.trained)


class Validation:
    """The folds that `cv` and `groups` ask for. `kept` lists the rows of non-zero weight among `n_given`."""

    def __init__(
        self, cv: Any, groups: Any, target: Target, kept: RowIndices, n_given: int, seed: int
    ) -> None:
        self._n_rows, self._seed, self._fixed = len(kept), seed, None
        self._classes = target.label if target.n_classes else np.zeros(len(kept))
        self._groups = None if groups is None else units_of_groups(groups, n_given, kept)
        if cv is not None and not isinstance(cv, Integral):
            pairs = _given_pairs(cv, groups, target, kept, n_given)
            self._fixed = Folds(pairs, len(pairs), self._n_rows)
            return
        n_units = self._n_rows if self._groups is None else int(self._groups.max()) + 1
        if n_units < 2:
            raise XGBoostError("Validation needs at least 2 groups, but `groups` names only one.")
        if cv is not None and checked_count("cv", cv, 2) > n_units:
            raise XGBoostError(f"`cv` is {cv}, but there are only {n_units} rows or groups.")
        many = cv is None and self._n_rows > MANY_ROWS
        self._n_folds = min(int(cv or (N_FOLDS_OF_MANY_ROWS if many else N_FOLDS)), n_units)
        if many:
            self._fixed = Folds(self.folds(0).pairs, 1, self._n_rows)

    def folds(self, draw: int) -> Folds:
        """Where the choice is ours, each draw deals the rows afresh, which makes the models differ more."""
        if self._fixed:
            return self._fixed
        return self._dealt(np.arange(self._n_rows), self._n_folds, draw)

    def among(self, rows: RowIndices) -> Folds:
        """Folds of just these rows, which keep groups whole if there are enough of them."""
        if len(rows) < 2:
            raise XGBoostError("`cv` must hold out at least 2 rows.")
        return self._dealt(rows, N_FOLDS, 2**16)

    def _dealt(self, rows: RowIndices, n_folds: int, draw: int) -> Folds:
        random = np.random.RandomState([self._seed % 2**32, draw])
        groups = None if self._groups is None else np.unique(self._groups[rows], return_inverse=True)[1]
        if groups is None or not groups.any():
            order = random.permutation(len(rows))
            order = order[np.argsort(self._classes[rows][order], kind="stable")]
            fold_of = np.argsort(order) % n_folds
        else:
            fold_of = random.permutation(groups.max() + 1)[groups] % n_folds
        pairs = [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in np.unique(fold_of)]
        return Folds(pairs, len(pairs), len(rows))


def _given_pairs(cv: Any, groups: Any, target: Target, kept: RowIndices, n_given: int) -> list[Fold]:
    label = np.full(n_given, target.label[0])
    label[kept] = target.label
    try:
        units = None if groups is None else units_of_groups(groups, n_given)
        given = given_folds(cv, n_given, units, label)
    except (XGBoostError, TypeError) as error:
        raise XGBoostError(f"`cv` gave no usable folds: {str(error).replace('`folds`', '`cv`')}") from None
    place = np.full(n_given, -1)
    place[kept] = np.arange(len(kept))
    pairs = []
    for number, sides in enumerate(given):
        training, test = (np.setdiff1d(place[side], -1) for side in sides)
        if len(shared := np.intersect1d(training, test, assume_unique=True)):
            raise XGBoostError(f"Fold {number} of `cv` both trains and tests on row {kept[shared[0]]}.")
        if len(training) and len(test):
            pairs.append((training, test))
    if not pairs:
        raise XGBoostError("No fold of `cv` has rows of non-zero weight on both sides.")
    return pairs
