"""Spreads a kernel's tasks over threads.

A tree on small data takes a few hundred microseconds, in some twenty steps, and waking a thread costs
fifty. So workers wait inside a kernel, watching for tasks, and go to sleep only after a short idle spell.
The caller takes tasks too, its own and then anyone's, so it never waits for a worker to wake.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from queue import SimpleQueue
from typing import Self

import numpy as np

from hornbeam.jit.arrays import I64, I64x2, aligned_empty
from hornbeam.jit.intrinsics import (
    atomic_add,
    atomic_load,
    atomic_store,
    call_kernel,
    call_procedure,
    compare_and_swap,
    fail,
    relax,
)
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.jit.struct import FAILED, Struct
from hornbeam.parallel.steps import Step, in_turn

MOST_THREADS = 1024
VARYING = -1
# A waiting thread offers its core to others every PAUSES spins, and sleeps after OFFERS offers: about 0.5 ms in all.
PAUSES, OFFERS = 64, 256

UNCLAIMED, END = 0, 1  # a thread's share: its tasks are those from END - UNCLAIMED up to END
KERNEL, JOB = 2, 3  # beside them, so that a worker learns all that it needs from one cache line
STOPPING, ON_CALL, UNFINISHED, FAILURES = 0, 1, 8, 9  # the last two have their own cache line


class TaskQueue(Struct):
    shares: I64x2  # (threads, two cache lines)
    state: I64
    offer_core: int  # the address of the system's `sched_yield`


@inline
def run_kernel(address: int, job: Struct, task: int, thread: int) -> None:
    """Calls one kernel from another by address, so that it is compiled on its own, and only if it is needed."""
    if call_kernel(address, job, task, thread) == FAILED:
        fail()


@inline
def _work_through(queue: TaskQueue, thread: int) -> None:
    """Runs the thread's own tasks, and then takes others'. Own tasks come first, as their rows are in its cache."""
    state, n_threads, finished = queue.state, len(queue.shares), 0
    for offset in range(n_threads):
        share = queue.shares[(thread + offset) % n_threads]
        while True:
            unclaimed = atomic_load(share, UNCLAIMED)
            if unclaimed == 0:
                break
            if compare_and_swap(share, UNCLAIMED, unclaimed, unclaimed - 1):
                task = atomic_load(share, END) - unclaimed
                if call_kernel(atomic_load(share, KERNEL), atomic_load(share, JOB), task, thread) == FAILED:
                    atomic_add(state, FAILURES, 1)
                finished += 1
    if finished:
        atomic_add(state, UNFINISHED, -finished)


@inline
def _idle(queue: TaskQueue, spell: int) -> bool:
    """Waits a moment, and says whether to go on waiting."""
    relax()
    if spell % PAUSES == PAUSES - 1:
        call_procedure(queue.offer_core)
    return spell < PAUSES * OFFERS


@kernel
def _serve(queue: TaskQueue, _: int, thread: int) -> None:
    spell = 0
    while not atomic_load(queue.state, STOPPING) and (
        _idle(queue, spell) or atomic_load(queue.state, ON_CALL)
    ):
        spell += 1
        if atomic_load(queue.shares[thread], UNCLAIMED) > 0:
            _work_through(queue, thread)
            spell = 0


class _Tasks(Struct):
    queue: TaskQueue
    kernel: int
    job: int
    count: int  # VARYING if it comes with each call


@kernel
def _lead(tasks: _Tasks, count: int) -> None:
    """Shares the tasks out, works on them, and waits for the rest."""
    queue, n_tasks = tasks.queue, count if tasks.count == VARYING else tasks.count
    state, n_threads = queue.state, len(queue.shares)
    if n_tasks <= 1 or n_threads <= 1:
        for task in range(n_tasks):
            if call_kernel(tasks.kernel, tasks.job, task, 0) == FAILED:
                fail()
        return
    atomic_store(state, UNFINISHED, n_tasks)
    start = 0
    for thread in range(n_threads):
        share, end = queue.shares[thread], ((thread + 1) * n_tasks + n_threads - 1) // n_threads
        if end > start:
            share[END], share[KERNEL], share[JOB] = end, tasks.kernel, tasks.job
            atomic_store(share, UNCLAIMED, end - start)
        start = end
    _work_through(queue, 0)
    spell = 0
    while atomic_load(state, UNFINISHED):
        _idle(queue, spell)
        spell += 1
    if atomic_load(state, FAILURES):
        atomic_store(state, FAILURES, 0)
        fail()


class _Several(Struct):
    entries: I64
    jobs: I64

    def __init__(self, steps: Sequence[Step]) -> None:
        entries, jobs = np.array([[step.entry for step in steps], [step.job for step in steps]], np.int64)
        super().__init__(entries=entries, jobs=jobs)
        self._held = steps


@kernel
def _take_one(steps: _Several, task: int) -> None:
    if call_kernel(steps.entries[task], steps.jobs[task], 0, 0) == FAILED:
        fail()


class ThreadPool:
    """Threads for one caller. They start when first needed, and end when the `with` block does.

    As no thread outlives a call, there is nothing to repair after a fork. Ctrl-C can strike between any two calls
    here, so nothing is counted in and out, and each alarm is a queue, which needs no lock.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._held = self._started = False
        self._workers: list[threading.Thread] = []
        self._asleep: list[SimpleQueue[None]] = []

    def __enter__(self) -> Self:
        self._held = True
        return self

    def __exit__(self, *_: object) -> None:
        self._held = False
        self._stop()

    def held(self) -> AbstractContextManager[ThreadPool]:
        """For a `with` block on a pool that an outer block may hold. The threads then end with the outer one."""
        return nullcontext(self) if self._held else self

    def run(self, task: Kernel, job: Struct, n_tasks: int) -> None:
        """Runs `task(job, i, thread)` for each `i` below `n_tasks`, with `thread` below `size`."""
        if n_tasks <= 1:
            if n_tasks and task.native(job.address, 0, 0) == FAILED:
                raise task.failure()
            return
        tasks = self._tasks
        tasks.kernel, tasks.job = task.address, job.address
        if self._on_call(_lead.native, tasks.address, n_tasks, 0) == FAILED:
            raise task.failure()

    def step(self, task: Kernel, job: Struct, n_tasks: int = VARYING) -> Step:
        """What `run` does, as a step. A kernel that takes it must have been started by `take`."""
        tasks = _Tasks(queue=self._tasks.queue, kernel=task.address, job=job.address, count=n_tasks)
        return Step(
            lambda count: self.run(task, job, count if n_tasks == VARYING else n_tasks), _lead.address, tasks
        )

    def side_by_side(self, steps: Sequence[Step]) -> Step:
        """One step that gives each of these to one thread. If any needs Python, they are taken in turn."""
        if len(steps) == 1 or not all(step.entry for step in steps):
            return in_turn(*steps)
        return self.step(_take_one, _Several(steps), len(steps))

    def waking(self, step: Step) -> Step:
        """The same step, except that it wakes the threads when Python takes it."""
        return Step(lambda _: self.take(step), step.entry, step.held)

    def take(self, step: Step) -> int:
        """Takes a step that may hold others. The threads stay awake for as long as a kernel leads them."""
        return self._on_call(step.run, 0) if step.entry else step.run(0)

    def _on_call(self, work: Callable[..., int], *arguments: int) -> int:
        if self.size == 1:
            return work(*arguments)
        if not self._held:
            with self:
                return self._on_call(work, *arguments)
        if not self._started:
            self._start()
        try:
            self._state[ON_CALL] = 1
            self._wake()
            return work(*arguments)
        finally:
            self._state[ON_CALL] = 0

    @cached_property
    def _tasks(self) -> _Tasks:
        lines = aligned_empty((self.size + 1, 16), np.int64)
        lines[:] = 0
        queue = TaskQueue(shares=lines[1:], state=lines[0], offer_core=_offer_core())
        return _Tasks(queue=queue, count=VARYING)

    def _start(self) -> None:
        queue = self._tasks.queue
        self._state, self._started = memoryview(queue.state), True
        self._state[STOPPING] = 0
        _serve.address  # noqa: B018 (compiled here, so that a fault reaches the caller)
        for thread in range(1, self.size):
            worker = threading.Thread(None, self._work, "hornbeam", (queue, thread), daemon=True)
            self._workers.append(worker)
            try:
                worker.start()
            except RuntimeError:  # the system allows no more threads; those that run will take their shares
                break

    def _work(self, queue: TaskQueue, thread: int) -> None:
        alarm: SimpleQueue[None] = SimpleQueue()
        while not queue.state[STOPPING]:
            _serve(queue, 0, thread)
            self._asleep.append(alarm)
            if not (queue.state[STOPPING] or queue.state[ON_CALL]):
                alarm.get()

    def _wake(self) -> None:
        while self._asleep:
            self._asleep[0].put(None)
            del self._asleep[0]

    def _stop(self) -> None:
        if self._started:
            self._state[STOPPING] = 1
            self._wake()
            while self._workers:
                if self._workers[-1].is_alive():  # it may never have started
                    self._workers[-1].join()
                self._workers.pop()
            self._started = False


