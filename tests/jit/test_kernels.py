"""The compiler, the threads and the arithmetic that kernels stand on."""

import math
import threading

import numpy as np
import pytest

from hornbeam.jit import loader
from hornbeam.jit.arrays import F64, I64, PAIR, Pairsx2
from hornbeam.jit.intrinsics import atomic_add, pair, to_float
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.jit.struct import Counter, Struct
from hornbeam.numerics import exact_sum, exp_log, random
from hornbeam.numerics.sorting import select_lowest, sort_ends
from hornbeam.parallel.thread_pool import ThreadPool, resolve_threads


class Job(Struct):
    whole: I64
    spare: I64
    real: F64
    pairs: Pairsx2
    calls: Counter


def test_fields_are_shared_with_python():
    @kernel
    def touch(job: Job, row: int, _: int) -> int:
        job.pairs[row][1:][0] += pair(3, -4)
        job.calls += 1
        return len(job.pairs[row]) + len(job.whole)

    job = Job(pairs=np.zeros((2, 3), PAIR))
    assert [touch(job, 1), touch(job, 1), job.calls] == [3, 3, 2]
    assert job.pairs.tolist() == [[(0, 0)] * 3, [(0, 0), (6, -8), (0, 0)]]


@pytest.mark.parametrize(
    "array", [np.zeros(4, np.int32), np.zeros(8, np.int64)[::2], np.zeros((2, 2), np.int64)]
)
def test_a_field_takes_only_its_own_layout(array):
    with pytest.raises(TypeError, match=r"Job\.whole"):
        Job(whole=array)


def test_a_misspelt_field_is_refused():
    class Scaler(Struct):
        factor: float
        values: F64

        def prepare(self):
            self.note, self._values = "for Python alone", 1

        def slip(self):
            self.factr = 2.0

    job = Scaler()
    job.prepare()
    with pytest.raises(AttributeError, match="Scaler has no field 'valuse'; did you mean 'values'"):
        job.valuse = np.ones(3)
    with pytest.raises(AttributeError, match="no field 'size'"):
        job.size = 3
    with pytest.raises(AttributeError, match="no field 'factr'"):
        job.slip()
    with pytest.raises(TypeError, match="no field 'note'"):
        Scaler(note=1)
    assert (job.note, job.factor) == ("for Python alone", 0.0)


def test_unset_arrays_are_empty():
    first, second = Job(whole=np.ones(2, np.int64)), Job()
    assert [len(first.whole), len(second.whole), second.calls] == [2, 0, 0]
    assert (second.pairs.shape, second.pairs.dtype) == ((0, 0), PAIR)
    first.whole = second.whole
    assert len(first.whole) == 0


ONE, LAST = 1, np.int64(-1)


@inline
def last_of(values):
    return values[-1]


def store_last(job: Job, _: int, __: int) -> None:
    job.whole[-1] = 0


def add_to_last(job: Job, _: int, __: int) -> None:
    last = -1
    job.whole[last] += 1


@pytest.mark.parametrize(
    "function",
    [
        lambda job, _, __: job.whole[-1],
        lambda job, _, __: job.whole[-ONE],
        lambda job, _, __: job.whole[ONE - 2],
        lambda job, _, __: job.whole[LAST],
        lambda job, _, __: job.pairs[0][-2].grad,
        lambda job, _, __: len(job.whole[:-1]),
        lambda job, task, _: len(job.whole[-2:task]),
        lambda job, _, __: last_of(job.whole),
        store_last,
        add_to_last,
    ],
)
def test_a_constant_negative_index_does_not_compile(function):
    with pytest.raises(TypeError, match=r"(?s)cannot be negative.*test_kernels\.py"):
        _ = Kernel(function, Job).address


def test_an_index_may_start_negative_and_a_tuple_count_backwards():
    @kernel
    def first(job: Job, task: int, _: int) -> int:
        i = -1
        i += 1
        return job.whole[i] + (0, task)[-1]

    assert first(Job(whole=np.array([7, 8])), 10) == 17


