"""Gradient boosting in plain NumPy, to be read. The tests check that Hornbeam gives the same trees.

Nothing else in the package uses it. It leaves out categories, constraints and everything that is there for speed.

A model predicts a *margin* for each row: an intercept plus one leaf value from each tree. Each round looks at
how the loss would change if the margins moved, and grows a tree that moves them the right way.

>>> import numpy as np
>>> X, y = np.array([[1.0], [2.0], [3.0], [np.nan]]), np.array([0.0, 0.0, 8.0, 8.0])
>>> model = fit(X, y, squared_error, Settings(n_rounds=1, learning_rate=1.0, l2=0.0), intercept=4.0)
>>> model.trees[0]
Split(feature=0, threshold=3.0, missing_left=False, left=Leaf(value=-4.0), right=Leaf(value=4.0))
>>> model.margins(X)
array([0., 0., 8., 8.])
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A loss gives each row's gradient and hessian: its first and second derivatives with respect to the margin.
LossFunction = Callable[[Floats, Floats], tuple[Floats, Floats]]


def squared_error(margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """The derivatives of (margin - label)^2 / 2."""
    return margins - labels, np.ones_like(margins)


def logistic(margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """The derivatives of the log loss, where a margin is the log of the odds that the label is 1."""
    probabilities = 1 / (1 + np.exp(-margins))
    return probabilities - labels, probabilities * (1 - probabilities)


@dataclass(frozen=True)
class Settings:
    n_rounds: int = 10
    learning_rate: float = 0.3
    max_depth: int = 6
    max_bin: int = 256
    l2: float = 1.0  # the penalty on a leaf's squared weight
    min_child_weight: float = 1.0  # the least sum of hessians in a leaf
    min_split_gain: float = 0.0
    subsample: float = 1.0  # the share of the rows that each tree sees
    seed: int = 0


@dataclass(frozen=True)
class Leaf:
    value: float

    def values(self, X: Floats) -> Floats:
        return np.full(len(X), self.value)


@dataclass(frozen=True)
class Split:
    """A row goes left if its value of the feature is below the threshold."""

    feature: int
    threshold: float
    missing_left: bool
    left: Leaf | Split
    right: Leaf | Split

    def values(self, X: Floats) -> Floats:
        """The value of each row's leaf."""
        goes_left = _goes_left(X[:, self.feature], self.threshold, self.missing_left)
        return np.where(goes_left, self.left.values(X), self.right.values(X))


@dataclass(frozen=True)
class ReferenceModel:
    intercept: float
    trees: list[Leaf | Split]

    def margins(self, X: Floats) -> Floats:
        return sum((tree.values(X) for tree in self.trees), np.full(len(X), self.intercept))


def fit(
    X: Floats, labels: Floats, loss: LossFunction, settings: Settings, intercept: float
) -> ReferenceModel:
    """Boosts trees on the rows of `X`, in which NaN is a missing value."""
    edges = [bin_edges(column, settings.max_bin) for column in X.T]
    random, trees = np.random.default_rng(settings.seed), []
    margins = np.full(len(X), intercept)  # 1. Margins
    for _ in range(settings.n_rounds):
        grad, hess = loss(margins, labels)  # 2. Gradients
        rows = random.random(len(X)) < settings.subsample  # 3. Sample
        trees.append(grow(X[rows], grad[rows], hess[rows], edges, settings))  # 4. Grow
        margins += trees[-1].values(X)  # 5. Update
    return ReferenceModel(intercept, trees)


def bin_edges(column: Floats, max_bin: int) -> Floats:
    """Where each of a feature's bins begins: at every distinct value if there are few, or else at quantiles."""
    present = column[~np.isnan(column)]
    distinct = np.unique(present)
    if len(distinct) <= max_bin:
        return distinct
    return np.unique(np.quantile(present, np.arange(max_bin) / max_bin, method="lower"))


def grow(
    X: Floats, grad: Floats, hess: Floats, edges: list[Floats], settings: Settings, depth: int = 0
) -> Leaf | Split:
    """A tree for these rows. It takes the best split, and then does the same on each side."""
    best_gain, best = max(settings.min_split_gain, 1e-9), None  # a smaller gain could be rounding error
    if depth < settings.max_depth:
        for feature, column in enumerate(X.T):
            gain, threshold, missing_left = best_split(column, grad, hess, edges[feature], settings)
            if gain > best_gain:
                best_gain, best = gain, (feature, threshold, missing_left)
    if best is None:
        # One Newton step, which minimises G w + (H + l2) w^2 / 2 over the leaf's weight w.
        return Leaf(float(-grad.sum() / (hess.sum() + settings.l2) * settings.learning_rate))
    feature, threshold, missing_left = best
    goes_left = _goes_left(X[:, feature], threshold, missing_left)
    left, right = (
        grow(X[side], grad[side], hess[side], edges, settings, depth + 1) for side in (goes_left, ~goes_left)
    )
    return Split(feature, threshold, missing_left, left, right)


def best_split(
    column: Floats, grad: Floats, hess: Floats, edges: Floats, settings: Settings
) -> tuple[float, float, bool]:
    """The gain, threshold and side for missing values of one feature's best split."""
    # The histogram holds each bin's sums of gradients and of hessians, and is all that the search needs.
    missing, pairs = np.isnan(column), np.column_stack([grad, hess])
    histogram = np.zeros((len(edges), 2))
    np.add.at(histogram, np.searchsorted(edges, column[~missing], side="right") - 1, pairs[~missing])

    def score(sums: Floats) -> float:
        """Twice the fall in loss that a leaf with these sums brings."""
        return sums[0] ** 2 / (sums[1] + settings.l2)

    total, best = pairs.sum(axis=0), (0.0, np.nan, False)
    for missing_left in (False, True):
        left = pairs[missing].sum(axis=0) if missing_left else np.zeros(2)
        for threshold, sums in zip([*edges, np.inf], [np.zeros(2), *histogram], strict=True):
            left = left + sums  # now of every bin below the threshold
            right = total - left
            if min(left[1], right[1]) >= settings.min_child_weight:
                gain = score(left) + score(right) - score(total)
                if gain > best[0]:
                    best = gain, float(threshold), missing_left
    return best


def _goes_left(column: Floats, threshold: float, missing_left: bool) -> NDArray[np.bool_]:
    return np.where(np.isnan(column), missing_left, column < threshold)
