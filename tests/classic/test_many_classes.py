"""Very many classes change how the features are grouped, and not the tree."""

import numpy as np
from numpy.testing import assert_array_equal

from hornbeam.classic import TreeClassifier
from hornbeam.data.pages import dense


def test_smaller_groups_give_the_same_tree(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.permutation(3000) % 40
    x = rng.normal(size=(3000, 6)) + 3 * rng.normal(size=(40, 6))[y]
    expected = TreeClassifier(max_depth=3).fit(x, y).predict_proba(x)
    monkeypatch.setattr(dense, "GROUP_SUMS", 1)
    assert_array_equal(TreeClassifier(max_depth=3).fit(x, y).predict_proba(x), expected)
