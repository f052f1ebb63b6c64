"""`multi_projection_ratio`: splits from a few random directions, and leaves from every output."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import oracle

import hornbeam as hb
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.projection import Projection

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 5)).round(1)
Y = np.sin(X) @ RNG.normal(size=(5, 12)) + RNG.normal(size=(3000, 12)) / 3
PARAMS = {"multi_strategy": "multi_output_tree", "multi_projection_ratio": 0.25, "max_depth": 3}


def test_the_directions_are_orthonormal_and_favour_no_output():
    gradients = RNG.normal(size=(6, 2 * 1500)).astype(np.float32)
    projection, kept = Projection(2, 6, 1500), []
    for key in range(300):
        found, directions = projection.project(gradients, key, ThreadPool(1)), projection.directions
        kept.append(directions.T @ directions)
    assert_allclose(directions @ directions.T, np.eye(2), atol=1e-12)
    assert_allclose(found[:, 0::2], directions @ gradients[:, 0::2], atol=1e-6)
    assert_allclose(found[:, 1::2], directions**2 @ gradients[:, 1::2], atol=1e-6)
    assert_allclose(np.mean(kept, axis=0), np.eye(6) / 3, atol=0.05)


def test_each_leaf_is_the_weighted_mean_of_its_rows():
    weight = RNG.integers(1, 4, len(X))
    data = hb.DMatrix(X, Y, weight=weight)
    booster = hb.train(PARAMS | {"eta": 1, "lambda": 0}, data, 1)
    leaves, predicted = booster.predict(data, pred_leaf=True), booster.predict(data)
    assert len(np.unique(leaves)) == 8
    for rows in (leaves == leaf for leaf in np.unique(leaves)):
        assert_allclose(predicted[rows][0], np.average(Y[rows], 0, weight[rows]), atol=1e-5)


@pytest.mark.parametrize(
    "extra", [{}, {"subsample": 0.6, "sampling_method": "gradient_based"}, {"tree_method": "exact"}]
)
def test_threads_and_resuming_change_nothing(extra):
    data, params = hb.DMatrix(X, Y), PARAMS | extra
    unbroken = hb.train(params | {"nthread": 1}, data, 4)
    resumed = hb.train({"nthread": 3}, data, 2, xgb_model=hb.train(params, data, 2).save_raw())
    assert resumed.save_raw() == unbroken.save_raw()
    full = hb.train(params | {"multi_projection_ratio": 1}, data, 4)
    assert not np.array_equal(full.predict(data), unbroken.predict(data))


def test_gamma_is_measured_against_the_whole_gain():
    """Each of the 400 outputs gains 4 from this split, of which 100 directions see about a quarter."""
    x, y = np.c_[[0.0, 0, 1, 1]], np.outer([-1, -1, 1, 1], np.ones(400))
    sizes = [
        len(
            hb.train(PARAMS | {"lambda": 0, "gamma": gamma}, hb.DMatrix(x, y), 1).model.learner.trees[0].nodes
        )
        for gamma in (1000, 2400)
    ]
    assert_array_equal(sizes, [3, 1])


def test_held_out_error_is_xgboosts():
    errors = [
        np.mean(
            (lib.train(PARAMS, lib.DMatrix(X[:2000], Y[:2000]), 60).inplace_predict(X[2000:]) - Y[2000:]) ** 2
        )
        for lib in (hb, oracle())
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"multi_projection_ratio": 0.05}, "keeps none of the 12"),
        ({"multi_strategy": "one_output_per_tree"}, "needs `multi_strategy`"),
        ({"monotone_constraints": [1]}, "monotone_constraints"),
    ],
)
def test_what_cannot_be_projected_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        hb.train(PARAMS | change, hb.DMatrix(X, Y), 1)
