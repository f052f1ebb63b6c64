"""Every kind of page gives the same model and scores, on seeded tables and settings."""

import numpy as np
import pytest
import scipy.sparse as sp
from support.batches import Slices

import hornbeam as hb
from hornbeam.binning.dense_page import DensePage
from hornbeam.binning.sparse_page import SparsePage
from hornbeam.matrix import pages

CHOICES = {
    "max_bin": [2, 16, 256, 700],
    "max_depth": [1, 4, 12],
    "max_leaves": [0, 0, 7],
    "grow_policy": ["depthwise", "lossguide"],
    "subsample": [1, 0.6],
    "colsample_bytree": [1, 0.5],
    "min_child_samples": [1, 5],
    "multi_strategy": ["multi_output_tree", "one_output_per_tree"],
    "max_cat_to_onehot": [1, 4, 400],
    "max_cat_threshold": [2, 64],
}


def case(seed):
    rng = np.random.default_rng(seed)

    def one_of(options):
        return options[rng.integers(len(options))]

    n_rows, n_features = one_of([40, 700, 5000]), one_of([1, 3, 40])
    X, types = rng.normal(size=(n_rows, n_features)), []
    for column in X.T:
        if n_values := one_of([0, 1, 2, 9, 300]):
            column[:] = rng.integers(0, n_values, n_rows) + one_of([0, 1])
        column[rng.random(n_rows) < one_of([0, 0, 0.1, 0.9, 1])] = np.nan
        types.append("c" if n_values and rng.random() < 0.25 else "q")
    n_outputs = one_of([1, 3])
    fields = {"label": np.nan_to_num(X) @ rng.normal(size=(n_features, n_outputs)) + rng.random((n_rows, 1))}
    if one_of([False, True]):
        fields["weight"] = rng.integers(0, 3, n_rows) * one_of([1, 0.7])
    return X, types, fields, {name: one_of(options) for name, options in CHOICES.items()}


@pytest.mark.parametrize("seed", range(20))
def test_dense_sparse_and_disk_pages(seed, monkeypatch):
    X, types, fields, params = case(seed)
    stored = np.nonzero(~np.isnan(X))
    sparse = sp.csr_array((X[stored], stored), X.shape)

    def trained(make, page_type, nthread=1):
        matrix, history = make(), {}
        evals = {"evals": [(make(), "twin")], "evals_result": history, "verbose_eval": False}
        booster = hb.train(params | {"nthread": nthread}, matrix, 2, **evals)
        assert isinstance(matrix.cache.binned.page, page_type)
        return booster.get_dump(with_stats=True), history

    def in_memory(data):
        return lambda: hb.DMatrix(data, feature_types=types, **fields)

    def on_disk(data):
        batches = Slices(data, [1, len(X) // 2], **fields)
        for batch in batches.batches:
            batch["feature_types"] = types
        return lambda: hb.ExtMemQuantileDMatrix(batches, max_bin=params["max_bin"])

    expected = trained(in_memory(X), DensePage)
    assert trained(on_disk(X), DensePage) == expected
    assert trained(on_disk(sparse), SparsePage) == expected
    for bytes_an_entry, page_type in (0, SparsePage), (10**9, DensePage if sparse.nnz else SparsePage):
        monkeypatch.setattr(pages, "BYTES_PER_ENTRY", bytes_an_entry)
        assert trained(in_memory(sparse), page_type, nthread=3) == expected