def test_bounds_checking_stops_a_kernel_on_any_thread(monkeypatch):
    def overrun(job: Job, task: int, _: int) -> None:
        job.whole[task] = 1

    monkeypatch.setattr(loader, "bounds_checked", lambda: True)
    memory = np.zeros(9, np.int64)
    with pytest.raises(IndexError, match="overrun"):
        ThreadPool(2).run(kernel(overrun), Job(whole=memory[:8]), 9)
    assert memory.tolist() == [1] * 8 + [0]


@kernel
def count_task(job: Job, task: int, _: int) -> None:
    atomic_add(job.whole, task, 1)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_every_task_runs_once_and_no_thread_is_left(size):
    job, before = Job(whole=np.zeros(40, np.int64)), threading.active_count()
    with ThreadPool(size) as pool:
        for n_tasks in list(range(41)) * 25:
            pool.run(count_task, job, n_tasks)
    assert job.whole.tolist() == [25 * (40 - task) for task in range(40)]
    assert threading.active_count() == before


def test_thread_counts(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert [resolve_threads(wanted) for wanted in (None, 0, -1, 3)] == [1, 1, 1, 3]


def test_exp_and_log():
    x = np.random.default_rng(0).uniform(-700, 700, 100_000)
    np.testing.assert_allclose(exp_log.exp_of(x), np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(exp_log.log_of(np.exp(x)), np.log(np.exp(x)), rtol=1e-15)
    np.testing.assert_array_equal(
        exp_log.log_of([1, 0, np.inf, -1, np.nan]), [0, -np.inf, np.inf, np.nan, np.nan]
    )


def test_integers_convert_as_numpy_converts_them():
    @kernel
    def convert(job: Job, _: int, __: int) -> None:
        for i in range(len(job.whole)):
            job.real[i] = to_float(job.whole[i])

    rng = np.random.default_rng(0)
    job = Job(whole=rng.integers(-(2**63), 2**63, 5000) >> rng.integers(0, 64, 5000), real=np.empty(5000))
    convert(job)
    np.testing.assert_array_equal(job.real, job.whole.astype(float))


@pytest.mark.parametrize("seed", range(5))
def test_sums_ignore_order_and_division(seed):
    rng = np.random.default_rng(seed)
    terms = rng.normal(size=9000) * 10.0 ** rng.uniform(-30, 30, 9000)
    whole = exact_sum.total(exact_sum.tally_of(terms))
    assert whole == exact_sum.total(sum(map(exact_sum.tally_of, np.array_split(np.sort(terms), 7))))
    assert float(whole) == pytest.approx(math.fsum(terms), rel=1e-14)


def test_draws_are_uniform_and_streams_differ():
    first, second = (random.uniforms(random.stream(0, random.Purpose.ROWS, tree), 50_000) for tree in (0, 1))
    assert np.abs(np.sort(first) - np.linspace(0, 1, 50_000)).max() < 0.01
    assert (
        abs(np.corrcoef(first, second)[0, 1]) < 0.02 and abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.02
    )


@pytest.mark.parametrize("size", [1, 2, 16, 17, 300, 5000])
def test_partial_sorts(size):
    @kernel
    def ends(job: Job, lowest: int, highest: int) -> None:
        sort_ends(job.whole, lowest, highest, job.spare)

    @kernel
    def lowest(job: Job, count: int, _: int) -> None:
        select_lowest(job.whole, count, job.spare)

    keys, few = np.random.default_rng(size).permutation(size) - 9, size // 3 + 1
    ends(job := Job(whole=keys.copy(), spare=keys.copy()), few, few)
    assert job.whole[:few].tolist() == sorted(keys)[:few] and job.whole[-few:].tolist() == sorted(keys)[-few:]
    lowest(job := Job(whole=keys.copy(), spare=keys.copy()), few)
    assert sorted(job.whole[:few]) == sorted(keys)[:few]
