"""Steps and lanes do what plain calls in order would."""

import numpy as np
import pytest
from support.trees import few_valued

import hornbeam as hb
from hornbeam.boosting import gbtree
from hornbeam.jit.arrays import I64
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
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


@pytest.mark.parametrize("needs_python", [False, True])
def test_steps_side_by_side_each_keep_their_order(needs_python):
    pool, numbers, steps = ThreadPool(2), np.zeros((3, 4), np.int64), []
    for own in numbers:
        jobs = [Digits(numbers=own, digit=digit) for digit in (1, 2, 3)]
        steps.append(in_turn(*(ThreadPool(1).step(append_digit, job, 4) for job in jobs)))
    if needs_python:
        steps[1] = in_python(lambda: numbers[1].fill(123))
    pool.take(pool.side_by_side(steps))
    assert set(numbers.ravel()) == {123}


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
    assert (len(chosen[-1]) > 1) == ("updater" not in params)
    assert results[0] == results[1]


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.7, "colsample_bytree": 0.8, "colsample_bynode": 0.8},
        {"objective": "multi:softprob", "num_class": 19, "subsample": 0.7, "max_depth": 2},
        {"objective": "multi:softprob", "num_class": 19, "max_depth": 0, "min_child_weight": 0, "lambda": 0},
        {"num_parallel_tree": 3, "subsample": 0.6, "sampling_method": "gradient_based"},
        {"tree_method": "exact", "gamma": 30},
        {"objective": "reg:absoluteerror"},
        {"rate_drop": 0.5},
        {"booster": "gblinear"},
    ],
)
def test_many_rounds_in_a_call_equal_one_at_a_time(params, n_threads):
    X, _ = few_valued(2000, missing=0.1)
    data = hb.DMatrix(X, np.random.default_rng(0).integers(19, size=len(X)))
    settings = params | {"nthread": n_threads}
    singly, together = hb.Booster(settings), hb.Booster(settings)
    for index in range(16):
        singly.update(data, index)
    together.update_many(data, 16)
    assert together.num_boosted_rounds() == 16
    assert together.save_raw() == singly.save_raw()
    assert (together.predict(data) == singly.inplace_predict(X)).all()


def test_divergence_names_the_same_round_however_rounds_are_added():
    data, messages = hb.DMatrix(np.arange(50.0)[:, None], np.arange(50.0)), []
    for evals in ([], [(data, "own")]):
        with pytest.raises(hb.core.XGBoostError, match="diverged in round") as raised:
            hb.train({"eta": 9}, data, 500, evals, verbose_eval=False)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
