"""The quick test in the split search never changes a tree."""

from types import SimpleNamespace

import numpy as np
import pytest

import hornbeam
from hornbeam.tree.screening import may_reach


@pytest.mark.parametrize("seed", range(30))
def test_it_passes_the_best_gain_and_rules_out_a_higher_one(seed):
    rng = np.random.default_rng(seed)
    grads, hessians = rng.normal(rng.normal() * 3, 1, 40), rng.random(40) * 10.0 ** rng.uniform(-6, 3, 40)
    units = [[np.abs(each).sum() / 2.0 ** rng.integers(50, 61) for each in (grads, hessians)]]
    left = [
        np.cumsum((each / unit).astype(np.int64))
        for each, unit in zip((grads, hessians), units[0], strict=True)
    ]
    (grad, hess), l2 = (
        (each * unit for each, unit in zip(left, units[0], strict=True)),
        10.0 ** rng.uniform(-1, 2),
    )
    parent = grad[-1] ** 2 / (hess[-1] + l2)
    best = (grad**2 / (hess + l2) + (grad[-1] - grad) ** 2 / (hess[-1] - hess + l2))[:-1].max()
    totals = [[SimpleNamespace(grad=left[0][-1], hess=left[1][-1])]]
    state = SimpleNamespace(units=units, nodes=[SimpleNamespace(score=parent)], totals=totals)
    assert may_reach(state, 0, l2, best - parent, (*left, 0, 0), 39)
    assert not may_reach(state, 0, l2, 1.001 * best - parent, (*left, 0, 0), 39)


def test_the_lowest_of_equal_features_still_wins():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(2000, 3)), 30, axis=1)
    booster = hornbeam.train({"nthread": 2}, hornbeam.DMatrix(X, X[:, 0] * X[:, 30] + X[:, 60]), 5)
    assert booster.get_score().keys() == {"f0", "f30", "f60"}
