"""Runs separate small jobs side by side, each on one thread, such as the trees of a round's classes.

That needs no waiting between a job's steps, and keeps its memory in one core's cache.
"""

import numpy as np

from hornbeam.jit.arrays import I64, I64x3
from hornbeam.jit.intrinsics import call_kernel, fail
from hornbeam.jit.kernel import Kernel, kernel
from hornbeam.jit.struct import FAILED, Struct
from hornbeam.parallel.steps import Step
from hornbeam.parallel.thread_pool import ThreadPool

MOST_CALLS = 8  # that wait in one lane
KERNEL, JOB, N_TASKS = range(3)


class Lanes(Struct):
    """The calls that are waiting in each lane."""

    calls: I64x3  # (lane, call, KERNEL or JOB or N_TASKS)
    counts: I64

    def __init__(self, pool: ThreadPool, n_lanes: int) -> None:
        calls = np.zeros((n_lanes, MOST_CALLS, 3), np.int64)
        super().__init__(calls=calls, counts=np.zeros(n_lanes, np.int64))
        self._pool, self._calls, self._counts = pool, calls.data, self.counts.data

    def put_off(self, lane: int, address: int, job: int, n_tasks: int) -> None:
        if self._counts[lane] == MOST_CALLS:
            self.flush()
        call, calls = self._counts[lane], self._calls
        calls[lane, call, KERNEL], calls[lane, call, JOB], calls[lane, call, N_TASKS] = address, job, n_tasks
        self._counts[lane] += 1

    def flush(self) -> None:
        if any(self._counts):
            self._pool.run(_run_lane, self, len(self.counts))


@kernel
def _run_lane(lanes: Lanes, lane: int) -> None:
    calls, lanes.counts[lane] = lanes.calls[lane][: lanes.counts[lane]], 0
    for k in range(len(calls)):
        for task in range(calls[k][N_TASKS]):
            if call_kernel(calls[k][KERNEL], calls[k][JOB], task, 0) == FAILED:
                fail()


class Lane(ThreadPool):
    """A pool of one thread, which puts its work off until any of the lanes is flushed.

    Until then its jobs must stay alive and unchanged. A step that needs Python is taken at once.
    """

    def __init__(self, lanes: Lanes, index: int) -> None:
        super().__init__(1)
        self._lanes, self._index, self._waits = lanes, index, True

    def run(self, task: Kernel, job: Struct, n_tasks: int) -> None:
        if self._waits:
            self._lanes.put_off(self._index, task.address, job.address, n_tasks)
        else:
            super().run(task, job, n_tasks)

    def take(self, step: Step) -> None:
        if step.entry:
            self._lanes.put_off(self._index, step.entry, step.job, 1)
        else:  # an eval set is on disk
            self.flush()
            self._waits = False
            super().take(step)
            self._waits = True

    def flush(self) -> None:
        self._lanes.flush()
