"""Columns of every width and in every mixture get the sums that plain NumPy gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hornbeam as hb

N_ROWS = 72_000
MIXTURES = {
    "bytes of every stripe width": [[200] * count for count in (*range(1, 10), 17, 33)],
    "bundles among bytes": [[2, 3, 200, 5, 2, 180, 7, 2, 2, 255, 256, 4]],
    "two bytes": [[300] * 17, [90, 257, 3, 9000, 200, 12_000, 11_000]],
    "too wide for a stripe": [[32_764, 32_768, 32_769, 100, 65_536, 65_537]],
}


def best_gain(column, grad):
    """Of any cut in a column of whole numbers, with hessians of 1 and no penalty."""
    rows, sums = np.bincount(column).cumsum(), np.bincount(column, grad).cumsum()
    cuts = (rows > 0) & (rows < rows[-1])
    left, right = sums[cuts] ** 2 / rows[cuts], (sums[-1] - sums[cuts]) ** 2 / (rows[-1] - rows[cuts])
    return (left + right).max() - sums[-1] ** 2 / rows[-1]


@pytest.mark.parametrize("mixture", MIXTURES)
@pytest.mark.parametrize("share", [1, 0.6, 0.25])
def test_each_split_has_the_gain_of_its_rows(mixture, share):
    rng = np.random.default_rng(0)
    for sizes in MIXTURES[mixture]:
        X = np.column_stack([rng.permutation(N_ROWS) % size for size in sizes])
        y = rng.integers(-9, 10, N_ROWS).astype(float)
        # Drawing one column for each node makes the trees use them all.
        params = {"max_bin": 70_000, "max_depth": 2, "lambda": 0, "eta": 0, "base_score": 0}
        params |= {"colsample_bytree": share, "colsample_bynode": 1e-3}
        for tree in hb.train(params, hb.DMatrix(X, y), len(sizes)).model.learner.trees:
            rows = {0: np.arange(N_ROWS)}
            for index, node in enumerate(tree.nodes):
                if node["left"] >= 0:
                    column = X[rows[index], node["feature"]]
                    assert_allclose(node["gain"], best_gain(column, -y[rows[index]]), rtol=1e-5)
                    goes_left = column < node["threshold"]
                    rows[node["left"]], rows[node["right"]] = rows[index][goes_left], rows[index][~goes_left]
            assert len(rows) > 1
