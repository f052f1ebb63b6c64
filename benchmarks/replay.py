"""Estimates a fit's time on more cores than the machine has.

The fit is planned for that many threads, but its tasks run one at a time. Each task's time goes on the clock of the
thread that would have taken it, and a step lasts until its last thread is done. All other time counts in full.
"""

import heapq
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import cache
from typing import Any
from unittest import mock

from hornbeam.binning import cuts
from hornbeam.jit.kernel import Kernel, kernel
from hornbeam.jit.struct import Struct
from hornbeam.parallel.steps import Step
from hornbeam.parallel.thread_pool import VARYING, TaskQueue, ThreadPool

HANDOVER_SECONDS = 2e-6  # assumed for each step, to give the tasks out and to learn that all are done


class Replay:
    """After `run`, `steps` holds the estimated seconds in each kind of step, and in the code between steps."""

    def __init__(self) -> None:
        self.steps: Counter[str] = Counter()
        self._seconds_in_steps = 0.0

    def run[Result](self, fit: Callable[[], Result]) -> Result:
        def run_tasks(pool: ThreadPool, task: Kernel, job: Struct, n_tasks: int) -> None:
            call, address = task.native, job.address
            self._step(task.function.__name__, lambda k, thread: call(address, k, thread), n_tasks, pool.size)

        def map_blocks(function: Callable[..., Any], blocks: list[Any], n_threads: int) -> list[Any]:
            found = {}
            self._step("sort", lambda k, _: found.update({k: function(*blocks[k])}), len(blocks), n_threads)
            return [found[k] for k in range(len(blocks))]

        def step(pool: ThreadPool, task: Kernel, job: Struct, n_tasks: int = VARYING) -> Step:
            return Step(lambda count: run_tasks(pool, task, job, count if n_tasks == VARYING else n_tasks))

        def call(work: Kernel, job: Struct, task: int = 0, thread: int = 0) -> int:
            native, address, start = work.native, job.address, time.perf_counter()
            result = native(address, task, thread)
            self.steps[work.function.__name__] += max(time.perf_counter() - start - _call_seconds(), 0)
            return result

        def take(pool: ThreadPool, step: Step) -> int:
            """A real fit takes these steps in a kernel, so only their own times count."""
            before, start = self._seconds_in_steps, time.perf_counter()
            with mock.patch.object(Kernel, "__call__", call):
                result = step.run(0)
            self._seconds_in_steps = before + time.perf_counter() - start
            return result

        _call_seconds()
        with (
            mock.patch.multiple(ThreadPool, run=run_tasks, step=step, take=take),
            mock.patch.object(cuts, "map_blocks", map_blocks),
        ):
            start = time.perf_counter()
            result = fit()
            self.steps["between steps"] = time.perf_counter() - start - self._seconds_in_steps
        return result

    def _step(self, name: str, task: Callable[[int, int], Any], n_tasks: int, n_threads: int) -> None:
        """As in the pool, a thread runs its own share of the tasks, and then takes from the threads after it."""
        begun, overhead = time.perf_counter(), _call_seconds()
        bounds = [-(-thread * n_tasks // n_threads) for thread in range(n_threads + 1)]
        shares = [deque(range(bounds[thread], bounds[thread + 1])) for thread in range(n_threads)]
        clocks = [(0.0, thread) for thread in range(n_threads) if shares[thread]]
        for _ in range(n_tasks):
            clock, thread = clocks[0]
            number = (shares[thread] or next(filter(None, shares[thread:] + shares[:thread]))).popleft()
            start = time.perf_counter()
            task(number, thread)
            heapq.heapreplace(clocks, (clock + max(time.perf_counter() - start - overhead, 0), thread))
        self.steps[name] += max(clocks, default=[0.0])[0] + HANDOVER_SECONDS
        self._seconds_in_steps += time.perf_counter() - begun


@kernel
def _nothing(job: TaskQueue) -> None:
    pass


@cache
def _call_seconds() -> float:
    """What Python adds to the time of each task."""
    call, address, times = _nothing.native, TaskQueue().address, []
    for _ in range(1000):
        start = time.perf_counter()
        call(address, 0, 0)
        times.append(time.perf_counter() - start)
    return sorted(times)[len(times) // 2]
