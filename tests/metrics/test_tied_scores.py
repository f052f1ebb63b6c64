"""With tied scores, a ranking metric is its mean over every order of the rows."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import ndcg_score
from support.losses import score

RANK = {"objective": "rank:ndcg"}


@pytest.mark.parametrize(
    "metric", ["ndcg", "ndcg@1", "ndcg@3", "map", "map@1", "map@4", "pre@1", "pre@2", "pre@4"]
)
@pytest.mark.parametrize("seed", range(4))
def test_a_score_is_the_mean_over_all_ways_to_break_the_ties(metric, seed):
    rng = np.random.default_rng(seed)
    label = np.append(rng.integers(0, 4 if metric.startswith("ndcg") else 2, 5), 1).astype(float)
    margins = rng.integers(0, 1 + seed, 6).astype(float)
    nudges = np.array(list(permutations(range(6)))) / 10
    fields = {"label": np.tile(label, len(nudges)), "group": [6] * len(nudges)}
    untied = score(metric, RANK, fields, (margins + nudges).reshape(1, -1))
    assert score(metric, RANK, {"label": label, "group": [6]}, margins[None]) == pytest.approx(untied)


@pytest.mark.parametrize("depth", [1, 5, 40, 128, 129, 900])
def test_ndcg_of_long_queries_is_scikit_learns(depth):
    rng = np.random.default_rng(0)
    label, margins = rng.integers(0, 4, (5, 600)).astype(float), rng.integers(0, 9, (5, 600)).astype(float)
    found = score(f"ndcg@{depth}", RANK, {"label": label.ravel(), "group": [600] * 5}, margins.reshape(1, -1))
    assert found == pytest.approx(ndcg_score(2**label - 1, margins, k=depth))


def test_a_cut_through_tied_scores_takes_its_share_of_each():
    label, params = np.array([1, 1, 0, 0, 0, 0, 0, 0.0]), {"objective": "binary:logistic"}
    expected = np.sqrt(
        2 * (12 * np.log(1 + 0.5 / 11.5) - 0.5)
    )  # half a signal row, and 1.5 + 10 of background
    for order in (label, label[::-1]):
        assert score("ams@0.25", params, {"label": order}, np.zeros((1, 8))) == pytest.approx(expected)