def pool_for(threads: ThreadPool | int, worthwhile: int = MOST_THREADS) -> ThreadPool:
    """The caller's own pool, or a new one of as many `threads` as are `worthwhile`."""
    if isinstance(threads, ThreadPool):
        return threads
    return ThreadPool(min(worthwhile, resolve_threads(threads)) if worthwhile > 1 else 1)


def resolve_threads(requested: int | None) -> int:
    """The number of threads to use: `requested` if positive, or what quota, affinity and OMP_NUM_THREADS allow."""
    if requested is not None and requested > 0:
        return min(requested, MOST_THREADS)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else MOST_THREADS
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = _cores(allowed)
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


@cache
def _cores(allowed: int) -> int:
    """The cores that the CPU quota allows, up to `allowed`. It is cached, since reading the quota is slow."""
    import joblib

    return min(allowed, joblib.cpu_count(), _performance_cores() if sys.platform == "darwin" else allowed)


def _performance_cores() -> int:
    """A Mac's fast cores. Every step would wait for the tasks on its efficiency cores."""
    count, size = ctypes.c_int(MOST_THREADS), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    name = b"hw.perflevel0.logicalcpu"
    ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(count), ctypes.byref(size), None, ctypes.c_size_t(0))
    return count.value


@cache
def _offer_core() -> int:
    if sys.platform == "win32":
        procedure = ctypes.windll.kernel32.SwitchToThread
    elif sys.platform == "darwin":  # its `sched_yield` can lower the thread's priority, so nothing is offered
        procedure = ctypes.CDLL(None).getpid
    else:
        procedure = ctypes.CDLL(None).sched_yield
    return ctypes.cast(procedure, ctypes.c_void_p).value or 0
