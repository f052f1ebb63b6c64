"""The model does not depend on the threads, the processor, an eval set or a resume."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support.trees import continuous, few_valued, padded_sparse, with_categories

import hornbeam

SAMPLED = {"subsample": 0.7, "colsample_bytree": 0.9, "colsample_bylevel": 0.9, "colsample_bynode": 0.8}
CASES = {
    "plain": {},
    "sampled": SAMPLED,
    "by gradient": {"subsample": 0.4, "sampling_method": "gradient_based"},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0},
    "approx": {"tree_method": "approx", "max_bin": 32, **SAMPLED},
    "exact": {"tree_method": "exact", "gamma": 3, "subsample": 0.8},
    "dropout": {"rate_drop": 0.3, "skip_drop": 0.2, "sample_type": "weighted", "one_drop": True},
    "forest": {"num_parallel_tree": 2, "min_child_samples": 9, **SAMPLED},
    "random cuts": {"extra_trees": True, "cat_smooth": 10, "cat_l2": 10, "min_data_per_group": 100},
    "vector leaves": {"objective": "multi:softprob", "num_class": 2, "multi_strategy": "multi_output_tree"},
}


def data(form, n_rows=40_000):
    X, y = few_valued(n_rows, missing=0.1)
    X = np.column_stack([X, continuous(n_rows)[0]])
    X = padded_sparse(X * (X > 1)) if form == "sparse" else with_categories(X)
    return X, y > 1, np.random.default_rng(0).uniform(0, 2, n_rows)


@pytest.mark.parametrize("form", ["frame", "sparse"])
@pytest.mark.parametrize("case", CASES)
def test_any_number_of_threads(case, form):
    X, y, weight = data(form)
    results = set()
    for threads in (1, 2, 5):
        params = {"objective": "binary:logistic", "nthread": threads, **CASES[case]}
        matrix, history = hornbeam.DMatrix(X, y, weight=weight), {}
        booster = hornbeam.train(
            params, matrix, 3, evals=[(matrix, "own")], evals_result=history, verbose_eval=0
        )
        results.add((bytes(booster.save_raw()), booster.predict(matrix).tobytes(), repr(history)))
    assert len(results) == 1


@pytest.mark.parametrize("form", ["frame", "sparse"])
@pytest.mark.parametrize("case", CASES)
def test_resuming_from_a_file_and_scoring_along_the_way(case, form):
    X, y, weight = data(form, 3000)
    params, history = {"objective": "binary:logistic", **CASES[case]}, {}
    train, held = (
        hornbeam.DMatrix(X[:2000], y[:2000], weight=weight[:2000]),
        hornbeam.DMatrix(X[2000:], y[2000:]),
    )
    straight = hornbeam.train(params, train, 8, evals=[(held, "held")], evals_result=history, verbose_eval=0)
    resumed = hornbeam.train({}, train, 4, xgb_model=hornbeam.train(params, train, 4).save_raw("json"))
    assert resumed.save_raw() == straight.save_raw()
    [(_, metric, score)] = resumed.evaluate([(held, "held")])
    assert score == history["held"][metric][-1]


PROGRAM = """
import hashlib, numpy as np, hornbeam
rng = np.random.default_rng(0)
X = rng.random((9000, 5))
X[:, 4] = np.floor(X[:, 4] * 40)
y = X[:, 0] + X[:, 4] % 3 + rng.random(9000) > 2
X[::7, 1] = np.nan
matrix = hornbeam.DMatrix(X, y, feature_types=list("qqqqc"))
booster = hornbeam.train({"objective": "binary:logistic", "subsample": 0.8, "max_depth": 8}, matrix, 5)
print(hashlib.sha256(booster.save_raw() + booster.predict(matrix, output_margin=True).tobytes()).hexdigest())
"""


def test_a_processor_without_vector_extensions():
    def run(**variables):
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, env=os.environ | variables, capture_output=True, check=True).stdout

    assert run(NUMBA_CPU_NAME="generic") == run()
