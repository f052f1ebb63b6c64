"""An iterator may mix dense and sparse batches: a dense cell is a stored entry."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from support.batches import Slices

import hornbeam as hb
from hornbeam.errors import XGBoostError

RNG = np.random.default_rng(0)
X = RNG.poisson(0.8, (900, 4)) * np.where(RNG.random((900, 4)) < 0.05, np.nan, 1)
Y = np.nansum(X, axis=1) + 3 * (X[:, 0] == 0)


def mixed(forms, **fields):
    batches = Slices(X, [300, 600], label=Y)
    for batch, form in zip(batches.batches, forms, strict=True):
        batch.update(data=form(batch["data"]), **fields)
    return batches


@pytest.mark.parametrize("matrix", [hb.DMatrix, hb.QuantileDMatrix, hb.ExtMemQuantileDMatrix])
@pytest.mark.parametrize("order", ["dss", "sdd", "dds", "sds"])
def test_the_model_is_that_of_one_sparse_matrix(matrix, order):
    stored = np.repeat([form == "d" for form in order], 300)[:, None] | (X != 0)
    whole = hb.DMatrix(sp.csr_matrix((X[stored], np.nonzero(stored)), X.shape), Y)
    batched = matrix(mixed([np.asfortranarray if form == "d" else sp.csr_matrix for form in order]))
    model = hb.train({}, batched, 5)
    assert model.save_raw() == hb.train({}, whole, 5).save_raw()
    assert_array_equal(model.predict(batched), model.predict(whole))


def test_only_sparse_batches_may_be_narrower():
    def narrow(form):
        return lambda rows: form(rows[:, :3])

    assert hb.DMatrix(mixed([np.array, narrow(sp.csr_matrix), np.array])).num_col() == 4
    for forms in (
        [narrow(np.array), sp.csr_matrix, sp.csr_matrix],
        [sp.csr_matrix, narrow(np.array), np.array],
    ):
        with pytest.raises(XGBoostError, match=r"In batch 1: it has . columns"):
            hb.DMatrix(mixed(forms))


def test_categories_cannot_be_mixed_with_sparse_batches():
    forms = [lambda rows: pd.DataFrame(rows).astype(str), sp.csr_matrix, sp.csr_matrix]
    with pytest.raises(XGBoostError, match="In batch 0: Sparse batches cannot be mixed"):
        hb.DMatrix(mixed(forms, feature_names=list("abcd"), feature_types="c"))
