"""A Booster's own methods."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support.trees import continuous, few_valued

import hornbeam
from hornbeam.core import XGBoostError
from hornbeam.objective import TreeObjective

X, y = continuous(500)


def squared_error(margins, matrix):
    return margins - matrix.get_label().reshape(margins.shape), np.ones_like(margins)


def test_the_intercept_is_fitted_unless_the_loss_is_custom():
    matrix = hornbeam.DMatrix(X, y + 100)
    built_in, custom = hornbeam.Booster({}, [matrix]), hornbeam.Booster({}, [matrix])
    built_in.update(matrix, 0)
    custom.update(matrix, 0, squared_error)
    assert built_in.model.base_score == pytest.approx(y.mean() + 100) and custom.model.base_score == 0.5


def test_a_loop_of_predict_and_boost_equals_the_built_in_loss():
    matrix, params = hornbeam.DMatrix(X, y), {"base_score": 0.25, "max_depth": 3}
    booster = hornbeam.Booster(params, [matrix])
    for iteration in range(5):
        grad, hess = squared_error(booster.predict(matrix, output_margin=True), matrix)
        booster.boost(matrix, iteration, grad=grad, hess=hess)
    np.testing.assert_allclose(
        booster.predict(matrix), hornbeam.train(params, matrix, 5).predict(matrix), atol=1e-5
    )


def test_changes_between_rounds_take_effect_as_on_a_fresh_booster():
    matrix = hornbeam.DMatrix(X, y)
    booster = hornbeam.Booster({}, [matrix])
    changes = [
        lambda: None,
        lambda: booster.set_param("eta", 0.05),
        lambda: booster.set_param({"max_depth": 2, "max_bin": 8}),
        lambda: matrix.set_label(-y),
        lambda: matrix.set_weight(np.arange(500) % 3),
        lambda: matrix.set_base_margin(X[:, 0]),
    ]
    for iteration, change in enumerate(changes):
        change()
        fresh, other = pickle.loads(pickle.dumps(booster)), pickle.loads(pickle.dumps(matrix))
        booster.update(matrix, iteration)
        fresh.update(other, iteration)
        assert booster.save_raw() == fresh.save_raw()
        np.testing.assert_array_equal(booster.predict(matrix), fresh.reset().predict(other))


def test_a_failed_round_leaves_the_model_as_it_was():
    matrix = hornbeam.DMatrix(X, np.column_stack([y, -y]))
    booster = hornbeam.Booster({}, [matrix])
    booster.update(matrix, 0)
    before, grad = booster.save_raw(), np.ones((500, 2))
    grad[7, 1] = np.nan  # the first output's tree is grown before this is met
    with pytest.raises(XGBoostError, match=r"round 1 .* row 7"):
        booster.boost(matrix, 1, grad=grad, hess=np.ones((500, 2)))
    assert booster.save_raw() == before
    booster.update(matrix, 1)
    assert booster.save_raw() == hornbeam.train({}, matrix, 2).save_raw()


def test_divergence_names_the_round():
    with pytest.raises(XGBoostError, match=r"diverged in round \d+"):
        hornbeam.train({"eta": 30}, hornbeam.DMatrix(X, y), 100)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b))])
def test_a_copy_is_equal_and_independent(duplicate):
    matrix = hornbeam.DMatrix(X, y)
    booster = hornbeam.train({"eta": 0.1}, matrix, 3)
    booster.set_attr(note="kept")
    before, twin = booster.save_raw(), duplicate(booster)
    assert twin.save_raw() == before
    twin.update(matrix, 3)
    twin.set_attr(note=None)
    assert booster.save_raw() == before and booster.attributes() == {"note": "kept"}


def test_slices_add_up_to_the_whole():
    matrix = hornbeam.DMatrix(X, np.digitize(y, [-1, 1]))
    booster = hornbeam.train({"num_class": 3, "num_parallel_tree": 2, "base_score": 0}, matrix, 6)
    margins = [part.predict(matrix, output_margin=True) for part in (booster[::2], booster[1::2], booster)]
    np.testing.assert_allclose(margins[0] + margins[1], margins[2], atol=1e-6)
    assert booster[1:5].predict(matrix, pred_leaf=True, strict_shape=True).shape == (500, 4, 3, 2)
    with pytest.raises(IndexError):
        booster[6]


def test_new_categories_do_not_change_what_earlier_trees_say():
    def frame(letters):
        return pd.DataFrame({"kind": np.resize(np.array(letters, object), 600)})

    old = frame(["a", "b", "c", "d", "e", None])
    first = hornbeam.train({}, hornbeam.DMatrix(old, np.resize([1, 5, 2, 7, 3, 9], 600)), 3)
    new = frame(["a", "z", "y", None])
    second = hornbeam.train({}, hornbeam.DMatrix(new, np.resize([1, 20, -9, 9], 600)), 20, xgb_model=first)
    np.testing.assert_array_equal(
        second.inplace_predict(new, iteration_range=(0, 3)), first.inplace_predict(new)
    )
    np.testing.assert_allclose(second.inplace_predict(new)[:4], [1, 20, -9, 9], atol=0.05)


def test_changing_the_objective_keeps_the_margins():
    matrix = hornbeam.DMatrix(X, y > 0.5)
    booster = hornbeam.train({"objective": "binary:logistic"}, matrix, 2)
    margins = booster.predict(matrix, output_margin=True)
    booster.set_param("objective", "binary:logitraw")
    np.testing.assert_allclose(booster.predict(matrix), margins, atol=1e-6)
    with pytest.raises(XGBoostError, match="output"):
        booster.set_param({"objective": "multi:softprob", "num_class": 3})
    assert booster.params.objective == "binary:logitraw"


def test_a_narrow_gradient_chooses_the_splits_and_the_full_one_the_leaves():
    class FirstTargetSteers(TreeObjective):
        def __call__(self, iteration, margins, matrix):
            return squared_error(margins, matrix)

        def split_grad(self, iteration, grad, hess):
            return grad[:, :1], hess[:, :1]

    X, y = few_valued(800)
    targets, params = np.column_stack([y, X[:, 3]]), {"base_score": 0, "eta": 1, "lambda": 0, "max_depth": 3}
    matrix = hornbeam.DMatrix(X, targets)
    both = hornbeam.train(
        {**params, "multi_strategy": "multi_output_tree"}, matrix, 1, obj=FirstTargetSteers()
    )
    leaves = hornbeam.train(params, hornbeam.DMatrix(X, y), 1).predict(matrix, pred_leaf=True)
    np.testing.assert_allclose(
        both.predict(matrix), pd.DataFrame(targets).groupby(leaves).transform("mean"), atol=1e-5
    )


def test_dropout_applies_in_prediction_only_on_request():
    matrix = hornbeam.DMatrix(X, y)
    booster = hornbeam.train({"rate_drop": 0.5, "one_drop": True}, matrix, 8)
    np.testing.assert_array_equal(booster.predict(matrix), booster.inplace_predict(X))
    assert not np.array_equal(booster.predict(matrix, training=True), booster.predict(matrix))


def test_threads_take_turns_to_evaluate_and_update():
    X, y = continuous(20_000)
    matrices = [hornbeam.DMatrix(X[start::4], y[start::4]) for start in range(4)]
    booster = hornbeam.train({"nthread": 2}, matrices[0], 3)
    expected = [booster.copy().eval(matrix) for matrix in matrices]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(booster.eval, matrices * 60)) == expected * 60
        list(pool.map(booster.update, [matrices[0]] * 8, range(8)))
    assert booster.save_raw() == hornbeam.train({"nthread": 2}, matrices[0], 11).save_raw()
