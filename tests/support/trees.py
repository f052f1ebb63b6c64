"""Data on which trees can be compared, and a naive grower to compare them with."""

import numpy as np
import pandas as pd
import scipy.sparse as sp


def few_valued(n_rows=3000, missing=0.0, seed=0):
    """Few enough distinct values that any library bins them alike, and noise enough that nothing ties."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [200, 50, 30, 12, 7, 3, 3, 2, 2], (n_rows, 9)).astype(np.float64)
    y = X[:, 0] / 50 + np.sin(X[:, 1]) + X[:, 5] * X[:, 7] - 0.1 * X[:, 2] + rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def continuous(n_rows=3000, n_columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3] + 0.5 * rng.normal(size=n_rows)


def padded_sparse(X, n_empty=200):
    """With zeros and NaN absent, and empty columns enough that it is binned as a sparse page."""
    return sp.hstack([sp.csr_matrix(np.nan_to_num(X)), sp.csr_matrix((len(X), n_empty))], format="csr")


def with_categories(X, columns=(0, 1, 4, 5)):
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])
    for j in columns:
        frame[f"x{j}"] = frame[f"x{j}"].astype("Int64").astype("category")
    return frame


def naive_tree(X, grad, hess, depth, l2=1.0, min_cover=1.0, min_rows=1):
    """Each row's leaf weight in the greedy tree, in float64, trying every cut and both sides for NaN."""
    weights = np.full(len(X), -grad.sum() / (hess.sum() + l2))
    best, chosen = 0.0, None
    for column in X.T if depth else ():
        for cut in np.unique(column[~np.isnan(column)]):
            for left in (column <= cut, ~(column >= cut)):
                sides = (left, ~left)
                if all(side.sum() >= min_rows and hess[side].sum() >= min_cover for side in sides):
                    gain = sum(grad[side].sum() ** 2 / (hess[side].sum() + l2) for side in sides)
                    gain -= grad.sum() ** 2 / (hess.sum() + l2)
                    if gain > best * (1 + 1e-9):
                        best, chosen = gain, sides
    for side in chosen or ():
        weights[side] = naive_tree(X[side], grad[side], hess[side], depth - 1, l2, min_cover, min_rows)
    return weights


def assert_close_in_scale(ours, theirs, tolerance):
    assert ours.shape == theirs.shape
    assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()
