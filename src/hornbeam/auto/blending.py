"""The members' weights. They need not add up to 1, so they also calibrate the probabilities."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hornbeam.auto.target import Floats, Scorer

_PULL = 30.0  # towards equal weights, in rows: it keeps a small sample from deciding too much
_STEPS = (0.16, 0.08, 0.04, 0.02)
_LEAST_WEIGHT = 0.05  # a member with less is not worth its share of the prediction time
_MOST_WEIGHT = 2.0


@dataclass(frozen=True)
class Blend:
    """The margin is `centre`, plus each weight times its member's distance from `centre`."""

    weights: Floats
    centre: Floats  # (outputs,)

    def of(self, margins: list[Floats]) -> Floats:
        # Term by term, as a matrix product's rounding would depend on the BLAS and its threads.
        return sum(
            (weight * (each - self.centre) for weight, each in zip(self.weights, margins, strict=True)),
            self.centre,
        )


def even_blend(margins: list[Floats], row_weight: Floats | None) -> Blend:
    centre = np.mean([np.average(each, axis=0, weights=row_weight) for each in margins], axis=0)
    return Blend(np.full(len(margins), 1 / len(margins)), centre)


def best_blend(margins: list[Floats], row_weight: Floats | None, loss: Scorer) -> Blend:
    """A pattern search, which moves one weight or trades between two."""
    even = even_blend(margins, row_weight)
    unit = loss(even.of(margins))
    if not unit > 0:
        return even

    def cost(weights: Floats) -> float:
        pull = _PULL / len(margins[0]) * float(((weights - even.weights) ** 2).sum())
        return loss(Blend(weights, even.centre).of(margins)) / unit + pull

    singles = list(np.eye(len(margins)))
    moves = [
        sign * move for move in singles + [a - b for a, b in combinations(singles, 2)] for sign in (1, -1)
    ]
    weights, least = even.weights, 1.0
    for step in _STEPS:
        before = np.inf
        while least < before:
            before = least
            for move in moves:
                tried = weights + step * move
                tried[tried < _LEAST_WEIGHT] = 0
                if tried.any() and tried.max() <= _MOST_WEIGHT and (found := cost(tried)) < least:
                    weights, least = tried, found
    return Blend(weights, even.centre)
