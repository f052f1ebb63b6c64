"""Models, scores and predictions are the same on a GPU as on the CPU, to the bit."""

import numpy as np
import pytest
import scipy.sparse as sp
from fuzz.cases import TREE_OPTIONS
from support.trees import continuous, few_valued, padded_sparse, with_categories

import hornbeam
from hornbeam.data import cuda_columns
from hornbeam.predict import scoring
from hornbeam.tree.cuda import engine

SAMPLED = {"subsample": 0.7, "colsample_bytree": 0.9, "colsample_bylevel": 0.9, "colsample_bynode": 0.8}
CLASSES = {"objective": "multi:softprob", "num_class": 3}
CASES = {
    "squared error": {},
    "logistic": {"objective": "binary:logistic", "scale_pos_weight": 2},
    "softmax": CLASSES,
    "sampled": SAMPLED,
    "sampled logistic": {"objective": "binary:logistic", **SAMPLED},
    "sampled softmax": CLASSES | SAMPLED,
    "by gradient": {"subsample": 0.4, "sampling_method": "gradient_based"},
    "deep": {"max_depth": 13, "min_child_weight": 0},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0},
    "sets": {"max_cat_to_onehot": 4, "max_cat_threshold": 20},
    "limited sets": {"cat_smooth": 10, "cat_l2": 5, "min_data_per_group": 30, "extra_trees": True},
    "many bins": {"max_bin": 5000},
    "approx": {"objective": "binary:logistic", "tree_method": "approx", "max_bin": 64, **SAMPLED},
    "constrained": {
        "monotone_constraints": {"x2": -1},
        "interaction_constraints": [["x0", "x2"], ["x1", "x9"]],
    },
    "forest": {"num_parallel_tree": 2, "min_child_samples": 9, "max_delta_step": 0.3, "alpha": 1, **SAMPLED},
    "dropout": {"rate_drop": 0.3, "skip_drop": 0.4, "one_drop": True},
    "pruned": {"updater": "grow_quantile_histmaker,prune", "gamma": 8},
    "vector leaves": CLASSES | {"multi_strategy": "multi_output_tree", "subsample": 0.8},
    "projected": CLASSES | {"multi_strategy": "multi_output_tree", "multi_projection_ratio": 0.6},
    "tweedie": {"objective": "reg:tweedie"},
    "expectiles": {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.7]},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.8},
    "ranking": {"objective": "rank:pairwise"},
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """Makes small tables take several chunks, and go to the GPU to be scored."""
    monkeypatch.setattr(cuda_columns, "CHUNK_VALUES", 40_000)
    monkeypatch.setattr(scoring, "GPU_ROWS", 1)


def rows_for(gpu):
    return 6000 if gpu.n_processors < 8 else 60_000


def mixed(n_rows):
    X, y = few_valued(n_rows, missing=0.1)
    return np.column_stack([X, continuous(n_rows)[0]]), y


def assert_same(params, X, y, kind=hornbeam.DMatrix, n_rounds=4, obj=None, **fields):
    results, half = [], X.shape[0] // 2
    for device in ("cpu", "cuda"):
        train, held, history = kind(X, y, **fields), hornbeam.DMatrix(X[half:], y[half:]), {}
        watched = {"evals": [(train, "own"), (held, "held")], "evals_result": history, "verbose_eval": 0}
        booster = hornbeam.train(params | {"device": device}, train, n_rounds, obj=obj, **watched)
        margins = [booster.inplace_predict(X, (first, 0), "margin").tobytes() for first in (0, 1)]
        cuts = [part.tobytes() for part in train.get_quantile_cut()]
        results.append((cuts, booster.get_dump(with_stats=True), bytes(booster.save_raw()), history, margins))
    assert train.cache.on_gpu
    for on_cpu, on_gpu in zip(*results, strict=True):
        assert on_cpu == on_gpu


@pytest.mark.parametrize("case", CASES)
def test_settings(gpu, case):
    X, y = mixed(rows_for(gpu))
    y = np.digitize(y, [0, 2] if "num_class" in CASES[case] else [1]) if CASES[case] else y
    assert_same(CASES[case], with_categories(X), y)


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "by column": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
    "integers": lambda X: np.nan_to_num(X * 100).astype(np.int64),
    "bytes": lambda X: np.nan_to_num(np.abs(X)).astype(np.uint8),
    "sparse": lambda X: sp.csr_matrix(X * (X > 0)),
    "very sparse": lambda X: padded_sparse(X * (X > 1)),
    "one column": lambda X: X[:, :1],
    "constant": lambda X: np.ones_like(X),
    "two strips": lambda X: np.hstack([X, X[::-1], X + np.roll(X, 1, axis=0)]),
    "timestamps": lambda X: X * 50 + 1.7e9,
    "mostly zeros": lambda X: np.where(X > 1, X, -0.0),
    "257 codes": lambda X: np.where(X[:, :2] > 1, np.arange(len(X))[:, None] % 256, np.nan),
    "many categories": lambda X: with_categories(np.round(X * 300).clip(0), (9,)),
    "extremes": lambda X: np.where(X > 2, np.inf, X * 1e-42),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_data(gpu, form):
    X, y = mixed(rows_for(gpu))
    assert_same({}, FORMS[form](X), y, hornbeam.DMatrix.borrowing)


@pytest.mark.parametrize("weights", ["fractions", "whole"])
def test_weights_and_offsets(gpu, weights):
    (X, y), rng = mixed(rows_for(gpu)), np.random.default_rng(0)
    weight = rng.integers(0, 4, len(y)) * (rng.random(len(y)) if weights == "fractions" else 1)
    assert_same({}, X, y, weight=weight, base_margin=rng.random(len(y)))


def test_a_matrix_that_the_host_has_binned(gpu):
    assert_same({}, *mixed(rows_for(gpu)), hornbeam.QuantileDMatrix)


@pytest.mark.parametrize("hessians", ["any sign", "one outlier"])
def test_a_custom_objective(gpu, hessians):
    def objective(margins, matrix):
        grad, rng = margins - matrix.get_label(), np.random.default_rng(0)
        if hessians == "any sign":
            return grad, rng.integers(-1, 4, len(grad))
        return grad * np.where(np.arange(len(grad)) == 7, 1e9, 1), np.ones(len(grad))

    assert_same({}, *mixed(rows_for(gpu)), obj=objective)


@pytest.mark.parametrize("n_rows", [2, 33, 257])
def test_few_rows(gpu, n_rows):
    assert_same({"min_child_weight": 0}, *mixed(n_rows))


@pytest.mark.parametrize("shared_bytes", [48 << 10, 64 << 10])
def test_a_card_with_little_memory(gpu, monkeypatch, shared_bytes):
    monkeypatch.setattr(gpu, "shared_bytes", shared_bytes)
    monkeypatch.setattr(engine, "MOST_BYTES", 1 << 19)
    assert_same({"max_depth": 8}, *mixed(rows_for(gpu)))


@pytest.mark.parametrize("seed", range(20))
def test_random_settings(gpu, seed):
    rng = np.random.default_rng(seed)
    params = {
        name: values[rng.integers(len(values))] for name, values in TREE_OPTIONS.items() if rng.random() < 0.3
    }
    X, y = mixed(int(rng.integers(50, rows_for(gpu))))
    assert_same(
        params | {"objective": "binary:logistic", "seed": seed}, with_categories(X), y > 1, n_rounds=2
    )
