"""Threads that share a matrix get the bits that they would get one after another."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from support.batches import Slices, mixed_frame

import hornbeam as hb
from hornbeam.external.cache_file import CacheFile

FRAME, Y = mixed_frame(3000)
SPARSE = sp.random(3000, 40, 0.05, "csr", random_state=0)


class SlowSlices(Slices):
    def next(self, input_data):
        time.sleep(0.001)  # so that passes would overlap
        return super().next(input_data)


def batches(data, cache_prefix=None):
    return SlowSlices(data, [500, 1200, 2500], cache_prefix, label=Y)


def on_disk(data, _):
    iterator = batches(data)  # which the two matrices share too
    train = hb.ExtMemQuantileDMatrix(iterator, memory_limit="2MB")
    return train, hb.ExtMemQuantileDMatrix(iterator, ref=train, memory_limit="2MB")


MATRICES = {
    "plain": lambda data, _: (hb.DMatrix(data, Y), hb.DMatrix(data, Y)),
    "quantile": lambda data, _: (
        train := hb.QuantileDMatrix(data, Y),
        hb.QuantileDMatrix(data, Y, ref=train),
    ),
    "cached": lambda data, folder: (hb.DMatrix(batches(data, folder)), hb.QuantileDMatrix(batches(data))),
    "on disk": on_disk,
}


@pytest.mark.parametrize("data", [FRAME, SPARSE], ids=["dense", "sparse"])
@pytest.mark.parametrize("make", MATRICES.values(), ids=MATRICES)
def test_fits_and_predictions(make, data, tmp_path):
    def trial(number, train, valid):
        params = {"max_depth": 1 + number, "nthread": 1 + number % 2}
        params |= [{}, {"rate_drop": 0.5, "booster": "dart"}, {"tree_method": "approx"}][number % 3]
        history, watched = {}, [(valid, "valid")]
        params["objective"] = "reg:pseudohubererror"  # with which `approx` has bins of its own
        first = hb.train(params, train, 2, evals=watched, evals_result=history, verbose_eval=False)
        model = hb.train(params, train, 1, xgb_model=first)
        scores = [model.predict(matrix).tobytes() for matrix in (valid, train.slice([5, 2000]))]
        return model.save_raw(), history, scores, train.num_nonmissing()

    shared, alone = make(data, tmp_path), make(data, tmp_path)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda number: trial(number, *shared), range(6)))
    assert results == [trial(number, *alone) for number in range(6)]


def test_a_failed_pass_holds_up_no_other_thread(monkeypatch):
    matrix = on_disk(FRAME, None)[1]

    def fail(*_):
        raise OSError("the disk is full")

    model = hb.train({"max_bin": 16}, hb.DMatrix(FRAME, Y), 1)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full") as kept:
        patch.setattr(CacheFile, "write", fail)
        hb.train({"max_bin": 16}, hb.DMatrix(FRAME, Y), 2, evals=[(matrix, "valid")])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(matrix.features.source.lock.acquire, timeout=5).result(), kept.traceback
        assert len(pool.submit(model.predict, matrix).result()) == len(Y)
        pool.submit(matrix.features.source.lock.release).result()


def test_setters_in_different_threads_all_take_effect():
    ones = np.ones(200_000)
    for _ in range(5):
        matrix = hb.DMatrix(ones[:, None])
        with ThreadPoolExecutor(3) as pool:
            for setter in (matrix.set_label, matrix.set_weight, matrix.set_base_margin):
                pool.submit(setter, ones)
        assert matrix.info.arrays().keys() == {"label", "weight", "base_margin"}
