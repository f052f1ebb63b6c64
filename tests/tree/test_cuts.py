"""Where features are cut, for `hist` and for `approx`."""

import numpy as np
import pytest

import hornbeam
from hornbeam.matrix.pages import training_page
from hornbeam.model.tree import float32_boundary
from hornbeam.parallel.thread_pool import ThreadPool


def edges(column, max_bin=256, weight=None):
    matrix = hornbeam.QuantileDMatrix(np.asarray(column)[:, None], weight=weight, max_bin=max_bin)
    return matrix.get_quantile_cut()[1][1:-1]


def test_few_values_each_open_a_bin():
    np.testing.assert_array_equal(edges([3, 1, 1, np.nan, 2.5, -0.0, 0.0]), [1, 2.5, 3])


@pytest.mark.parametrize("max_bin", [2, 16, 256, 1000])
def test_bins_hold_equal_weight(max_bin):
    rng = np.random.default_rng(0)
    column, weight = rng.lognormal(size=50_000).astype(np.float32), rng.uniform(0, 2, 50_000)
    shares = np.bincount(np.searchsorted(edges(column, max_bin, weight), column, "right"), weight)
    assert len(shares) == max_bin
    assert np.abs(shares - weight.sum() / max_bin).max() <= weight.max()


def test_a_common_value_gets_a_bin_of_its_own_and_costs_no_others():
    column = np.random.default_rng(0).normal(size=100_000).astype(np.float32)
    column[2000:] = 0
    bins = np.searchsorted(edges(column), column, "right")
    assert (column[bins == bins[-1]] == 0).all()
    assert len(np.unique(bins)) >= 250 and np.bincount(bins[:2000]).max() <= 9


@pytest.mark.parametrize("seed", range(8))
def test_cuts_depend_only_on_each_values_total_weight(seed):
    rng = np.random.default_rng(seed)
    column, counts = rng.zipf(1.3, 4000) * rng.choice([-1.0, 1.0], 4000), rng.integers(0, 4, 4000)
    max_bin = int(rng.choice([5, 32, 256]))
    weighted = edges(column, max_bin, counts)
    np.testing.assert_array_equal(weighted, edges(rng.permutation(np.repeat(column, counts)), max_bin))
    assert max_bin / 2 <= len(weighted) < max_bin


def test_weighted_values_that_differ_only_in_their_last_bits():
    column = 1e15 + np.random.default_rng(0).permutation(200)
    model = hornbeam.XGBRegressor(n_estimators=1, learning_rate=1, reg_lambda=0, max_depth=0)
    model.fit(column[:, None], column % 1000, sample_weight=np.full(200, 1.5))
    np.testing.assert_allclose(model.predict(column[:, None]), column % 1000, atol=1e-4)


def test_ordinary_float64_data_gives_the_model_of_its_float32_form():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30_000, 3)), rng.normal(size=30_000)
    X[:, 2] = rng.integers(0, 9, 30_000) * 0.1 + rng.integers(0, 9, 30_000) * 0.1  # equal but for rounding
    double, single = (hornbeam.train({}, hornbeam.DMatrix(Z, y), 3) for Z in (X, X.astype(np.float32)))
    assert double.save_raw() == single.save_raw()


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("n_rows", [60, 3000])
def test_values_that_float32_would_merge_are_told_apart(n_rows, method):
    X, y = 1_700_000_000 + np.arange(n_rows, dtype=float)[:, None], np.arange(n_rows) >= n_rows // 2
    model = hornbeam.XGBClassifier(n_estimators=5, tree_method=method).fit(X, y)
    assert (model.predict(X) == y).all()


def test_a_reference_matrix_lends_its_cuts():
    rng = np.random.default_rng(0)
    first = hornbeam.QuantileDMatrix(rng.normal(size=(900, 2)), max_bin=8)
    second = hornbeam.QuantileDMatrix(rng.normal(size=(500, 2)) + 1, max_bin=8, ref=first)
    np.testing.assert_array_equal(second.get_quantile_cut()[1], first.get_quantile_cut()[1])


@pytest.mark.parametrize("seed", range(6))
def test_approx_candidates_keep_their_rank_error_bound(seed):
    """Between neighbouring candidates lie at most 1.5 even shares of the hessians, plus one summary bin."""
    rng, max_bin = np.random.default_rng(seed), 32
    column = rng.normal(size=20_000).astype(np.float32)
    hess = np.exp(rng.uniform(-1, 1) * column + rng.normal(size=20_000) / 2).astype(np.float32)
    matrix = hornbeam.DMatrix(column[:, None])
    params = {"tree_method": "approx", "max_bin": max_bin, "max_depth": 0, "lambda": 0, "min_child_weight": 0}
    booster = hornbeam.Booster(params, [matrix])
    booster.boost(matrix, 0, grad=column * hess, hess=hess)  # so steep that every candidate is taken
    shares = np.bincount(booster.predict(matrix, pred_leaf=True).astype(int), hess)
    shares = shares[shares > 0]
    summary = training_page(matrix, booster.model.schema, 8 * max_bin, ThreadPool(1)).bins.edges
    heaviest = np.bincount(np.searchsorted(summary, column, "right"), hess).max()
    assert 0.8 * max_bin <= len(shares) <= max_bin
    assert shares.max() <= 1.5 * hess.sum() / max_bin + heaviest


def test_a_boundary_is_the_least_float64_that_rounds_to_its_threshold():
    bits = np.random.default_rng(0).integers(0, 2**32, 100_000, dtype=np.uint32).view(np.float32)
    thresholds = np.concatenate([bits[np.abs(bits) < 3e38], np.float32([0, -0.0, 1e-45, -1e-45, 1, -2])])
    boundaries = float32_boundary(thresholds)
    assert (boundaries.astype(np.float32) == thresholds).all()
    assert (np.nextafter(boundaries, -np.inf).astype(np.float32) < thresholds).all()
