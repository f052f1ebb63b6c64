"""Forks, threads, limits on cores, Ctrl-C and memory, each in a real process."""

import os
import signal
import sys

import pytest
from support.processes import PATIENCE, finish, run, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, affinity and /proc")

DATA = """
    import os, threading, time
    import numpy as np
    import hornbeam as hb

    x = np.random.default_rng(0).normal(size=(40_000, 6))
    y = 2 * x[:, 0] + x[:, 1]

    def fit(**params):
        return hb.XGBRegressor(**{"n_estimators": 2, "n_jobs": 2} | params).fit(x, y)

    class Hook(hb.callback.TrainingCallback):
        def __init__(self, act):
            self.act = act

        def after_iteration(self, model, epoch, log):
            self.act(epoch)
"""


def test_a_forked_child_predicts_and_trains():
    script = f"""
        import signal

        def child_works(model):
            if not (child := os.fork()):
                signal.alarm({PATIENCE // 2})
                os._exit(any((each.predict(x) != expected).any() for each in (model, fit())))
            assert os.waitpid(child, 0)[1] == 0
            print("ok")

        fitted = fit()
        expected = fitted.predict(x)
        child_works(fitted)
        loaded = hb.XGBRegressor(n_jobs=2)
        loaded.load_model(fitted.get_booster().save_raw())
        child_works(loaded)
        fit(n_estimators=1, callbacks=[Hook(lambda _: child_works(fitted))])  # while the workers are alive
    """
    assert run(DATA, script).split() == ["ok"] * 3


def test_threads_of_either_kind_change_nothing():
    script = """
        from concurrent.futures import ThreadPoolExecutor

        for booster in ({}, {"booster": "gblinear"}, {"booster": "dart", "one_drop": 1}):
            alone = fit(n_jobs=1, **booster)
            with ThreadPoolExecutor(3) as pool:
                models = list(pool.map(lambda n_jobs: fit(n_jobs=n_jobs, **booster), (2, 3, 17)))
                sizes = [1, 40_000, 7, 300] * 6
                shared = list(pool.map(lambda size: models[0].predict(x[-size:]), sizes))
            expected = alone.predict(x)
            print(all((model.predict(x) == expected).all() for model in models))
            print(all((found == expected[-len(found) :]).all() for found in shared))
    """
    assert run(DATA, script).split() == ["True"] * 6


def test_limits_on_cores_are_respected():
    script = """
        import builtins, io
        from unittest import mock
        from hornbeam.parallel import thread_pool

        def used():
            counts = []
            fit(n_jobs=None, callbacks=[Hook(lambda _: counts.append(threading.active_count()))])
            return max(counts)

        print(used())
        del os.environ["OMP_NUM_THREADS"]
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(cores)])
        print(used())
        os.sched_setaffinity(0, cores)

        quota, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open
        with (
            mock.patch("os.path.exists", lambda path: path == quota or exists(path)),
            mock.patch.object(
                builtins,
                "open",
                lambda path, *more, **named: (
                    io.StringIO("100000 100000") if path == quota else opened(path, *more, **named)
                ),
            ),
        ):
            thread_pool._cores.cache_clear()  # the quota was read before it was mocked
            print(used())
    """
    assert run(DATA, script, OMP_NUM_THREADS=1).split() == ["1"] * 3


def test_waiting_workers_sleep_and_one_row_wakes_none():
    script = """
        from unittest import mock

        def idle(_):
            time.sleep(0.1)
            before = time.process_time()
            time.sleep(0.3)
            print(threading.active_count(), time.process_time() - before < 0.1)

        model = fit(n_estimators=1, callbacks=[Hook(idle)])
        with mock.patch.object(threading.Thread, "start", side_effect=AssertionError):
            print(model.predict(x[:1]).shape)
    """
    assert run(DATA, script, OPENBLAS_NUM_THREADS=1).splitlines() == ["2 True", "(1,)"]


def test_ctrl_c_offers_the_finished_rounds_and_leaves_no_thread():
    script = """
        import signal

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for _ in range(4):
            try:
                fit(n_estimators=10**9, callbacks=[Hook(lambda epoch: epoch == 2 and print(flush=True))])
            except KeyboardInterrupt as interrupt:
                threads, booster = threading.active_count(), interrupt.booster
                again = fit(n_estimators=booster.num_boosted_rounds())
                print(threads, (booster.inplace_predict(x) == again.predict(x)).all(), flush=True)
    """
    process = start(DATA, script)
    try:
        for _ in range(4):
            assert process.stdout.readline() == "\n"
            os.kill(process.pid, signal.SIGINT)
            assert process.stdout.readline() == "1 True\n"
        finish(process)
    finally:
        process.kill()


def test_ctrl_c_at_any_moment_of_a_round_leaves_no_thread():
    script = """
        import random, signal

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        x, y, draw = x[:9000], y[:9000], random.Random(0)
        fit()
        hook = Hook(lambda epoch: epoch == 1 and signal.setitimer(0, draw.uniform(1e-6, 6e-4)))
        for _ in range(400):
            try:
                fit(n_estimators=10**9, max_depth=1, callbacks=[hook])
            except KeyboardInterrupt as interrupt:
                print(threading.active_count(), interrupt.booster.num_boosted_rounds() > 1)
    """
    assert run(DATA, script).splitlines() == ["1 True"] * 400


def test_a_deep_tree_on_wide_noise_takes_little_memory():
    script = """
        def peak():
            status = open("/proc/self/status").read()
            return int(status.partition("VmHWM:")[2].split()[0]) // 1024

        x, y = np.hsplit(np.random.default_rng(0).normal(size=(2000, 301)), [300])
        fit(n_estimators=1, max_depth=1)
        before = peak()
        tree = fit(n_estimators=1, max_depth=20, reg_lambda=0).get_booster().get_dump()[0]
        print(tree.count("leaf"), peak() - before)
    """
    leaves, megabytes = map(int, run(DATA, script).split())
    assert leaves > 200 and megabytes < 400
