"""Steps and lanes do what plain calls in order would."""

import numpy as np
import pytest
from support.trees import few_valued

import hornbeam as hb
from hornbeam.boosting import gbtree
from hornbeam.jit.arrays import I64
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.parallel.lanes import MOST_CALLS, Lane, Lanes
from hornbeam.parallel.steps import in_python, in_turn
from hornbeam.parallel.thread_pool import ThreadPool


class Digits(Struct):
    numbers: I64
    digit: int


@kernel
def append_digit(job: Digits, task: int) -> None:
    job.numbers[task] = 10 * job.numbers[task] + job.digit


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("needs_python", [False, True])
def test_steps_are_taken_in_order(n_threads, needs_python):
    numbers, pool = np.zeros(50, np.int64), ThreadPool(n_threads)
    steps = [pool.step(append_digit, Digits(numbers=numbers, digit=digit), 50) for digit in (1, 2, 3)]
    if needs_python:
        steps[1] = in_python(lambda: numbers.__setitem__(..., 10 * numbers + 2))
    whole = in_turn(*steps)
    for _ in range(2):  # the pool's threads end in between
        pool.take(whole)
    assert (bool(whole.entry), set(numbers)) == (not needs_python, {123123})


def test_a_lane_keeps_its_calls_in_order_however_many_wait():
    lanes, numbers = Lanes(ThreadPool(2), 3), np.zeros((3, 4), np.int64)
    digits = [k % 10 for k in range(1, MOST_CALLS + 4)]
    jobs = [(index, Digits(numbers=numbers[index], digit=digit)) for digit in digits for index in range(3)]
    for index, job in jobs:
        Lane(lanes, index).run(append_digit, job, 4)
    lanes.flush()
    assert set(numbers.ravel()) == {int("".join(map(str, digits)))}


class Halves(hb.DataIter):
    def __init__(self, X, y, folder):
        super().__init__(cache_prefix=str(folder / "cache"))
        self.parts, self.place = list(zip(np.array_split(X, 2), np.array_split(y, 2), strict=True)), 0

    def reset(self):
        self.place = 0

    def next(self, input_data):
        if self.place < 2:
            input_data(data=self.parts[self.place][0], label=self.parts[self.place][1])
        self.place += 1
        return self.place <= 2


@pytest.mark.parametrize("eval_on_disk", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {"num_class": 4, "subsample": 0.7, "colsample_bytree": 0.8, "colsample_bynode": 0.8},
        {"num_class": 19},  # more classes than lanes
        {"num_class": 2, "max_depth": 0, "min_child_weight": 0, "lambda": 0},  # it outgrows its first room
        {"num_class": 3, "rate_drop": 0.5},
        {"num_class": 4, "gamma": 2, "updater": "grow_quantile_histmaker,prune"},
    ],
)
def test_classes_side_by_side_give_the_same_model(params, eval_on_disk, tmp_path, monkeypatch):
    X, _ = few_valued(5000, missing=0.1)
    y = np.random.default_rng(0).integers(params["num_class"], size=len(X))
    chosen, choose, results = [], gbtree.choose_pools, []
    monkeypatch.setattr(gbtree, "choose_pools", lambda *given: chosen.append(choose(*given)) or chosen[-1])
    for n_threads in (1, 2):
        held = (
            hb.DMatrix(Halves(X[:900], y[:900], tmp_path)) if eval_on_disk else hb.DMatrix(X[:900], y[:900])
        )
        settings, scores = params | {"objective": "multi:softprob", "nthread": n_threads}, {}
        booster = hb.train(
            settings, hb.DMatrix(X, y), 3, [(held, "held")], evals_result=scores, verbose_eval=False
        )
        results.append((booster.get_dump(with_stats=True), scores))
    assert isinstance(chosen[-1][0], Lane)
    assert results[0] == results[1]
