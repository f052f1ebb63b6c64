"""The ranking gradients against a naive version that swaps each pair and scores the list again."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from support.losses import CASES, bind, derivatives, problem


def list_score(name, grades, depth):
    if name == "rank:map":
        return (grades * grades.cumsum() / np.arange(1, len(grades) + 1)).sum() / grades.sum()
    gains, discounts = 2**grades - 1, 1 / np.log2(np.arange(len(grades)) + 2)
    return gains @ discounts / (np.sort(gains)[::-1] * discounts)[:depth].sum()


def naive(name, grades, margins, depth, chance=lambda better, worse: 1):
    order = np.argsort(-margins, kind="stable")
    grad, hess, ranked, pull = np.zeros(len(order)), np.zeros(len(order)), grades[order], 0
    for upper, lower in combinations(range(len(order)), 2):
        if upper >= depth:
            break
        if ranked[upper] == ranked[lower]:
            continue
        swapped, change = ranked.copy(), 1
        swapped[[upper, lower]] = ranked[[lower, upper]]
        if name != "rank:pairwise":
            change = abs(list_score(name, swapped, depth) - list_score(name, ranked, depth))
        better, worse = order[[upper, lower] if ranked[upper] > ranked[lower] else [lower, upper]]
        gap = margins[better] - margins[worse]
        change *= chance(better, worse) / (abs(gap) + 0.01)
        grad[[better, worse]] += np.array([-1, 1]) * expit(-gap) * change
        hess[[better, worse]] += 2 * max(expit(gap) * expit(-gap), 1e-16) * change
        pull += 2 * expit(-gap) * change
    return np.array([grad, hess]), pull


@pytest.mark.parametrize(("n", "depth", "spread"), [(9, 32, 1), (75, 50, 1), (600, 3, 1), (40, 32, 400)])
@pytest.mark.parametrize("case", ["pairwise", "ndcg", "map"])
def test_top_pairs(case, n, depth, spread):
    grades = problem(CASES[case], n, group_size=n)[1]["label"]
    margins = np.random.default_rng(1).normal(size=n).round(1) * spread
    loss = bind(CASES[case] | {"lambdarank_num_pair_per_sample": depth}, {"label": grades})
    expected, pull = naive(CASES[case]["objective"], grades, margins, depth)
    assert_allclose(
        np.vstack(derivatives(loss, margins[None])), expected * np.log2(1 + pull) / pull, 1e-5, 1e-9
    )


@pytest.mark.parametrize("case", ["pairwise", "ndcg", "map"])
def test_drawn_pairs_tend_to_their_expectation(case):
    grades = problem(CASES[case], 12, group_size=12)[1]["label"]
    margins = np.random.default_rng(1).permutation(12) / 4
    unlike = (grades != grades[:, None]).sum(axis=1)
    params = CASES[case] | {"lambdarank_pair_method": "mean", "lambdarank_num_pair_per_sample": 50_000}
    expected, _ = naive(params["objective"], grades, margins, 12, lambda a, b: 1 / unlike[a] + 1 / unlike[b])
    found = np.vstack(derivatives(bind(params, {"label": grades}), margins[None]))
    assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


def test_draws_follow_seed_and_round():
    _, fields = problem(CASES["drawn"])

    def draw(seed, round_index):
        return derivatives(bind(CASES["drawn"] | {"seed": seed}, fields), np.zeros((1, 400)), round_index)

    assert_array_equal(draw(1, 2), draw(1, 2))
    assert not np.array_equal(draw(1, 2), draw(1, 3))
    assert not np.array_equal(draw(1, 2), draw(2, 2))


def test_a_group_of_zero_weight_is_absent():
    _, fields = problem(CASES["ndcg"], weighted=True)
    margins, size = np.random.default_rng(0).normal(size=(1, 400)), fields["group"][0]
    fields["weight"][0] = 0
    rest = {"label": fields["label"][size:], "group": fields["group"][1:], "weight": fields["weight"][1:]}
    found = np.vstack(derivatives(bind(CASES["ndcg"], fields), margins))
    assert not found[:, :size].any()
    assert_array_equal(found[:, size:], np.vstack(derivatives(bind(CASES["ndcg"], rest), margins[:, size:])))
