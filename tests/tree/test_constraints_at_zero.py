"""A monotone constraint holds at zero when training met zero only as an absent sparse entry."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from support import oracle

import hornbeam as hb

RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(0.7, (3000, 2)) * RNG.choice([1.0, 1, -1], (3000, 2))
Y = np.where(COUNTS[:, 0] == 0, 5, COUNTS[:, 0]) + (COUNTS[:, 1] == 0)
GRID = np.c_[[-9, -2, -1, -0.5, 0, 0.5, 1, 2, 9], np.ones(9)]


class Batches(hb.DataIter):
    def __init__(self, rows):
        super().__init__()
        self.rows, self.start = rows, 0

    def reset(self):
        self.start = 0

    def next(self, input_data):
        batch, self.start = slice(self.start, self.start + 700), self.start + 700
        if len(Y[batch]):
            input_data(data=self.rows[batch], label=Y[batch])
        return len(Y[batch]) > 0


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("n_empty", [0, 50])  # which decides between a dense page and a sparse one
def test_zero_takes_its_place_among_the_values(sign, method, n_empty):
    rows, grid = (sp.csr_matrix(np.pad(each, [(0, 0), (0, n_empty)])) for each in (COUNTS, GRID))
    params = {"monotone_constraints": [sign], "tree_method": method, "objective": "reg:pseudohubererror"}
    data = hb.DMatrix(rows, Y)
    booster = hb.Booster(model_file=hb.train(params, data, 20).save_raw())
    along = booster.inplace_predict(grid.toarray())
    assert (sign * np.diff(along) >= 0).all()
    assert np.ptp(along) > 1
    assert_array_equal(booster.inplace_predict(grid), along)
    theirs = oracle().Booster(model_file=booster.save_raw())
    assert_allclose(theirs.inplace_predict(rows), booster.inplace_predict(rows), atol=1e-5)


@pytest.mark.parametrize("n_empty", [0, 50])
@pytest.mark.parametrize("kind", [hb.QuantileDMatrix, hb.ExtMemQuantileDMatrix])
def test_batches_and_stored_missing_values_give_the_same_model(kind, n_empty):
    values = np.where(np.arange(3000)[:, None] % 40, COUNTS, np.nan)
    rows, params = sp.csr_matrix(np.pad(values, [(0, 0), (0, n_empty)])), {"monotone_constraints": [1]}
    data, log = hb.DMatrix(rows, Y), {}
    booster = hb.train(
        params, data, 5, evals=[(data, "own"), (hb.DMatrix(rows, Y), "copy")], evals_result=log
    )
    assert log["own"] == log["copy"]
    assert log["own"]["rmse"][-1] == pytest.approx(np.sqrt(np.mean((booster.inplace_predict(rows) - Y) ** 2)))
    assert hb.train(params, kind(Batches(rows)), 5).save_raw() == booster.save_raw()
    theirs = oracle().Booster(model_file=booster.save_raw())
    assert_allclose(theirs.inplace_predict(rows), booster.inplace_predict(rows), atol=1e-5)


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("n_empty", [0, 50])
def test_a_stored_missing_value_is_zero_too(method, n_empty):
    zeroed = np.pad(COUNTS, [(0, 0), (0, n_empty)])
    zeroed[::10, 0] = 0
    gappy = zeroed.copy()
    gappy[::10, 0] = np.nan
    params = {"monotone_constraints": [1], "tree_method": method}
    first, second = (hb.train(params, hb.DMatrix(sp.csr_matrix(each), Y), 5) for each in (zeroed, gappy))
    assert first.save_raw() == second.save_raw()
