"""What `device="cuda"` does through each interface, and when it cannot do what is asked."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.trees import continuous

import hornbeam
from hornbeam.core import XGBoostError

X, y = continuous(4000)
CUDA = {"device": "cuda"}


def raw(params, n_rounds=3, **arguments):
    return hornbeam.train(params, hornbeam.DMatrix(X, y), n_rounds, **arguments).save_raw()


def test_without_that_gpu_it_warns_and_uses_the_cpu():
    with pytest.warns(UserWarning, match="Device is changed from GPU to CPU, as "):
        assert raw({"device": "cuda:99"}) == raw({})
    with pytest.raises(XGBoostError, match="cuda:99 cannot be used"):
        raw({"device": "cuda:99", "fail_on_invalid_gpu_id": True})


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"booster": "gblinear"}, "gblinear"),
        ({"tree_method": "exact"}, "exact"),
        ({"process_type": "update", "updater": "refresh"}, "process_type"),
    ],
)
def test_what_it_lacks_is_refused_by_name(gpu, params, name):
    with pytest.raises(XGBoostError, match=f"{name}.* does not run on a GPU"):
        raw(CUDA | params, xgb_model=raw({}) if name == "process_type" else None)


def test_asking_for_too_much_memory(gpu):
    with pytest.raises(XGBoostError, match=r"out of memory: 1,048,576 MiB more are needed"):
        gpu.allocate(1 << 40)
    assert raw(CUDA) == raw({})


def test_running_out_of_memory_loses_no_rounds(emulate):
    gpu, matrix = emulate(n_bytes=1 << 18), hornbeam.DMatrix(X, y)
    booster = hornbeam.train({}, matrix, 2)
    booster.set_param(CUDA)
    with pytest.raises(XGBoostError, match="out of memory"):
        booster.update(matrix, 2)
    gpu.n_bytes = 1 << 30
    booster.update(matrix, 2)
    assert booster.save_raw() == raw({})


def test_rows_stay_on_the_device_until_the_matrix_is_dropped(emulate):
    gpu, matrix = emulate(), hornbeam.DMatrix(*continuous(100_000))
    booster = hornbeam.Booster(CUDA | {"subsample": 0.5}, [matrix])
    booster.update(matrix, 0)
    before = gpu.n_downloaded
    booster.update(matrix, 1)
    assert gpu.n_downloaded - before < matrix.num_row()
    del booster, matrix
    gc.collect()
    assert gpu.n_bytes - gpu.free_bytes() < 50_000


def test_estimators_stop_early_and_pickle(gpu):
    def fitted(device):
        model = hornbeam.XGBClassifier(device=device, early_stopping_rounds=2, validation_fraction=0.2)
        return pickle.loads(pickle.dumps(model.fit(X, np.where(y > 0, "yes", "no"))))

    on_cpu, on_gpu = fitted("cpu"), fitted("cuda")
    assert on_gpu.evals_result() == on_cpu.evals_result()
    np.testing.assert_array_equal(on_gpu.predict_proba(X), on_cpu.predict_proba(X))
    np.testing.assert_array_equal(on_gpu.shap_values(X[:9]), on_cpu.shap_values(X[:9]))


def test_cross_validation(gpu):
    on_cpu, on_gpu = (
        hornbeam.cv(params, hornbeam.DMatrix(X, y), 3, as_pandas=False) for params in ({}, CUDA)
    )
    assert on_gpu == on_cpu


def test_a_fit_can_move_between_devices(gpu):
    assert raw({"device": "cpu"}, xgb_model=raw(CUDA, xgb_model=raw({}))) == raw({}, 9)


def test_threads_share_a_matrix(gpu):
    matrix, settings = hornbeam.DMatrix(X, y), [{"max_depth": depth} for depth in (2, 4, 6, 8)]
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda params: hornbeam.train(CUDA | params, matrix, 3).save_raw(), settings)
    assert list(found) == [raw(params) for params in settings]


@pytest.mark.parametrize("kind", [hornbeam.QuantileDMatrix, hornbeam.ExtMemQuantileDMatrix, hornbeam.DMatrix])
def test_batches_from_an_iterator(gpu, kind, tmp_path):
    class Batches(hornbeam.DataIter):
        start = 0

        def next(self, input_data):
            if self.start >= len(y):
                return False
            input_data(data=X[self.start : self.start + 1500], label=y[self.start : self.start + 1500])
            self.start += 1500
            return True

        def reset(self):
            self.start = 0

    matrix = kind(Batches(cache_prefix=None if kind is hornbeam.QuantileDMatrix else str(tmp_path / "cache")))
    assert hornbeam.train(CUDA, matrix, 3).save_raw() == raw({})


class OnDevice:
    """An array that, like CuPy's, reaches the host only when it is asked to."""

    __cuda_array_interface__ = None

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, **request):
        assert request["dl_device"] == (1, 0)
        return self.values.__dlpack__(**request)


def test_arrays_that_are_on_a_gpu_already():
    arrays, model = (X, (y > 0).astype(int), np.abs(y)), hornbeam.XGBClassifier(n_estimators=3)
    expected = model.fit(*arrays).predict_proba(X)
    np.testing.assert_array_equal(model.fit(*map(OnDevice, arrays)).predict_proba(OnDevice(X)), expected)
