"""Very many classes change how the features are grouped, and not the tree."""

import numpy as np
from numpy.testing import assert_array_equal

from hornbeam.binning import dense_page
from hornbeam.classic import TreeClassifier


def test_smaller_groups_give_the_same_tree(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.permutation(3000) % 40
    x = rng.normal(size=(3000, 6)) + 3 * rng.normal(size=(40, 6))[y]
    expected = TreeClassifier(max_depth=3).fit(x, y).predict_proba(x)
    monkeypatch.setattr(dense_page, "GROUP_SUMS", 1)
    assert_array_equal(TreeClassifier(max_depth=3).fit(x, y).predict_proba(x), expected)
