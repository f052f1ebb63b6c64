"""However the rows are divided and wherever they are kept, the model and its predictions have the same bits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support.batches import Slices, mixed_frame

import hornbeam as hb
from hornbeam.external import batches, cache_file

N = 70_000  # three blocks of rows, and so three windows
CUTS = [1, 1, 700, 9_000, 9_003, 50_000]
SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 5, "nthread": 1}
FRAME, Y = mixed_frame(N)


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(batches, "LARGEST_BUFFER", 300_000)


def model_bytes(params, matrix, rounds=3, **keywords):
    return hb.train(params, matrix, rounds, verbose_eval=False, **keywords).save_raw()


def sparse_data(n_rows, n_columns, density, seed=0):
    rng = np.random.default_rng(seed)
    scattered = sp.random_array((n_rows, n_columns), density=density, rng=rng, dtype=np.float32)
    X = sp.hstack([rng.integers(1, 9, (n_rows, 1)), scattered], "csr")
    return X, X @ rng.normal(size=n_columns + 1)


@pytest.mark.parametrize("kind", ["DMatrix", "DMatrix on disk", "QuantileDMatrix", "ExtMemQuantileDMatrix"])
def test_every_matrix_from_an_iterator(kind, tmp_path):
    batches = Slices(FRAME, CUTS, tmp_path / "cache" if "disk" in kind else None, label=Y)
    matrix, whole = getattr(hb, kind.split()[0])(batches), hb.DMatrix(FRAME, Y)
    assert model_bytes(SAMPLED, matrix) == model_bytes(SAMPLED, whole)
    assert batches.n_passes == (2 if kind.startswith("ExtMem") else 1)
    assert (matrix.num_row(), matrix.num_col(), matrix.num_nonmissing()) == (N, 7, whole.num_nonmissing())
    assert (matrix.feature_names, matrix.feature_types) == (whole.feature_names, whole.feature_types)
    assert np.array_equal(matrix.get_label(), whole.get_label())
    assert np.array_equal(matrix.get_categories().values[5], whole.get_categories().values[5])
    assert np.array_equal(matrix.get_quantile_cut()[1], whole.get_quantile_cut()[1])
    rows = [60_000, 3, 9_001, 3]
    assert (matrix.slice(rows).get_data() != whole.slice(rows).get_data()).nnz == 0


@pytest.mark.parametrize(
    "params",
    [
        {"nthread": 2},
        {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0},
        {"subsample": 0.4, "sampling_method": "gradient_based", "num_parallel_tree": 2},
        {"tree_method": "approx", "objective": "binary:logistic"},
        {"max_bin": 1000, "max_depth": 9, "colsample_bytree": 0.6},
        {"booster": "dart", "rate_drop": 0.5},
        {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
        {"objective": "reg:absoluteerror"},
    ],
    ids=lambda params: "-".join(map(str, params.values())),
)
def test_settings(params):
    params, objective = {"nthread": 1, "max_depth": 4} | params, params.get("objective", "")
    y = np.digitize(Y, [1, 2.5]) if "multi" in objective else Y > 1.5 if "binary" in objective else Y
    matrix = hb.ExtMemQuantileDMatrix(Slices(FRAME, CUTS, label=y))
    assert model_bytes(params, matrix) == model_bytes(params, hb.DMatrix(FRAME, y))
    assert list(matrix.cache.binned.page.windows(3, 23_360, True)) == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:quantileerror", "multi:softprob"])
def test_labels_on_disk(objective):
    y, params = np.digitize(Y, [1, 2.5]), {"objective": objective, "max_depth": 2, "nthread": 2}
    params |= {"num_class": 3} if "multi" in objective else {"quantile_alpha": 0.3}
    paged, plain = hb.ExtMemQuantileDMatrix(Slices(FRAME, CUTS, label=y)), hb.DMatrix(FRAME, y)
    assert cache_file.file_of(paged.info.label).n_windows == 2
    scores = {}, {}
    models = [
        model_bytes(params, matrix, evals=[(matrix, "train")], evals_result=log)
        for matrix, log in zip((paged, plain), scores, strict=True)
    ]
    assert models[0] == models[1] and scores[0] == scores[1]


def test_batches_may_number_their_categories_differently():
    """The files differ in one note: this model refuses bare codes, which have had several meanings."""
    frame = FRAME.astype({"shop": "category"})
    batches = Slices(frame, CUTS, label=Y)
    for batch in batches.batches:
        batch["data"] = batch["data"].assign(shop=batch["data"].shop.cat.remove_unused_categories())
    paged, plain = (
        hb.train(SAMPLED, m, 3) for m in (hb.ExtMemQuantileDMatrix(batches), hb.DMatrix(frame, Y))
    )
    assert paged.get_dump(with_stats=True) == plain.get_dump(with_stats=True)
    assert np.array_equal(paged.inplace_predict(frame), plain.inplace_predict(frame))


def test_weights_margins_and_a_named_missing_value():
    rng = np.random.default_rng(1)
    X = rng.integers(-1, 500, (N, 4)).astype(np.float32)
    X[:, 3] %= 11
    fields = {"label": Y + X[:, 0] / 99 + X[:, 3] % 2, "weight": rng.random(N).round(1), "base_margin": Y / 2}
    fields["weight"][:700] = 0
    reading = {"missing": -1, "feature_types": ["q", "q", "q", "c"]}
    matrix = hb.ExtMemQuantileDMatrix(Slices(X, CUTS, **fields), **reading)
    assert model_bytes(SAMPLED, matrix) == model_bytes(SAMPLED, hb.DMatrix(X, **fields, **reading))
    matrix.set_weight(fields["weight"][::-1])
    fields["weight"] = fields["weight"][::-1]
    assert model_bytes(SAMPLED, matrix) == model_bytes(SAMPLED, hb.DMatrix(X, **fields, **reading))


@pytest.mark.parametrize(("n_columns", "density"), [(300, 0.003), (100, 0.2)])
@pytest.mark.parametrize("kind", [hb.ExtMemQuantileDMatrix, hb.QuantileDMatrix])
def test_sparse(kind, n_columns, density):
    X, y = sparse_data(40_000, n_columns, density)
    matrix, expected = kind(Slices(X, [5, 5, 17_000], label=y)), model_bytes(SAMPLED, hb.DMatrix(X, y))
    assert model_bytes(SAMPLED, matrix) == expected


def test_sparse_batches_of_different_widths():
    X, y = sparse_data(600, 9, 0.3)
    X = sp.vstack(
        [sp.csr_array((X[:200, :6].data, X[:200, :6].indices, X[:200, :6].indptr), (200, 10)), X[200:]]
    )
    batches = Slices(X.tocsr(), [200], label=y)
    batches.batches[0]["data"] = batches.batches[0]["data"][:, :6]
    assert model_bytes({}, hb.ExtMemQuantileDMatrix(batches)) == model_bytes({}, hb.DMatrix(X, y))


def test_queries_may_span_batches():
    qid, label = np.arange(3000) // 70, np.digitize(Y[:3000], [0, 1, 2])
    fields = {"label": label, "qid": qid}
    matrix = hb.ExtMemQuantileDMatrix(Slices(FRAME[:3000], [100, 140, 2000], **fields))
    params = {"objective": "rank:ndcg"}
    assert np.array_equal(matrix.get_group(), np.bincount(qid))
    assert model_bytes(params, matrix) == model_bytes(params, hb.DMatrix(FRAME[:3000], **fields))


@pytest.mark.parametrize("n_rows", [30, 9_000], ids=["joined", "apart"])
def test_columns_that_are_empty_in_some_batches(n_rows):
    rng = np.random.default_rng(2)
    empty = pd.DataFrame({"number": [None] * n_rows, "word": np.nan, "count": rng.integers(0, 9, n_rows)})
    full = pd.DataFrame({"number": rng.random(n_rows), "word": rng.choice(["a", "b"], n_rows), "count": 0.5})
    whole = pd.concat([empty.astype({"number": float, "word": object}), full])
    y = whole.number.fillna(2) + (whole.word == "a") + whole["count"]
    batches = Slices(whole, [n_rows], label=y.to_numpy())
    batches.batches[0]["data"] = empty
    assert model_bytes({}, hb.ExtMemQuantileDMatrix(batches)) == model_bytes({}, hb.DMatrix(whole, y))


@pytest.mark.parametrize("sparse", [False, True])
def test_eval_sets_and_early_stopping(sparse):
    (X, y), (held, held_y) = (
        sparse_data(40_000, 30, 0.1, s) if sparse else mixed_frame(40_000, s) for s in (3, 4)
    )
    train = hb.ExtMemQuantileDMatrix(Slices(X, [30_000], label=y))
    batches = Slices(held, [10, 20_000], label=held_y)
    paged = [
        train,
        hb.ExtMemQuantileDMatrix(batches, ref=train),
        hb.ExtMemQuantileDMatrix(Slices(held, [], label=held_y)),
    ]
    plain = [hb.DMatrix(X, y), hb.DMatrix(held, held_y), hb.DMatrix(held, held_y)]
    results = []
    for matrices in (paged, plain, [plain[0], *paged[1:]], [train, *plain[1:]]):
        scores, evals = {}, list(zip(matrices, "abc", strict=True))
        model = model_bytes(SAMPLED, matrices[0], evals=evals, evals_result=scores, early_stopping_rounds=1)
        results.append((model, scores))
        if matrices is paged:
            assert batches.n_passes == 3  # to survey it, to bin it, and to score the first round
    assert all(each == results[0] for each in results)


@pytest.mark.parametrize(
    "keywords",
    [{}, {"output_margin": True, "iteration_range": (1, 2)}, {"pred_leaf": True}, {"pred_contribs": True}],
)
def test_any_model_predicts_on_it(keywords):
    frame, y = mixed_frame(2_000, seed=5)
    booster = hb.train(
        {"objective": "multi:softprob", "num_class": 3}, hb.DMatrix(frame, np.digitize(y, [1, 2])), 2
    )
    margin = np.random.default_rng(0).normal(size=(25_000, 3))
    matrix = hb.ExtMemQuantileDMatrix(Slices(FRAME[:25_000], [9_000], base_margin=margin))
    expected = booster.predict(hb.DMatrix(FRAME[:25_000], base_margin=margin), **keywords)
    assert np.array_equal(booster.predict(matrix, **keywords), expected)


def test_continuing_on_data_with_new_categories():
    first = hb.train(SAMPLED, hb.DMatrix(FRAME[:5_000], Y[:5_000]), 2)
    matrix = hb.ExtMemQuantileDMatrix(Slices(FRAME, CUTS, label=Y))
    expected = model_bytes(SAMPLED, hb.DMatrix(FRAME, Y), xgb_model=first)
    assert model_bytes(SAMPLED, matrix, xgb_model=first) == expected


def test_a_quantile_matrix_keeps_its_own_copy():
    X = np.random.default_rng(0).normal(size=(500, 3))
    whole, matrix = hb.DMatrix(X, Y[:500]), hb.QuantileDMatrix(Slices(X, [100], label=Y[:500]), max_bin=16)
    X[:] = 0
    for params in ({"max_bin": 16}, {"booster": "gblinear"}):
        assert model_bytes(params, matrix) == model_bytes(params, whole)
    assert model_bytes({"max_bin": 16}, pickle.loads(pickle.dumps(matrix))) == model_bytes(
        {"max_bin": 16}, whole
    )


def test_an_iterator_may_use_one_buffer_for_all_batches():
    X = np.random.default_rng(0).normal(size=(1000, 3))

    class Reusing(hb.DataIter):
        def __init__(self):  # as in many scripts, without calling the base's
            self.buffer = np.empty((100, 3))

        def reset(self):
            self.start = 0

        def next(self, input_data):
            if self.start == 1000:
                return 0
            self.buffer[:] = X[self.start : self.start + 100]
            input_data(data=self.buffer, label=Y[self.start : self.start + 100])
            self.start += 100
            return 1

    assert model_bytes({}, hb.ExtMemQuantileDMatrix(Reusing())) == model_bytes({}, hb.DMatrix(X, Y[:1000]))


def test_position_biases_with_labels_on_disk(monkeypatch):
    monkeypatch.setattr(batches, "LARGEST_BUFFER", 65_536)
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    fields = {"label": (rows[:, 0] + rows[:, 1] ** 2 > 1).astype(float), "qid": np.arange(20_000) // 10}
    params = {"objective": "rank:ndcg", "lambdarank_unbiased": True}
    on_disk = hb.ExtMemQuantileDMatrix(Slices(rows, [10_000], **fields))
    assert model_bytes(params, on_disk, 4) == model_bytes(params, hb.DMatrix(rows, **fields), 4)
